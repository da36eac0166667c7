"""`shrink`: a smaller wheel from anybody's wheel, checked before it gets its name."""

from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from wheelkiln import console, files, sizes
from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.audit.fit import Changes, changes_between
from wheelkiln.audit.savings import ways_out
from wheelkiln.errors import WheelkilnError
from wheelkiln.gpu.pruning import Pruning
from wheelkiln.gpu.vendors import Code
from wheelkiln.rewrite import Rewrite, foreign
from wheelkiln.rewrite.deflate import deflate_hard
from wheelkiln.rewrite.gpucode import Drop, Recompress
from wheelkiln.rewrite.strip import Strip
from wheelkiln.shrink import output
from wheelkiln.shrink.selfcheck import check_input, check_result
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.names import renaming_hint
from wheelkiln.wheel.wheelfile import WheelFile, open_wheel
from wheelkiln.wheel.writer import write_wheel

# The steps, by the names that the output has for them.
STRIP = "strip"
DEFLATE = "deflate"
DROP = "drop"
RECOMPRESS = "recompress"


class Request(NamedTuple):
    """What the user asked of `shrink`. The fields are its options."""

    limit: int | None = None  # in bytes
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    recompress: bool = False

    @property
    def steps(self) -> list[str]:
        """The steps that may be taken, in order. Those that edit GPU code must be asked for."""
        steps = [STRIP, DEFLATE]
        if self.drop or self.keep:
            steps.append(DROP)
        if self.recompress:
            steps.append(RECOMPRESS)
        return steps

    def is_met_by(self, size: int) -> bool:
        """Return whether there is a limit, and a wheel of this size is within it."""
        return self.limit is not None and size <= self.limit


class Shrunk(NamedTuple):
    """What `shrink` did to a wheel."""

    before: Breakdown
    after: Breakdown
    savings: dict[str, int]  # in bytes by the steps taken, adding up to the difference
    changes: Changes  # by GPU, the libraries that run worse on it
    unwanted: frozenset[str] = frozenset()  # the labels of the code that was to go

    @property
    def has_edited_gpu_code(self) -> bool:
        """Whether any GPU code was dropped or recompressed."""
        return any(self.savings.get(step) for step in (DROP, RECOMPRESS))


class _Original(NamedTuple):
    """The wheel that is being shrunk."""

    file: WheelFile
    wheel: Wheel  # the same, as a value to rewrite, and without signatures
    breakdown: Breakdown


class _Attempt(NamedTuple):
    """A shrunk wheel that has passed its check, and still lies in the working directory."""

    path: Path
    breakdown: Breakdown
    savings: dict[str, int]  # in bytes by the steps taken


def shrink(path: Path, directory: Path, request: Request) -> Shrunk:
    """Write a smaller version of the wheel at `path` into `directory`, under the same name.

    With a limit, a wheel that is within it already is only copied, and one that cannot be brought
    within it raises an error. The original is never changed.
    """
    target = foreign.choose_target(path, directory, "shrink")
    hint = renaming_hint(path.name)
    if hint:
        console.warn(f"{target}: {hint}")

    # A second attempt would give the same warnings again.
    with open_wheel(path) as file, console.without_repeats():
        foreign.refuse_split(file)
        wheel = foreign.without_signatures(Wheel.read(file))
        before = check_input(file, wheel.dist_info)
        output.require_replaceable(target, before, wheel.dist_info)
        pruning = None
        if DROP in request.steps:
            pruning = _plan_pruning(before, request)

        with foreign.work_directory(directory, ".shrink-") as work:
            if request.is_met_by(before.size):
                files.copy(path, target)
                output.record(target)
                return Shrunk(before, before._replace(path=target), savings={}, changes={})
            result = _best_attempt(_Original(file, wheel, before), request, pruning, work)
            after = result.breakdown
            if request.limit is not None and after.size > request.limit:
                raise _too_large_error(path, after, request.limit, pruning, request.recompress)
            result.path.replace(target)
            output.record(target)

    unwanted: frozenset[str] = frozenset()
    if pruning and DROP in result.savings:
        unwanted = frozenset(str(code) for code in pruning.dropped)
    changes = changes_between(before, after)
    return Shrunk(before, after._replace(path=target), result.savings, changes, unwanted)


def _plan_pruning(breakdown: Breakdown, request: Request) -> Pruning:
    """Return what --drop and --keep mean for a wheel. Raise ConfigError if they cannot be meant."""
    embedded: set[Code] = set()
    for code in breakdown.embedded.values():
        embedded |= code.codes
    return Pruning.of(breakdown.registered.codes, embedded, list(request.drop), list(request.keep))


