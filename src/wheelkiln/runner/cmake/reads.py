"""Asks Ninja how a CMake subproject's objects are compiled, and finds what each has read."""

import json
import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from wheelkiln import process
from wheelkiln.planner.plan import Plan, Step, Subproject
from wheelkiln.runner.staleness import commandlines, identity
from wheelkiln.runner.staleness.buildlog import Reads
from wheelkiln.runner.staleness.reads import ReadTracker

_LANGUAGE_BY_SUFFIX = {
    ".c": "c",
    ".S": "c",
    ".cu": "cuda",
    ".hip": "hip",
}  # Any other counts as C++.


class SubprojectReads:
    """Finds the files that a CMake subproject's objects depend on, as for the project's own."""

    def __init__(self, plan: Plan, subproject: Subproject) -> None:
        self._plan = plan
        self._subproject = subproject
        self._cmake_build_directory = plan.root / subproject.directory / "build"
        self._tracker = ReadTracker(plan)

    def list_compile_steps(self) -> list[Step]:
        """Return the steps of CMake's Ninja file that make an object."""
        steps = []
        for entry in json.loads(self._run_ninja_tool("compdb")):
            if entry["output"].endswith(".o") and entry["command"]:
                steps.append(self._as_compile_step(entry))
        return steps

    def list_generated_files(self) -> list[str]:
        """Return the files that the project's own commands write while it is built."""
        return self._run_ninja_tool("targets", "rule", "CUSTOM_COMMAND").splitlines()

    def expected_directories(self, steps: Iterable[Step]) -> set[str]:
        """Return the directories that steps are known to read from before they have run."""
        return set(map(self.from_project, self._tracker.expected_directories(steps)))

    def collect(self, step: Step) -> Reads | None:
        """Return what a step read, with paths from the project, or None if that cannot be known.

        The files that the subproject built count as the step's own inputs and outputs, and the
        directories that it built are not watched.
        """
        if commandlines.has_passes_for_gpus(step):
            return None
        # A project can drop the flag that wheelkiln gives CMake against this.
        resolves_links = identity.resolves_header_paths(self._plan, step)
        if resolves_links and not commandlines.has_spelled_header_paths(step):
            return None
        reads = self._tracker.collect(step)
        if reads is None:
            return None
        files = {*reads.declared, *map(self.from_project, reads.files)}
        built = set(filter(self._is_built, files))
        directories = set()
        for directory in map(self.from_project, reads.directories):
            if not self._is_built(directory):
                directories.add(directory)
        return reads._replace(declared=built, files=files - built, directories=directories)

    def from_project(self, path: str | Path) -> str:
        """Return a path as the plan would name it. Those in the project start from its root."""
        text = str(path)
        directory = str(self._plan.root / self._subproject.directory)
        for spelled in (directory, os.path.normpath(directory)):
            if text.startswith(f"{spelled}/"):
                return self._subproject.directory + text.removeprefix(spelled)
        root = str(self._plan.root)
        return "." if text == root else text.removeprefix(f"{root}/")

    def _as_compile_step(self, entry: dict[str, str]) -> Step:
        """Turn an entry of Ninja's compilation database into a step."""
        output = self.from_project(self._cmake_build_directory / entry["output"])
        source = self.from_project(self._cmake_build_directory / entry["file"])
        # The words that name the object and its depfile are no reads.
        words = [word for word in shlex.split(entry["command"]) if entry["output"] not in word]
        return Step(
            kind=_LANGUAGE_BY_SUFFIX.get(os.path.splitext(source)[1], "c++"),
            label=source,
            arguments=tuple(words),
            output=output,
            inputs=(source,),
            depfile=f"{output}.d",
        )

    def _is_built(self, path: str) -> bool:
        """Return whether a path from the project lies where the subproject builds and installs."""
        return path.startswith(f"{self._subproject.directory}/")

    def _run_ninja_tool(self, *arguments: str) -> str:
        """Run `ninja -t` in CMake's build directory, and return what it prints."""
        command = (process.program("ninja"), "-t", *arguments)
        return process.check(command, cwd=self._cmake_build_directory)
