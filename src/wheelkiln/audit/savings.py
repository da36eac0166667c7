"""Advice on whether `split` or `shrink` would bring a wheel under a limit, and how."""

from collections.abc import Iterable, Iterator, Set
from pathlib import Path

from wheelkiln import console, sizes
from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.audit.fit import Proposal, advice_without_rebuild, worst_verdict
from wheelkiln.binary import formats
from wheelkiln.gpu import coverage, vendors
from wheelkiln.gpu.pruning import Pruning
from wheelkiln.gpu.vendors import Code

# Deflating harder saves about a fiftieth of a wheel, and zstd a fifth to a half of GPU code.
_SHARE_SAVED_BY_DEFLATING = 0.02
_SHARE_SAVED_BY_ZSTD = 0.2
# A proposal's size is a prediction, and must not miss by a few bytes. So it aims a little lower.
_SHARE_OF_LIMIT_AIMED_AT = 0.995
_SIZE_UNITS = {"G": 1 << 30, "M": 1 << 20, "MB": 10**6, "k": 1 << 10}


def limit_option(limit: int) -> tuple[str, str]:
    """Return the option --limit and its value, in the largest unit that states it exactly."""
    for unit, unit_bytes in _SIZE_UNITS.items():
        if limit % unit_bytes == 0:
            return "--limit", f"{limit // unit_bytes}{unit}"
    return "--limit", f"{limit}c"


def can_drop(breakdown: Breakdown, codes: Iterable[Code]) -> bool:
    """Return whether `shrink` can drop these codes. It cannot take any from a compressed bundle."""
    return set(breakdown.registered.estimated).isdisjoint(map(str, codes))


def drop_command(wheel: Path, codes: Iterable[Code]) -> str:
    """Return the command line that drops these kinds of GPU code from a wheel."""
    return _shrink_command(wheel, "--drop", _join_codes(codes))


def _shrink_command(wheel: Path, *options: str) -> str:
    """Return the command line that shrinks a wheel with these options, quoted for a shell."""
    return console.format_command(("wheelkiln", "shrink", str(wheel), "-o", "shrunk", *options))


def _join_codes(codes: Iterable[Code]) -> str:
    """Return codes as the value of --drop, such as sm_50,sm_60."""
    return ",".join(map(str, sorted(codes)))


def split_hints(breakdown: Breakdown, limit: int, *, is_own_build: bool = False) -> list[str]:
    """Return lines that tell how to split a wheel, unless a member clearly prevents that."""
    if breakdown.split_sizes:
        return []
    for member in breakdown.members:
        is_cuda = all(library.vendor is vendors.NVIDIA for library in member.gpu.libraries)
        # Embedded containers are not among `member.gpu`, and stay in their library.
        can_leave = is_cuda and member.format == formats.ELF
        staying = member.size - (sum(member.gpu.costs.values()) if can_leave else 0)
        if max(staying, member.gpu.largest_container) > limit:
            return []
    command = ("wheelkiln", "split", str(breakdown.path), "-o", "split", *limit_option(limit))
    hints = ["Splitting it into parts loses nothing:", f"  {console.format_command(command)}"]
    if is_own_build:
        hints.append("For every build, set split: true.")
    return hints


def shrink_hints(breakdown: Breakdown, limit: int, *, is_own_build: bool = False) -> list[str]:
    """Return lines that tell how to fit a wheel into `limit` bytes without dropping any GPU.

    There are none if that would not be enough. For the project's own build they also name the
    setting that does the same, since `release` builds anew.
    """
    if breakdown.split_sizes:  # `shrink` takes no such wheel.
        return []
    options = list(limit_option(limit))
    excess_once_stripped = breakdown.size - breakdown.strippable - limit
    excess_once_deflated = excess_once_stripped - int(_SHARE_SAVED_BY_DEFLATING * breakdown.size)
    if excess_once_stripped <= 0:
        claim = f"Stripping it saves about {sizes.rounded(breakdown.strippable)}, which is enough:"
        setting = "shrink: [strip]"
    elif excess_once_deflated <= 0:
        claim = "Stripping it and deflating it harder may be enough:"
        setting = "shrink: [strip, deflate]"
    elif excess_once_deflated <= _SHARE_SAVED_BY_ZSTD * breakdown.recompressible:
        claim = "Storing its GPU code with zstd may be enough, and keeps every GPU:"
        setting = "shrink: [strip, deflate] and cuda.compress: size"
        options.append("--recompress")
    else:
        return []
    hints = [claim, f"  {_shrink_command(breakdown.path, *options)}"]
    if is_own_build:
        hints.append(f"For every build, set {setting}.")
    return hints


def ways_out(
    after: Breakdown, limit: int, pruning: Pruning | None, *, has_recompressed: bool
) -> Iterator[str]:
    """Yield lines of advice on a wheel that is still over `limit` bytes after `shrink` has run.

    `after` describes the shrunk wheel, and `pruning` what that run was told to drop and to keep.
    """
    already_dropped = pruning.dropped if pruning else frozenset()
    protected = pruning.protected if pruning else frozenset()
    aim = int(limit * _SHARE_OF_LIMIT_AIMED_AT)
    proposals = advice_without_rebuild(after, aim, protected).proposals
    if proposals:
        yield "Each of these lists would be enough:"
        for proposal in proposals:
            yield _describe_drop_list(proposal, already_dropped)
    else:
        yield from _explain_that_no_list_fits(after, limit)
    if not has_recompressed and after.recompressible > after.size - limit:
        yield "--recompress keeps every GPU, and often saves a third of the GPU code."


def _describe_drop_list(proposal: Proposal, already_dropped: Set[Code]) -> str:
    """Return a line with the --drop option for a proposal, and the GPUs that lose kernels by it.

    The option is for the original wheel, so it includes the code that is `already_dropped`.
    """
    codes = proposal.dropped | (already_dropped - proposal.kept)
    line = f"  --drop {_join_codes(codes)}"
    lost_gpus = []
    for gpu, changes in proposal.changes.items():
        if worst_verdict(changes) in (coverage.PARTIAL, coverage.NONE):
            lost_gpus.append(gpu)
    if lost_gpus:
        line += f"    loses {vendors.named(lost_gpus)}"
    return line


def _explain_that_no_list_fits(breakdown: Breakdown, limit: int) -> Iterator[str]:
    """Yield lines that say that dropping GPU code is not enough, and which commands tell more."""
    quoted_path = console.format_command([breakdown.path])
    if breakdown.registered.libraries:
        yield "No list for --drop is enough."
    elif breakdown.libraries:
        yield "It has no GPU code that shrink can drop."
    else:
        yield "It has no GPU code to drop."
    yield f"See what the bytes are: wheelkiln size {quoted_path}"
    if breakdown.registered.estimated:
        option = " ".join(limit_option(limit))
        yield f"AMD's compressed bundles take a rebuild: wheelkiln fit {quoted_path} {option}"
