"""Sizes as people write them, in the units of `find -size`."""

import re

from wheelkiln.errors import ConfigError, Location

_KIB = 1 << 10
_MIB = 1 << 20
_GIB = 1 << 30

PYPI_DEFAULT_LIMIT = 100 * _MIB  # for one file
PYPI_HIGHEST_LIMIT = 1 * _GIB  # for one file, whatever PyPI has granted
PYPI_PROJECT_LIMIT = 10 * _GIB  # for all files of a project together

_BYTES_PER_UNIT = {
    "c": 1, "b": 1, "k": _KIB, "m": _MIB, "g": _GIB,
    "kib": _KIB, "mib": _MIB, "gib": _GIB,
    "kb": 10**3, "mb": 10**6, "gb": 10**9,
}  # fmt: skip
# It matches 100M, 1.5 GiB and .5G. Each part may be missing, so that the error can say which is.
_SIZE = re.compile(r"(?P<whole>[0-9]{0,18})(?:\.(?P<fraction>[0-9]{1,18}))?\s*(?P<unit>[A-Za-z]*)")
_HINT = "Write it as 100M (c bytes, k 1024, M 2^20, G 2^30), as 100MiB, or as 100MB (decimal)."


def parse_size(text: str, location: Location | None = None) -> int:
    """Return the bytes that a size such as 100M or 1.5GiB stands for, rounded down.

    Raise ConfigError at `location` if it is no size, or if its unit is missing or ambiguous.
    """
    match = _SIZE.fullmatch(text.strip())
    if not match or not (match["whole"] or match["fraction"]):
        raise ConfigError(f"{text!r} is not a size.", _HINT, at=location)
    unit = match["unit"]
    if not unit:
        raise ConfigError(f"The size {text!r} has no unit, so it is ambiguous.", _HINT, at=location)
    if unit == "b":  # A capital B is bytes.
        message = f"{text!r} is ambiguous: find reads b as 512 bytes. For bytes, write c."
        raise ConfigError(message, _HINT, at=location)
    if unit.lower() not in _BYTES_PER_UNIT:
        raise ConfigError(f"{unit!r} in {text!r} is not a unit of size.", _HINT, at=location)

    # 1.25 is taken as 125 / 100, since a float would not be exact.
    fraction = match["fraction"] or ""
    numerator = int(match["whole"] + fraction)
    denominator: int = 10 ** len(fraction)
    return numerator * _BYTES_PER_UNIT[unit.lower()] // denominator


def rounded(size: int) -> str:
    """Return a number of bytes in the largest unit that fits, such as `1.5 MiB` or `12 B`."""
    for unit, unit_bytes in (("GiB", _GIB), ("MiB", _MIB), ("KiB", _KIB)):
        if abs(size) >= unit_bytes:
            return f"{size / unit_bytes:.1f} {unit}"
    return f"{size} B"


def exact(size: int) -> str:
    """Return a number of bytes in full and, from 1 KiB, rounded too: `1,536 bytes (1.5 KiB)`."""
    if abs(size) < _KIB:
        return f"{size:,} bytes"
    return f"{size:,} bytes ({rounded(size)})"
