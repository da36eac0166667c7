"""Carries out `zenodo deposit`: chooses the files and the version, and sends them to Zenodo."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wheelkiln.errors import ConfigError, listing
from wheelkiln.pipeline.artifacts import WHEELS_AND_SDISTS
from wheelkiln.pipeline.backends.packing import describe
from wheelkiln.pipeline.cell import Cell
from wheelkiln.release.gate import Gate
from wheelkiln.release.manifest import MANIFEST, SUMS, default_directory, released_files
from wheelkiln.release.notes import release_notes
from wheelkiln.wheel.names import name_and_version
from wheelkiln.wheel.parts import with_parts
from wheelkiln.zenodo.depositor import Depositor

if TYPE_CHECKING:
    from wheelkiln.zenodo.deposit import Outcome


def deposit_files(
    cell: Cell, paths: Sequence[Path], gate: Gate, depositor: Depositor, *, publish: bool
) -> "Outcome":
    """Put files into a draft on Zenodo, and with `publish` make that draft final.

    Without paths, the files are those of the release of the project's present version.
    """
    if not paths:
        paths = [default_directory(cell.root, describe(cell).version)]
    files = with_parts(_list_files(paths))
    version = _find_version(cell, files)
    distributions = [file for file in files if name_and_version(file.name)]
    other_files = [file for file in files if file not in distributions]
    gate.require_passing(gate.identify(distributions), for_pypi=False, other_files=other_files)
    notes = release_notes(cell.root, cell.project.release.get("notes"), version)
    draft = depositor.prepare(files, version, notes)
    if publish:
        return depositor.publish(draft)
    return draft


def _list_files(paths: Sequence[Path]) -> list[Path]:
    """Return each file that is named, and from each directory the files that make up a release."""
    named_files = [path for path in paths if path.is_file()]
    directories = [path for path in paths if not path.is_file()]
    return named_files + released_files(directories, (*WHEELS_AND_SDISTS, SUMS, MANIFEST))


def _find_version(cell: Cell, files: Sequence[Path]) -> str:
    """Return the one version that the wheels and sdists have, or without any, the project's."""
    versions = set()
    for file in files:
        parsed = name_and_version(file.name)
        if parsed:
            _project, version = parsed
            versions.add(version.public)
    if len(versions) > 1:
        message = f"The files are of the versions {listing(sorted(versions))}."
        raise ConfigError(message, "Name those of one.")
    if versions:
        return versions.pop()
    return describe(cell).version
