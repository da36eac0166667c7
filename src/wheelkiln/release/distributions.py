"""Gets a release's files: built from its sdists, or taken from other CI jobs."""

import shutil
import tarfile
from collections.abc import Collection, Sequence
from pathlib import Path

from packaging.version import Version

from wheelkiln import console
from wheelkiln.errors import Problem, WheelkilnError
from wheelkiln.files import copy, owned
from wheelkiln.index import attestations
from wheelkiln.pipeline.artifacts import WHEELS, Artifact, is_from
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.building import make_wheel_apart
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.record import BuildRecord, record_path
from wheelkiln.release.manifest import released_files
from wheelkiln.source.sdist import remove_from_sdist
from wheelkiln.wheel.names import WheelName


def sdists(cells: Sequence[Cell], leftovers: Collection[str]) -> list[Artifact]:
    """For each cell, the sdist that its wheel is built from."""
    owners = [backend_of(cell).sdist_cell() for cell in cells]
    made: dict[object, Artifact] = {}
    for cell in (cell for cell in owners if cell.identity not in made):
        with owned(folder := cell.root / "build" / f"sdist-{cell.selection.name}"):
            path = backend_of(cell).build_sdist(folder, through_build=True)
            remove_from_sdist(path, leftovers)
        made[cell.identity] = Artifact(path, cell)
    return [made[cell.identity] for cell in owners]


def build(cell: Cell, sdist: Path, folder: Path, commit: str) -> Artifact:
    console.note(f"Building {cell} from {sdist.name}")
    work = cell.root / "build" / f"release-{cell.selection.name}-{cell.python}"
    with owned(work):
        shutil.rmtree(work / "source", ignore_errors=True)
        with tarfile.open(sdist) as archive:
            archive.extractall(work / "source", filter="data")
        wheel = make_wheel_apart(cell, folder, next((work / "source").iterdir()))
    if record := BuildRecord.read(wheel):
        record._replace(commit=commit).write(wheel)
    return Artifact(wheel, cell)


def collect(
    cells: Sequence[Cell], sources: Sequence[Path], folder: Path, commit: str, version: str
) -> list[Artifact]:
    """Exactly one wheel for each cell, and no wheel without one."""
    wheels = released_files(sources, WHEELS, commit=commit)
    faults = {wheel: _fault(wheel, cells, commit, version) for wheel in wheels}
    problems = [Problem(f"{wheel} {fault}") for wheel, fault in faults.items() if fault]
    matching = [(cell, [wheel for wheel in wheels if _fills(wheel, cell)]) for cell in cells]
    for cell, found in matching:
        if len(found) != 1:
            count = f"are {len(found)} wheels" if found else "is no wheel"
            problems.append(Problem(f"There {count} of {cell}.", None, tuple(map(str, found))))
    if problems:
        raise WheelkilnError.of(problems)
    return [Artifact(taken(found[0], folder), cell) for cell, found in matching]


def is_of(wheel: Path, cell: Cell, version: str) -> bool:
    """By its name, so it need not be on this machine."""
    return _fills(wheel, cell) and _has_version(wheel, version)


def _has_version(wheel: Path, version: str) -> bool:
    return Version(WheelName.parse(wheel.name).version.public) == Version(version)


def _fills(wheel: Path, cell: Cell) -> bool:
    if not is_from(cell, wheel):
        return False
    name, abis = WheelName.parse(wheel.name), ["none", f"cp{cell.python.replace('.', '')}"]
    abis += [] if cell.forgoes_abi3 else ["abi3"]  # Another backend may choose it by itself.
    has_label = bool(name.version.local) == bool(cell.identity.local_version)
    if not (has_label and any(t.abi in abis and cell.platform.runs(t.platform) for t in name.tags)):
        return False
    record = BuildRecord.read(wheel)
    return not record or record.selection == cell.selection.name


def _fault(wheel: Path, cells: Sequence[Cell], commit: str, version: str) -> str:
    if not any(_fills(wheel, cell) for cell in cells):
        return "is no wheel of this release: another project, variant or Python, or an experiment."
    if not _has_version(wheel, version):
        return f"is not of version {version}."
    if not ((record := BuildRecord.read(wheel)) and record.commit):
        hint = "`release --build-only` records it."
        console.warn(f"Nothing says which commit {wheel} is from. {hint}")
    elif record.commit != commit:
        return f"was built from the commit {record.commit[:12]}, and this is {commit[:12]}."
    return ""


def taken(file: Path, folder: Path) -> Path:
    """With its record and its attestations."""
    for path in filter(Path.exists, (file, record_path(file), *attestations.beside(file))):
        copy(path, folder / path.name)
    return folder / file.name


def taken_sdist(sdist: Artifact, folder: Path, sources: Sequence[Path]) -> Artifact:
    """It is built anew to the same bytes, so an attestation that another job made still holds."""
    for source in filter(Path.is_dir, sources):
        for attestation in source.rglob(attestations.pattern(sdist.path)):
            copy(attestation, folder / attestation.name)
    return sdist._replace(path=taken(sdist.path, folder))
