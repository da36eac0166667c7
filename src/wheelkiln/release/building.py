"""Builds a release's sdists, and then each of its wheels from its sdist.

Building from the sdist shows that the sdist is complete.
"""

import shutil
import tarfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelkiln import console
from wheelkiln.errors import listing
from wheelkiln.files import OWNER_MARKER, locked_build_directory, write_if_changed, writing_to
from wheelkiln.pipeline import builddir
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.building import Run
from wheelkiln.pipeline.cell import Cell, load_cell
from wheelkiln.pipeline.outcome import require_all, show_summary
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.source.sdist import remove_from_sdist
from wheelkiln.wheel.metadata import Identity


class CellSource(NamedTuple):
    """A cell of a release, and the sdist that its wheel is built from."""

    cell: Cell
    sdist: Artifact


def build_sdists(cells: Sequence[Cell], leftovers: Collection[str]) -> list[CellSource]:
    """Build the sdist that each cell needs. Cells of one name and version share an sdist.

    `leftovers` are files of earlier releases in the project's tree, which must not get in.
    """
    sdists: dict[Identity, Artifact] = {}
    sources = []
    for cell in cells:
        sdist_cell = backend_of(cell.project).sdist_cell(cell)
        sdist_cell = sdist_cell._replace(env=cell.env)  # Its selection may have lost build_dir.
        if sdist_cell.identity not in sdists:
            sdists[sdist_cell.identity] = _build_sdist(sdist_cell, leftovers)
        sources.append(CellSource(cell, sdists[sdist_cell.identity]))
    return sources


def _build_sdist(cell: Cell, leftovers: Collection[str]) -> Artifact:
    """Build one cell's sdist in a build directory, without the files in `leftovers`."""
    directory = cell.env.build_root_path / f"sdist-{cell.selection.name}"
    with locked_build_directory(directory):
        path = backend_of(cell.project).build_sdist(cell, directory, provides_requirements=True)
        remove_from_sdist(path, leftovers)
    return Artifact(path, cell)


def build_wheels(sources: Sequence[CellSource], directory: Path, commit: str) -> list[Artifact]:
    """Build each cell's wheel from its sdist into `directory`, and note the commit in its record.

    The sdists are unpacked at one place in turn, so that their builds can share objects.
    """
    cells = [source.cell for source in sources]
    cells_by_sdist: dict[Path, list[Cell]] = {}
    for source in sources:
        cells_by_sdist.setdefault(source.sdist.path, []).append(source.cell)

    project = cells[0].project
    # Other backends go by the times of files, so their old build directories cannot be trusted.
    reusable_commit = commit if backend_of(project).is_own else None
    work_directory = cells[0].env.build_root_path / builddir.RELEASE_SOURCE
    run = Run(cells, directory, provides_requirements=True)
    with locked_build_directory(work_directory):
        for sdist, its_cells in cells_by_sdist.items():
            console.note(f"Building {listing(its_cells)} from {sdist.name}")
            root = _unpack(sdist, work_directory, reusable_commit)
            run.build(
                [load_cell(root, cell.selection).on_python(cell.python) for cell in its_cells]
            )
    outcomes = run.outcomes
    show_summary(outcomes)
    require_all(outcomes)

    wheels = []
    for cell, outcome in zip(cells, outcomes, strict=True):
        assert outcome.wheel
        record = BuildRecord.read(outcome.wheel)
        if record:
            record._replace(commit=commit).write(outcome.wheel)
        wheels.append(Artifact(outcome.wheel, cell))
    return wheels


def _unpack(sdist: Path, work_directory: Path, commit: str | None) -> Path:
    """Unpack an sdist in place of the one before it, and return the project's directory.

    Of the earlier one, only the build directories stay, and only if they are from `commit` too.
    """
    source = work_directory / "source"
    staging = work_directory / "fresh"
    commit_file = work_directory / "commit"
    shutil.rmtree(staging, ignore_errors=True)
    with tarfile.open(sdist) as archive, writing_to(staging):
        archive.extractall(staging, filter="data")
    unpacked = next(staging.iterdir())  # An sdist has one top directory.

    if commit_file.exists() and commit_file.read_text() == commit:
        for marker in source.glob(f"{builddir.DEFAULT}/*/{OWNER_MARKER}"):
            (unpacked / builddir.DEFAULT).mkdir(exist_ok=True)
            marker.parent.rename(unpacked / builddir.DEFAULT / marker.parent.name)
    shutil.rmtree(source, ignore_errors=True)
    write_if_changed(commit_file, commit or "")
    return unpacked.rename(source)