def _best_attempt(
    original: _Original, request: Request, pruning: Pruning | None, work: Path
) -> _Attempt:
    """Shrink the wheel as requested, and do it again without zstd if that made it larger."""
    attempt = _attempt(original, request, pruning, work)
    if attempt.savings.get(RECOMPRESS, 0) < 0:
        # Deflate finds what small images share, and a zstd frame for each hides that.
        console.note("zstd would make this wheel larger, so its GPU code stays as it is.")
        attempt = _attempt(original, request._replace(recompress=False), pruning, work)
        attempt.savings[RECOMPRESS] = 0
    return attempt


def _attempt(
    original: _Original, request: Request, pruning: Pruning | None, work: Path
) -> _Attempt:
    """Take the requested steps in a new directory under `work`, and check the result."""
    directory = Path(mkdtemp(dir=work))
    path, has_edited_by_step = _take_steps(original, request, pruning, directory)
    dropped: Set[Code] = pruning.dropped if pruning else frozenset()
    after = check_result(original.file.path, path, original.wheel.dist_info, dropped)
    savings = _attribute_savings(has_edited_by_step, original.breakdown, after, dropped)
    return _Attempt(path, after, savings)


def _take_steps(
    original: _Original, request: Request, pruning: Pruning | None, work: Path
) -> tuple[Path, dict[str, bool]]:
    """Take the requested steps in order, and stop early once the wheel is within the limit.

    Return the resulting wheel in `work`, and for each step taken whether it edited a member.
    """
    rewrites: dict[str, Rewrite] = {STRIP: Strip(work), RECOMPRESS: Recompress(work)}
    if pruning:
        rewrites[DROP] = Drop(work, pruning)
    epoch = foreign.newest_member_time(original.file)

    wheel = original.wheel
    has_edited_by_step = {}
    for step in request.steps:
        # DEFLATE edits nothing. It is how the wheel is written from that step on.
        rewritten = wheel if step == DEFLATE else rewrites[step](wheel)
        has_edited_by_step[step] = rewritten is not wheel
        wheel = rewritten
        # Without a limit, the sizes in between are of no interest.
        if request.limit is None and step != request.steps[-1]:
            continue
        if DEFLATE in has_edited_by_step:
            with deflate_hard(wheel, work) as deflated:
                path = write_wheel(deflated, work, epoch=epoch, copy_compressed=True)
        else:
            path = write_wheel(wheel, work, epoch=epoch, copy_compressed=True)
        if request.is_met_by(path.stat().st_size):
            break
    return path, has_edited_by_step


def _attribute_savings(
    has_edited_by_step: Mapping[str, bool], before: Breakdown, after: Breakdown, dropped: Set[Code]
) -> dict[str, int]:
    """Return how many bytes each step that was taken saved. They add up to the whole difference.

    A step that edited members is credited with what its kind of bytes cost before, less what they
    cost after. Deflating gets the remainder.
    """
    dropped_labels = {str(code) for code in dropped} if DROP in has_edited_by_step else set()
    estimates = {STRIP: before.strippable - after.strippable, DROP: 0, RECOMPRESS: 0}
    gpu_bytes_after = after.registered.gpu_code
    for label, size in before.registered.gpu_code.items():
        step = DROP if label in dropped_labels else RECOMPRESS
        estimates[step] += size - gpu_bytes_after.get(label, 0)

    savings = {}
    for step, has_edited in has_edited_by_step.items():
        savings[step] = estimates[step] if has_edited else 0

    remainder = before.size - after.size - sum(savings.values())
    if remainder < 0:  # Deflating never costs bytes: what another step saved was overrated.
        largest = max(savings, key=lambda step: abs(savings[step]))
        savings[largest] += remainder
    elif DEFLATE in savings:
        savings[DEFLATE] += remainder
    else:
        savings[STRIP] += remainder
    return savings


def _too_large_error(
    path: Path, after: Breakdown, limit: int, pruning: Pruning | None, has_recompressed: bool
) -> WheelkilnError:
    """Return the error for a wheel that is over the limit after all steps, with what might help."""
    # The advice has commands to type, which must name the user's wheel and not the temporary one.
    advice = ways_out(after._replace(path=path), limit, pruning, has_recompressed=has_recompressed)
    return WheelkilnError(
        f"{path.name} shrinks to {sizes.exact(after.size)}, and the limit is {sizes.exact(limit)}."
        " Nothing was written.",
        *advice,
    )
