"""Reads pyproject.toml."""

import re
import tomllib
from pathlib import Path
from typing import Any

from wheelkiln.config.selection import Selection
from wheelkiln.errors import ConfigError, Location, find_paste_mistake
from wheelkiln.files import read_input

PYPROJECT = Location("pyproject.toml")

# An sdist changes these keys of [project], and keeps the originals in [tool.wheelkiln.sdist].
_KEYS_THAT_AN_SDIST_PINS = ("name", "version", "dependencies")


def load_pyproject(root: Path) -> dict[str, Any]:
    """Return a project's whole pyproject.toml, or an empty dict if there is no such file.

    Raise ConfigError if it cannot be parsed.
    """
    path = root / PYPROJECT.source
    if not path.exists():
        return {}
    content = read_input(path, PYPROJECT.source)
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        message = f"is not UTF-8 (byte {error.start})."
        raise ConfigError(message, "TOML requires it: save it as UTF-8.", at=PYPROJECT) from None
    except tomllib.TOMLDecodeError as error:
        message = f"this is not valid TOML: {error}."
        raise ConfigError(message, find_paste_mistake(content), at=PYPROJECT) from None
    except RecursionError:
        raise ConfigError("is nested too deeply to read.", at=PYPROJECT) from None


def unpin_sdist(pyproject: dict[str, Any]) -> Selection | None:
    """Put the project's own name, version and dependencies back into an sdist's `pyproject`.

    The dict is changed in place. Return the selection that the sdist was made for, or None if
    this is no sdist.
    """
    try:
        table = pyproject["tool"]["wheelkiln"]["sdist"]
    except (KeyError, TypeError):
        return None
    try:
        originals = {key: table[key] for key in _KEYS_THAT_AN_SDIST_PINS}
        pyproject["project"] |= originals
        config_settings = {key: value for key, value in table.items() if key not in originals}
        return Selection.from_config_settings(config_settings)
    except (KeyError, TypeError):
        message = "[tool.wheelkiln.sdist] is not as wheelkiln writes it into an sdist."
        raise ConfigError(message, "Remove that table.", at=PYPROJECT) from None


def location_of(root: Path, *key: str) -> Location:
    """Return the line of pyproject.toml that has a key, such as ("project", "dependencies").

    tomllib keeps no positions, so each part of the key is searched for below the one before. The
    last part that is found gives the line. If none is, the location has no line.
    """
    path = root / PYPROJECT.source
    if not path.is_file():
        return PYPROJECT
    text = path.read_text("utf-8-sig", "replace")
    offset = None
    for part in key:
        # At the start of a line it matches `part =`, `part.`, `"part" =` and `[outer.part]`.
        pattern = rf"""^[ \t]*(\[+[\w.-]*?)?["']?{re.escape(part)}["']?[ \t]*[=.\]]"""
        match = re.compile(pattern, re.MULTILINE).search(text, offset or 0)
        if match:
            offset = match.start()
    if offset is None:
        return PYPROJECT
    return Location(PYPROJECT.source, line=text.count("\n", 0, offset) + 1)
