"""Gets a release's files: built from its sdists, or taken from other jobs."""

import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from wheelkiln import console
from wheelkiln.audit.rules.names import name_and_version
from wheelkiln.config.selection import Selection
from wheelkiln.errors import Problem, WheelkilnError
from wheelkiln.files import copy
from wheelkiln.pipeline import building
from wheelkiln.pipeline import record as records
from wheelkiln.pipeline.artifacts import Artifact, files_in
from wheelkiln.pipeline.cell import load_cell, owning, resolve_cell
from wheelkiln.release.matrix import Slot


def sdists(slots: Sequence[Slot], root: Path) -> list[tuple[Slot, Artifact]]:
    """Each slot, with the sdist that its wheel is built from."""
    made: dict[object, Artifact] = {}
    by_slot = []
    for slot in slots:
        plain = resolve_cell(slot.cell.project, Selection())
        cell = plain if slot.cell.is_foreign or slot.cell.identity == plain.identity else slot.cell
        if cell.identity not in made:
            with owning(folder := root / "build" / f"sdist-{cell.selection.name}"):
                path = building.make_sdist(cell, folder, through_build=True)
            made[cell.identity] = Artifact(path, cell)
        by_slot.append((slot, made[cell.identity]))
    return by_slot


def build(slot: Slot, sdist: Path, folder: Path, commit: str) -> Artifact:
    console.note(f"Building {slot} from {sdist.name}")
    work = slot.cell.root / "build" / f"release-{slot.cell.selection.name}-{slot.python}"
    with owning(work):
        shutil.rmtree(work / "source", ignore_errors=True)
        with tarfile.open(sdist) as archive:
            archive.extractall(work / "source", filter="data")
        unpacked = load_cell(next((work / "source").iterdir()), slot.cell.selection)
        wheel = building.wheel_on_python(unpacked, slot.python, folder, slot.cell.root)
    records.amend(wheel, commit=commit)
    return Artifact(wheel, slot.cell)


def collect(
    slots: Sequence[Slot], sources: Sequence[Path], folder: Path, commit: str, version: str
) -> list[Artifact]:
    """Exactly one wheel for each slot, and no wheel without one."""
    wheels = files_in(sources, (".whl",))
    problems = [
        Problem(f"{w} {fault}") for w in wheels if (fault := _stranger(w, slots, commit, version))
    ]
    matching = [(slot, [wheel for wheel in wheels if _fills(wheel, slot)]) for slot in slots]
    for slot, found in matching:
        if len(found) != 1:
            count = f"are {len(found)} wheels" if found else "is no wheel"
            problems.append(Problem(f"There {count} of {slot}.", None, tuple(map(str, found))))
    if problems:
        raise WheelkilnError.of(problems)
    return [Artifact(taken(found[0], folder), slot.cell) for slot, found in matching]


def _fills(wheel: Path, slot: Slot) -> bool:
    if not slot.is_filled_by(wheel):
        return False
    record = records.read_record(wheel)
    return not record or record["selection"] == slot.cell.selection.name


def _stranger(wheel: Path, slots: Sequence[Slot], commit: str, version: str) -> str:
    record, parsed = records.read_record(wheel), name_and_version(wheel.name)
    if not any(_fills(wheel, slot) for slot in slots):
        return "is no wheel of this release: another project, variant or Python, or an experiment."
    if parsed and Version(parsed[1].public) != Version(version):
        return f"is not of version {version}."
    if record and record["commit"] not in ("", commit):
        return f"was built from the commit {record['commit'][:12]}, and this is {commit[:12]}."
    if not (record and record["commit"]):
        console.warn(
            f"Nothing says which commit {wheel} is from. `release --build-only` records it."
        )
    return ""


def taken(file: Path, folder: Path) -> Path:
    for path in (file, records.record_path(file)):
        if path.exists():
            copy(path, folder / path.name)
    return folder / file.name
