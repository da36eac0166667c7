"""Reads pyproject.toml."""

import re
import tomllib
from pathlib import Path
from typing import Any

from wheelkiln.config.selection import Selection
from wheelkiln.errors import ConfigError, Location, pasted
from wheelkiln.files import read_input

PYPROJECT = Location("pyproject.toml")


def load_pyproject(root: Path) -> dict[str, Any]:
    """The whole document, or nothing if there is no such file."""
    if not (root / PYPROJECT.source).exists():
        return {}
    content = read_input(root / PYPROJECT.source, PYPROJECT.source)
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        message = f"is not UTF-8 (byte {error.start})."
        raise ConfigError(message, "TOML requires it: save it as UTF-8.", at=PYPROJECT) from None
    except tomllib.TOMLDecodeError as error:
        message = f"this is not valid TOML: {error}."
        raise ConfigError(message, pasted(content), at=PYPROJECT) from None
    except RecursionError:
        raise ConfigError("is nested too deeply to read.", at=PYPROJECT) from None


def unpin(pyproject: dict[str, Any]) -> Selection | None:
    """In an sdist, put back the project's own name, version and dependencies.

    Gives the selection that the sdist stands for, or None outside an sdist.
    """
    try:
        pin = pyproject["tool"]["wheelkiln"]["sdist"]
    except (KeyError, TypeError):
        return None
    try:
        restored = {key: pin[key] for key in ("name", "version", "dependencies")}
        pyproject["project"] |= restored
        return Selection.from_config_settings({k: v for k, v in pin.items() if k not in restored})
    except (KeyError, TypeError):
        message = "[tool.wheelkiln.sdist] is not as wheelkiln writes it into an sdist."
        raise ConfigError(message, "Remove that table.", at=PYPROJECT) from None


def location_of(root: Path, *key: str) -> Location:
    """tomllib keeps no positions, so look for each part of the key below the one before."""
    file, start = root / PYPROJECT.source, None
    text = file.read_text("utf-8-sig", "replace") if file.is_file() else ""
    for part in key:
        pattern = rf"""^[ \t]*(\[+[\w.-]*?)?["']?{re.escape(part)}["']?[ \t]*[=.\]]"""
        if found := re.compile(pattern, re.MULTILINE).search(text, start or 0):
            start = found.start()
    return PYPROJECT._replace(line=None if start is None else text.count("\n", 0, start) + 1)
