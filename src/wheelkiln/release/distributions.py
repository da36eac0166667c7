"""Gets a release's files: built from its sdists, or taken from other CI jobs."""

import shutil
import tarfile
from collections.abc import Collection, Sequence
from pathlib import Path

from packaging.version import Version

from wheelkiln import console
from wheelkiln.errors import Problem, WheelkilnError, listing
from wheelkiln.files import OWNER_MARKER, copy, locked_build_directory, write_if_changed
from wheelkiln.index import attestations
from wheelkiln.pipeline.artifacts import WHEELS, Artifact, is_from
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.building import Run
from wheelkiln.pipeline.cell import Cell, load_cell
from wheelkiln.pipeline.outcome import require_all, show_summary
from wheelkiln.pipeline.record import BuildRecord, record_path
from wheelkiln.release.manifest import released_files
from wheelkiln.source.sdist import remove_from_sdist
from wheelkiln.wheel.names import WheelName


def sdists(cells: Sequence[Cell], leftovers: Collection[str]) -> list[Artifact]:
    """For each cell, the sdist that its wheel is built from."""
    owners = [backend_of(cell.project).sdist_cell(cell) for cell in cells]
    made: dict[object, Artifact] = {}
    for cell in (cell for cell in owners if cell.identity not in made):
        with locked_build_directory(
            directory := cell.root / "build" / f"sdist-{cell.selection.name}"
        ):
            path = backend_of(cell.project).build_sdist(cell, directory, provides_requirements=True)
            remove_from_sdist(path, leftovers)
        made[cell.identity] = Artifact(path, cell)
    return [made[cell.identity] for cell in owners]


def build(pairs: Sequence[tuple[Cell, Artifact]], directory: Path, commit: str) -> list[Artifact]:
    """Each cell from its sdist. All are unpacked at one place in turn, so that they share work."""
    cells = [cell for cell, _ in pairs]
    run, work = (
        Run(cells, directory, provides_requirements=True),
        cells[0].root / "build" / "release-source",
    )
    with locked_build_directory(work):
        for sdist in dict.fromkeys(artifact.path for _, artifact in pairs):
            own = [cell for cell, artifact in pairs if artifact.path == sdist]
            console.note(f"Building {listing(own)} from {sdist.name}")
            keeps_state = backend_of(cells[0].project).is_own  # Others go by file times.
            source = _unpack(sdist, work, commit if keeps_state else None)
            run.build([load_cell(source, cell.selection).on_python(cell.python) for cell in own])
    outcomes = run.outcomes
    show_summary(outcomes)
    require_all(outcomes)
    wheels = [Artifact(o.wheel, cell) for cell, o in zip(cells, outcomes, strict=True) if o.wheel]
    for wheel in wheels:
        if record := BuildRecord.read(wheel.path):
            record._replace(commit=commit).write(wheel.path)
    return wheels


def _unpack(sdist: Path, work: Path, commit: str | None) -> Path:
    """Of what was there, only the build directories of this very commit stay."""
    source, fresh, built = work / "source", work / "fresh", work / "commit"
    shutil.rmtree(fresh, ignore_errors=True)
    with tarfile.open(sdist) as archive:
        archive.extractall(fresh, filter="data")
    unpacked = next(fresh.iterdir())
    if built.exists() and built.read_text() == commit:
        for marker in source.glob(f"build/*/{OWNER_MARKER}"):
            (unpacked / "build").mkdir(exist_ok=True)
            marker.parent.rename(unpacked / "build" / marker.parent.name)
    shutil.rmtree(source, ignore_errors=True)
    write_if_changed(built, commit or "")
    return unpacked.rename(source)


def collect(
    cells: Sequence[Cell], sources: Sequence[Path], directory: Path, commit: str, version: str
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
    return [Artifact(taken(found[0], directory), cell) for cell, found in matching]


def is_of(wheel: Path, cell: Cell, version: str) -> bool:
    """By its name, so it need not be on this machine."""
    return _fills(wheel, cell) and _has_version(wheel, version)


def _has_version(wheel: Path, version: str) -> bool:
    return Version(WheelName.parse(wheel.name).version.public) == Version(version)


def _fills(wheel: Path, cell: Cell) -> bool:
    if not is_from(cell, wheel):
        return False
    name, abis = WheelName.parse(wheel.name), ["none", cell.python.abi_tag]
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


def taken(file: Path, directory: Path) -> Path:
    """With its record and its attestations."""
    for path in filter(Path.exists, (file, record_path(file), *attestations.beside(file))):
        copy(path, directory / path.name)
    return directory / file.name


def taken_sdist(sdist: Artifact, directory: Path, sources: Sequence[Path]) -> Artifact:
    """It is built anew to the same bytes, so an attestation that another job made still holds."""
    for source in filter(Path.is_dir, sources):
        for attestation in source.rglob(attestations.pattern(sdist.path)):
            copy(attestation, directory / attestation.name)
    return sdist._replace(path=taken(sdist.path, directory))
