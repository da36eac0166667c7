"""Whether `shrink` would bring a wheel under a limit, and with which options."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from wheelkiln import console, sizes
from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.audit.fit import advice_without_rebuild, worst_verdict
from wheelkiln.gpu import coverage, vendors
from wheelkiln.gpu.pruning import Pruning

# Deflating harder saves about a fiftieth, and zstd a fifth to a half of GPU code.
_BY_DEFLATING, _BY_ZSTD = 0.02, 0.2
# A proposal's size is a prediction, and must not miss by a few bytes.
_MARGIN = 0.995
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


def ways_out(
    after: Breakdown, limit: int, pruning: Pruning | None, *, has_recompressed: bool
) -> Iterator[str]:
    """For a wheel that is still too large after the steps that were allowed."""
    dropped, protected = (
        (pruning.dropped, pruning.protected) if pruning else (frozenset(), frozenset())
    )
    quoted = console.typed([after.path])
    proposals = advice_without_rebuild(after, int(limit * _MARGIN), protected).proposals
    if proposals:
        yield "Each of these lists would be enough:"
    else:
        yield "No list for --drop is enough." if after.libraries else "It has no GPU code to drop."
        yield f"See what the bytes are: wheelkiln size {quoted}"
        if after.estimated:
            option = " ".join(limit_option(limit))
            yield f"AMD's compressed bundles take a rebuild: wheelkiln fit {quoted} {option}"
    for proposal in proposals:
        codes = ",".join(map(str, sorted(proposal.dropped | dropped - proposal.kept)))
        lost = [
            gpu
            for gpu, changes in proposal.changes.items()
            if worst_verdict(changes) in (coverage.PARTIAL, coverage.NONE)
        ]
        yield f"  --drop {codes}" + (f"    loses {vendors.named(lost)}" if lost else "")
    if not has_recompressed and after.recompressible > after.size - limit:
        yield "--recompress keeps every GPU, and often saves a third of the GPU code."
