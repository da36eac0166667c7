"""Sizes as people write them, in the units of `find -size`."""

import re

from wheelkiln.errors import ConfigError, Location

PYPI_DEFAULT_LIMIT = 100 << 20
PYPI_HIGHEST_LIMIT = 1 << 30
PYPI_PROJECT_LIMIT = 10 << 30

_UNITS = {
    "c": 1, "b": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30,
    "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30,
    "kb": 10**3, "mb": 10**6, "gb": 10**9,
}  # fmt: skip
_SIZE = re.compile(r"([0-9]{0,18})(?:\.([0-9]{1,18}))?\s*([A-Za-z]*)")
_HOW = "Write it as 100M (c bytes, k 1024, M 2^20, G 2^30), as 100MiB, or as 100MB (decimal)."


def parse_size(text: str, location: Location | None = None) -> int:
    """Bytes, rounded down."""
    match = _SIZE.fullmatch(text.strip())
    if not match or not (match[1] or match[2]):
        raise ConfigError(f"{text!r} is not a size.", _HOW, at=location)
    whole, fraction, unit = match.groups("")
    if not unit:
        raise ConfigError(f"The size {text!r} has no unit, so it is ambiguous.", _HOW, at=location)
    if unit == "b":
        message = f"{text!r} is ambiguous: find reads b as 512 bytes. For bytes, write c."
        raise ConfigError(message, _HOW, at=location)
    if unit.lower() not in _UNITS:
        raise ConfigError(f"{unit!r} in {text!r} is not a unit of size.", _HOW, at=location)
    scale: int = 10 ** len(fraction)
    return int(whole + fraction) * _UNITS[unit.lower()] // scale


def rounded(size: int) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if abs(size) >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"


def exact(size: int) -> str:
    return f"{size:,} bytes" + (f" ({rounded(size)})" if abs(size) >= 1024 else "")
