"""Reads pyproject.toml."""

import tomllib
from pathlib import Path
from typing import Any

from wheelkiln.errors import ConfigError, Place

PYPROJECT = Place("pyproject.toml")


def load_pyproject(root: Path) -> dict[str, Any]:
    """The whole document, or nothing if there is no such file."""
    try:
        return tomllib.loads((root / PYPROJECT.source).read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except UnicodeDecodeError as error:
        raise ConfigError(
            f"is not UTF-8 (byte {error.start}).", PYPROJECT, "TOML requires it: save it as UTF-8."
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"this is not valid TOML: {error}.", PYPROJECT) from None
    except RecursionError:
        raise ConfigError("is nested too deeply to read.", PYPROJECT) from None
