"""Works out the trials of some wheels: one for each build, with its Python and its frameworks."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from wheelkiln.errors import Location
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.onewheel.members import find_maker
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.install.pip import Index
from wheelkiln.toolchain.python import pythons
from wheelkiln.verify.contents import Contents, read_contents
from wheelkiln.verify.emulation import Emulator, find_emulator
from wheelkiln.verify.releases import IndexedRelease, choose_release
from wheelkiln.wheel.builds import TITLES
from wheelkiln.wheel.whole import open_whole


class Base(NamedTuple):
    """What an environment has before a wheel is installed. Trials with one base install it once."""

    python: str | Emulator  # the executable of this machine's, or another architecture's
    releases: tuple[IndexedRelease, ...]


class Trial(NamedTuple):
    """The test of one build of a wheel, or of a wheel that lists none."""

    artifact: Artifact
    contents: Contents
    cell: Cell | None  # the one that made this build
    base: Base


class Planner:
    """Plans trials, and asks an index only once for each package and Python."""

    def __init__(self) -> None:
        self._versions: dict[tuple[str | Emulator, Index, str], list[str]] = {}

    def plan(self, artifact: Artifact) -> list[Trial]:
        """Return a wheel's trials. Raise DoesNotRun if this machine cannot run it."""
        with open_whole(artifact.path.absolute()) as wheel:
            builds = read_contents(wheel)
        python = _find_python(builds[0], artifact.cell)
        list_versions = partial(self._list_versions, python)

        trials = []
        for contents in builds:
            cell, record = None, None
            if artifact.cell:
                cell, record = find_maker(artifact.cell, artifact.path, contents.build)
            chosen = [
                choose_release(name, contents, cell, record, list_versions) for name in TITLES
            ]
            base = Base(python, tuple(release for release in chosen if release))
            trials.append(Trial(artifact, contents, cell, base))
        return trials

    def _list_versions(
        self, python: str | Emulator, index: Index, name: str, at: Location | None
    ) -> list[str]:
        """Return the versions of a package that a Python could install from an index."""
        key = (python, index, name)
        if key not in self._versions:
            with TemporaryDirectory(prefix="wheelkiln-verify-") as directory:
                work = Path(directory).resolve()
                if isinstance(python, Emulator):
                    python.create_environment(work / "venv")
                executable = work / "venv/bin/python" if isinstance(python, Emulator) else python
                self._versions[key] = index.versions_for(Path(executable), name, work, at)
        return self._versions[key]


def _find_python(contents: Contents, cell: Cell | None) -> str | Emulator:
    """Return the Python to make the environment from: the cell's, or one that the wheel fits."""
    if not contents.name.runs_on(Platform.of()):
        return find_emulator(contents, cell)
    shell = BuildEnv.current(Path.cwd())
    if cell and cell.python != shell.python:  # A release built it with that one.
        return pythons.require(shell, cell.python, cell.python_location).executable
    return pythons.executable_for(shell, contents.name, contents.requires_python)
