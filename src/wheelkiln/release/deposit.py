"""`zenodo deposit`: chooses the files and the version of a deposit."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wheelkiln.errors import ConfigError, listing
from wheelkiln.pipeline.artifacts import WHEELS_AND_SDISTS
from wheelkiln.pipeline.backends.packing import describe
from wheelkiln.pipeline.cell import Cell
from wheelkiln.release.manifest import MANIFEST, SUMS, released_files
from wheelkiln.release.notes import release_notes
from wheelkiln.release.releasing import default_directory
from wheelkiln.wheel.names import name_and_version
from wheelkiln.zenodo.depositor import Depositor

if TYPE_CHECKING:
    from wheelkiln.zenodo.deposit import Outcome


def deposit_files(cell: Cell, paths: Sequence[Path], to: Depositor, *, publish: bool) -> "Outcome":
    files = _files(paths or [default_directory(cell.root, describe(cell).version)])
    version = _version(cell, files)
    notes = release_notes(cell.root, cell.project.release.get("notes"), version)
    draft = to.prepare(files, version, notes)
    return to.publish(draft) if publish else draft


def _files(paths: Sequence[Path]) -> list[Path]:
    """Any file that is named, and of a directory what a release consists of."""
    directories = [path for path in paths if not path.is_file()]
    found = released_files(directories, (*WHEELS_AND_SDISTS, SUMS, MANIFEST))
    return [*(path for path in paths if path.is_file()), *found]


def _version(cell: Cell, files: Sequence[Path]) -> str:
    named = {parsed[1].public for file in files if (parsed := name_and_version(file.name))}
    if len(named) > 1:
        message = f"The files are of the versions {listing(sorted(named))}."
        raise ConfigError(message, "Name those of one.")
    return named.pop() if named else describe(cell).version
