"""Resolved settings as plain data, for `explain` and for records of a build."""

import re
from typing import Any

from wheelkiln.config import settings
from wheelkiln.config.arguments import Command
from wheelkiln.config.resolve import Resolved, Settings
from wheelkiln.config.shapes import Integer
from wheelkiln.config.values import FileRule
from wheelkiln.errors import Located

_HIDDEN = "***"
_SECRET_NAME = re.compile(r"(?i)token|secret|passw|credential|(^|_)key($|_)")
# It matches user:password in https://user:password@host.
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+(?=@)")


def explanation(resolved: Settings) -> dict[str, Any]:
    """Return what `explain --json` prints: the applied configs, and each setting's origins."""
    explained = {key: _explain_setting(key, entry) for key, entry in resolved.entries.items()}
    return {"configs": list(resolved.configs), "settings": explained}


def _explain_setting(key: str, entry: Resolved) -> dict[str, Any]:
    """Return, as JSON, a setting's value, where it was set, and the values that it overrode."""
    origins = [str(assignment.location) for assignment in entry.effective]
    overridden = []
    for assignment in entry.overridden:
        value = plain(key, assignment.value)
        overridden.append({"value": value, "origin": str(assignment.location)})
    return {"value": plain(key, entry.value), "origins": origins, "overridden": overridden}


def plain(key: str, value: Any) -> Any:
    """Return a value of the setting `key` as JSON, with secrets hidden.

    A command becomes one line. Text, a command or a number that is not set becomes None.
    """
    setting = settings.BY_KEY[key]
    if value == "":
        return None
    if setting.may_hold_secrets:
        return _hide_secrets(value)
    if isinstance(setting.shape, Command):
        return " ".join(value) or None
    if isinstance(setting.shape, Integer) and value < setting.shape.minimum:
        # Nobody can write such a number. It is a default that means "not set", as 0 jobs does.
        return None
    return _to_json(value)


def is_secret_name(name: str) -> bool:
    """Return whether a variable of this name is likely to hold a secret, as HF_TOKEN is."""
    return bool(_SECRET_NAME.search(name))


def hide_url_credentials(text: str) -> str:
    """Return the text with *** in place of the user and password of each URL in it."""
    return _URL_CREDENTIALS.sub(_HIDDEN, text)


def _hide_secrets(value: Any) -> Any:
    """Return *** in place of a value. Of a mapping, hide only the entries named like a secret."""
    if not isinstance(value, dict):
        return _HIDDEN
    shown = {}
    for name, text in value.items():
        shown[name] = _HIDDEN if is_secret_name(name) else _to_json(text)
    return shown


def _to_json(value: Any) -> Any:
    """Return a value as JSON, without locations. In plain text, the password of a URL is hidden."""
    if isinstance(value, Located):
        return value.text
    if isinstance(value, FileRule):
        return {name: _to_json(words) for name, words in value._asdict().items() if words}
    if isinstance(value, tuple):
        return [_to_json(item) for item in value]
    if isinstance(value, str):
        return hide_url_credentials(value)
    return value
