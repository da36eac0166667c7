"""`shrink`: a smaller wheel from anybody's wheel, checked before it gets its name."""

from calendar import timegm
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

from wheelkiln import console, files, sizes
from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.audit.fit import Change, changes_between
from wheelkiln.audit.savings import ways_out
from wheelkiln.audit.selfcheck import checked, examined
from wheelkiln.errors import ConfigError, Location, WheelkilnError
from wheelkiln.gpu.pruning import Pruning
from wheelkiln.rewrite import Rewrite
from wheelkiln.rewrite.deflate import Deflate
from wheelkiln.rewrite.gpucode import Drop, Recompress
from wheelkiln.rewrite.strip import Strip
from wheelkiln.wheel.archive import Archive, open_archive
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.names import renaming_hint
from wheelkiln.wheel.writer import write_wheel

STRIP, DEFLATE, DROP, RECOMPRESS = "strip", "deflate", "drop", "recompress"
_OUTPUT = Location("-o")


class Request(NamedTuple):
    limit: int | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    recompress: bool = False

    @property
    def steps(self) -> list[str]:
        asked = {DROP: self.drop or self.keep, RECOMPRESS: self.recompress}
        return [STRIP, DEFLATE, *(step for step in asked if asked[step])]


class Shrunk(NamedTuple):
    before: Breakdown
    after: Breakdown
    savings: dict[str, int]  # by step, adding up to the difference
    changes: dict[int, list[Change]]
    unwanted: frozenset[str] = frozenset()  # the labels of the code that was to go

    @property
    def has_edited_gpu_code(self) -> bool:
        return any(self.savings.get(step) for step in (DROP, RECOMPRESS))


def shrink(path: Path, directory: Path, request: Request) -> Shrunk:
    target = _target(path, directory)
    if hint := renaming_hint(path.name):
        console.warn(f"{target}: {hint}")
    with open_archive(path) as archive, console.without_repeats():
        wheel, unlisted = _unsigned(Wheel.read(archive))
        before = examined(archive, wheel.info)
        pruning = None
        if DROP in request.steps:
            pruning = Pruning.of(before.codes, [*request.drop], [*request.keep])
        if request.limit is not None and before.size <= request.limit:
            with _work_in(directory):
                files.copy(path, target)
            return Shrunk(before, before._replace(path=target), {}, {})
        with _work_in(directory) as work:

            def attempt(request: Request) -> tuple[Path, Breakdown, dict[str, int]]:
                own = Path(mkdtemp(dir=work))
                steps, result = _rewritten(archive, wheel, own, request, pruning)
                after = checked(path, result, wheel.info, pruning, unlisted)
                return result, after, _savings(steps, before, after, pruning)

            result, after, savings = attempt(request)
            if savings.get(RECOMPRESS, 0) < 0:
                # Deflate finds what small images share, and a zstd frame for each hides that.
                console.note("zstd would make this wheel larger, so its GPU code stays as it is.")
                result, after, savings = attempt(request._replace(recompress=False))
                savings[RECOMPRESS] = 0
            if request.limit is not None and after.size > request.limit:
                raise _too_large(path, after, request, pruning)
            result.replace(target)
    unwanted = frozenset(map(str, pruning.dropped if pruning and DROP in savings else ()))
    changes = changes_between(before, after)
    return Shrunk(before, after._replace(path=target), savings, changes, unwanted)


def _target(path: Path, directory: Path) -> Path:
    if not directory.is_dir() and (directory.exists() or directory.suffix == ".whl"):
        hint = "Name one such as shrunk. The wheel keeps its file name, which pip reads."
        raise ConfigError(f"{directory} is not a directory.", hint, at=_OUTPUT)
    if (target := directory / path.name).exists() and target.samefile(path):
        message = f"the result would replace {path}, which shrink never changes."
        raise ConfigError(message, "Name another directory.", at=_OUTPUT)
    return target


def _work_in(directory: Path) -> TemporaryDirectory[str]:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        return TemporaryDirectory(prefix=".shrink-", dir=directory)
    except OSError as error:
        message = f"cannot write in {directory}: {error.strerror}."
        raise WheelkilnError(message, "Name another directory.", at=_OUTPUT) from None


def _unsigned(wheel: Wheel) -> tuple[Wheel, set[str]]:
    """With the names that RECORD has no hash for."""
    unlisted = {f"{wheel.info}/RECORD{ending}" for ending in ("", ".jws", ".p7s")}
    members = {name: source for name, source in wheel.members.items() if name not in unlisted}
    return wheel._replace(members=members), unlisted


def _rewritten(
    archive: Archive, wheel: Wheel, work: Path, request: Request, pruning: Pruning | None
) -> tuple[dict[str, bool], Path]:
    """The steps taken, with whether each edited a member, and the result. Deflating comes last."""
    edits: dict[str, Rewrite] = {STRIP: Strip(work), RECOMPRESS: Recompress(work)}
    if pruning:
        edits[DROP] = Drop(work, pruning)
    newest = max(entry.date_time for entry in archive.members)
    epoch = timegm((newest[0], min(max(newest[1], 1), 12), *newest[2:]))
    steps: dict[str, bool] = {}
    for step in request.steps:
        earlier, wheel = wheel, edits[step](wheel) if step in edits else wheel
        steps[step] = wheel is not earlier
        if request.limit is None and step != request.steps[-1]:
            continue
        with ExitStack() as lifetime:
            packed = Deflate(work, lifetime)(wheel) if DEFLATE in steps else wheel
            result = write_wheel(packed, work, epoch=epoch, copies=True)
        if request.limit is not None and result.stat().st_size <= request.limit:
            break
    return steps, result


def _savings(
    steps: dict[str, bool], before: Breakdown, after: Breakdown, pruning: Pruning | None
) -> dict[str, int]:
    """By what each kind of bytes cost before and after. Deflating has the remainder."""
    dropped = set(map(str, pruning.dropped)) if pruning and DROP in steps else set()
    saved = {label: size - after.gpu_code.get(label, 0) for label, size in before.gpu_code.items()}
    found = {
        STRIP: before.strippable - after.strippable,
        DROP: sum(saved[label] for label in dropped),
        RECOMPRESS: sum(saved[label] for label in saved.keys() - dropped),
    }
    savings = {step: found.get(step, 0) * has_changed for step, has_changed in steps.items()}
    remainder = before.size - after.size - sum(savings.values())
    if remainder < 0:  # Deflating never costs bytes: what another step saved was overrated.
        savings[max(savings, key=lambda step: abs(savings[step]))] += remainder
    else:
        savings[DEFLATE if DEFLATE in steps else STRIP] += remainder
    return savings


def _too_large(
    path: Path, after: Breakdown, request: Request, pruning: Pruning | None
) -> WheelkilnError:
    limit = request.limit or 0
    return WheelkilnError(
        f"{path.name} shrinks to {sizes.exact(after.size)}, and the limit is {sizes.exact(limit)}."
        " Nothing was written.",
        *ways_out(after._replace(path=path), limit, pruning, has_recompressed=request.recompress),
    )
