"""Whether `shrink` would bring a wheel under a limit with every GPU kept."""

from collections.abc import Iterable
from pathlib import Path

from wheelkiln import console, sizes
from wheelkiln.audit.breakdown import Breakdown

# Deflating harder saves about a fiftieth, and zstd a fifth to a half of GPU code.
_BY_DEFLATING, _BY_ZSTD = 0.02, 0.2
_LOSSLESS = "shrink: [strip, deflate]"


def shrink_command(wheel: Path, *options: str) -> str:
    return console.typed(("wheelkiln", "shrink", str(wheel), "-o", "shrunk", *options))


def limit_option(limit: int) -> tuple[str, str]:
    """In the largest unit that states it exactly."""
    units = (("G", 1 << 30), ("M", 1 << 20), ("MB", 10**6), ("k", 1 << 10), ("c", 1))
    return "--limit", next(f"{limit // scale}{unit}" for unit, scale in units if not limit % scale)


def can_drop(wheel: Breakdown, codes: Iterable[object]) -> bool:
    """Only a rebuild takes a target out of a compressed bundle."""
    return set(wheel.estimated).isdisjoint(map(str, codes))


def dropping(wheel: Path, codes: Iterable[object]) -> str:
    return shrink_command(wheel, "--drop", ",".join(map(str, codes)))


def shrink_hints(wheel: Breakdown, limit: int, *, is_own: bool = False) -> list[str]:
    """Nothing, where it would not be enough. `release` builds anew, so it takes a setting."""

    def hints(claim: str, setting: str, *options: str) -> list[str]:
        command = shrink_command(wheel.path, *limit_option(limit), *options)
        return [claim, f"  {command}", *[f"For every build, set {setting}."] * is_own]

    excess = wheel.size - limit - wheel.strippable
    if excess <= 0:
        saved = sizes.rounded(wheel.strippable)
        return hints(f"Stripping it saves about {saved}, which is enough:", "shrink: [strip]")
    if (excess := excess - int(_BY_DEFLATING * wheel.size)) <= 0:
        return hints("Stripping it and deflating it harder may be enough:", _LOSSLESS)
    if excess <= _BY_ZSTD * wheel.recompressible:
        claim = "Storing its GPU code with zstd may be enough, and keeps every GPU:"
        return hints(claim, f"{_LOSSLESS} and cuda.compress: size", "--recompress")
    return []
