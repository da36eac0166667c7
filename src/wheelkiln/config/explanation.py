"""Resolved settings as plain data, for `explain` and for records of a build."""

import re
from typing import Any

from wheelkiln.config import settings
from wheelkiln.config.resolve import Resolved, Settings
from wheelkiln.config.values import FileRule
from wheelkiln.errors import Located

_SECRET_NAME = re.compile(r"(?i)token|secret|passw|credential|(^|_)key($|_)")
_URL_PASSWORD = re.compile(r"(?<=://)[^/@\s]+(?=@)")


def explanation(resolved: Settings) -> dict[str, Any]:
    return {
        "configs": list(resolved.configs),
        "settings": {key: _entry(key, entry) for key, entry in resolved.entries.items()},
    }


def _entry(key: str, entry: Resolved) -> dict[str, Any]:
    return {
        "value": plain(key, entry.value),
        "origins": [str(assignment.location) for assignment in entry.effective],
        "overridden": [
            {"value": plain(key, assignment.value), "origin": str(assignment.location)}
            for assignment in entry.overridden
        ],
    }


def plain(key: str, value: Any) -> Any:
    """A JSON value, with secrets hidden. An empty default is None."""
    if key == settings.ENV.key:
        return {
            name: "***" if _SECRET_NAME.search(name) else _plain(text)
            for name, text in value.items()
        }
    if key in (settings.CC.key, settings.CXX.key, settings.LAUNCHER.key):
        return " ".join(value) or None
    return None if value == "" or (key == settings.JOBS.key and not value) else _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, Located):
        return value.text
    if isinstance(value, FileRule):
        return {name: _plain(words) for name, words in value._asdict().items() if words}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return _URL_PASSWORD.sub("***", value) if isinstance(value, str) else value
