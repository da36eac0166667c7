"""Asks CMake and Ninja what a subproject's build has read."""

import json
import os
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from wheelkiln import process
from wheelkiln.planner.plan import Plan, Step, Subproject
from wheelkiln.runner.staleness import depscan
from wheelkiln.runner.staleness.buildlog import Reads
from wheelkiln.runner.staleness.reads import ReadTracker, project_directories_of

# CMake's file API answers each empty file in query/ with JSON files in reply/.
_FILE_API = ".cmake/api/v1"
_QUERIES = ("cmakeFiles-v1", "codemodel-v2")
_LANGUAGE_BY_SUFFIX = {".c": "c", ".S": "c", ".cu": "cuda"}  # Any other counts as C++.


class SubprojectReads:
    """Finds the files that a CMake subproject's objects, and its whole installation, depend on."""

    def __init__(self, plan: Plan, subproject: Subproject) -> None:
        self._plan = plan
        self._root = plan.root
        self._subproject = subproject
        self._cmake_build_directory = plan.root / subproject.directory / "build"

    def request_cmake_replies(self) -> None:
        """Leave queries for CMake's file API. CMake answers them when it next configures."""
        query_directory = self._cmake_build_directory / _FILE_API / "query"
        query_directory.mkdir(parents=True)
        for query in _QUERIES:
            (query_directory / query).touch()

    def collect_for_objects(self) -> dict[str, Reads]:
        """Return the reads of each object that has been compiled, by the object's path.

        They are found in the same way as for the project's own objects.
        """
        tracker = ReadTracker(self._plan)
        reads_by_object = {}
        for entry in json.loads(self._run_ninja_tool("compdb")):
            step = self._as_compile_step(entry)
            if step is None:
                continue
            reads = tracker.collect(step)
            if reads is not None:
                paths = {*reads.declared, *reads.files}
                reads_by_object[step.output] = self._as_reads(
                    paths, reads.sought, reads.directories
                )
        return reads_by_object

    def collect_for_installation(self, object_reads: Collection[Reads], cmake: str) -> Reads:
        """Return all that configuring, compiling and installing read, and all that was installed.

        CMake does not list what file(READ) or a glob saw, so whole directories count as read.
        """
        source_directory = self._find_source_directory()
        listed = self._find_listed_inputs(source_directory, object_reads)
        paths = {*listed, cmake, str(self._cmake_build_directory / "CMakeCache.txt")}

        parents_in_project = set()
        for path in listed:
            if not path.startswith(("/", f"{self._plan.directory}/")):
                parents_in_project.add(os.path.dirname(path))
        for directory in parents_in_project:
            paths.update(self._list_tree(self._root / directory, is_recursive=False))

        trees = [source_directory, self._root / self._subproject.prefix]
        trees += self._find_copied_sources(source_directory)
        for tree in trees:
            paths.update(self._list_tree(tree, is_recursive=True))

        sought: set[str] = set()
        directories: set[str] = set()
        for reads in object_reads:
            sought.update(reads.sought)
            directories.update(reads.directories)
        existing = [path for path in paths if _is_file_or_directory(self._root / path)]
        return self._as_reads(existing, sought, directories)

    def _as_compile_step(self, entry: dict[str, str]) -> Step | None:
        """Turn an entry of Ninja's compilation database into a step.

        Return None if it has left no depfile, because it compiles nothing or has not run.
        """
        output = self._from_project(self._cmake_build_directory / entry["output"])
        depfile = f"{output}.d"
        if not (self._root / depfile).exists():
            return None
        source = self._from_project(self._cmake_build_directory / entry["file"])
        # The words that name the object and its depfile are no reads.
        words = [word for word in shlex.split(entry["command"]) if entry["output"] not in word]
        return Step(
            kind=_LANGUAGE_BY_SUFFIX.get(os.path.splitext(source)[1], "c++"),
            label=source,
            arguments=tuple(words),
            output=output,
            inputs=(source,),
            depfile=depfile,
        )

    def _find_source_directory(self) -> Path:
        """Return the directory of the top CMakeLists.txt, as CMake reports it."""
        reply = self._read_replies("cmakeFiles-*")[0]
        return Path(reply["paths"]["source"])

    def _find_listed_inputs(
        self, source_directory: Path, object_reads: Iterable[Reads]
    ) -> set[str]:
        """Return the files that the compilers, CMake or Ninja name as read, but for built ones."""
        paths: set[str] = set()
        for reads in object_reads:
            paths.update(reads.declared, reads.files)
        for path in self._find_cmake_inputs(source_directory) + self._find_ninja_inputs():
            paths.add(self._from_project(self._root / path))
        return {path for path in paths if not self._is_built(path)}

    def _find_cmake_inputs(self, source_directory: Path) -> list[Path]:
        """Return the files that CMake read while it configured, such as each CMakeLists.txt."""
        reply = self._read_replies("cmakeFiles-*")[0]
        return [source_directory / file["path"] for file in reply["inputs"]]

    def _find_ninja_inputs(self) -> list[Path]:
        """Return the inputs of all of Ninja's steps, and the members of thin archives there."""
        paths = []
        for line in self._run_ninja_tool("inputs", "--no-shell-escape", "all").splitlines():
            path = self._cmake_build_directory / line
            paths.append(path)
            if line.endswith(".a"):
                members = depscan.list_thin_archive(str(self._root), str(path))
                paths += [Path(member) for member in members]
        return paths

    def _find_copied_sources(self, source_directory: Path) -> list[Path]:
        """Return the files and directories that install() copies, but for those that are built."""
        installers = []
        for reply in self._read_replies("directory-*"):
            installers += reply["installers"]

        paths = []
        for installer in installers:
            if installer["type"] == "target":
                continue
            for entry in installer.get("paths", ()):
                # An entry is a path, or else has the path that it is copied "from" and one "to".
                path = source_directory / (entry if isinstance(entry, str) else entry["from"])
                if not self._is_built(self._from_project(path)):
                    paths.append(path)
        return paths

    def _list_tree(self, top: Path, *, is_recursive: bool) -> list[str]:
        """Return `top` and the files in it, and if `is_recursive` all sources below it too."""
        paths = [str(top)]  # It may be a file, which os.walk passes over.
        for directory, subdirectories, files in os.walk(top):
            paths.append(directory)
            paths += [f"{directory}/{name}" for name in files]
            if not is_recursive:
                break
            # os.walk enters only the subdirectories that are left in this list.
            subdirectories[:] = [
                name for name in subdirectories if not self._holds_no_sources(Path(directory, name))
            ]
        return paths

    def _holds_no_sources(self, directory: Path) -> bool:
        """Return whether a directory holds build output, a tool's state or a Python environment."""
        if directory.parent == self._root and directory.name in ("build", "dist"):
            return True
        if directory.name.startswith(".") or directory.name == "__pycache__":
            return True
        return (directory / "pyvenv.cfg").exists()

    def _as_reads(
        self, paths: Iterable[str], sought: Iterable[str], directories: Iterable[str]
    ) -> Reads:
        """Return a step's reads as the build log takes them, with paths from the project.

        Of `paths`, those that the subproject built count as the step's own inputs and outputs.
        The directories beside its files are watched too, but none that the subproject built.
        """
        files = {self._from_project(path) for path in paths}
        built = {path for path in files if self._is_built(path)}
        searched = set()
        for directory in (*directories, *project_directories_of(files)):
            directory = self._from_project(directory)
            if not self._is_built(directory):
                searched.add(directory)
        return Reads(declared=built, files=files - built, sought=set(sought), directories=searched)

    def _is_built(self, path: str) -> bool:
        """Return whether a path from the project lies where the subproject builds and installs."""
        return path.startswith(f"{self._subproject.directory}/")

    def _from_project(self, path: str | Path) -> str:
        """Return an absolute path in the project as a relative one, and any other as it is."""
        text = str(path)
        root = str(self._root)
        if text == root or text.startswith(f"{root}/"):
            return os.path.relpath(text, root)
        return text

    def _read_replies(self, pattern: str) -> list[Any]:
        """Return the parsed JSON of each reply of CMake's file API whose file name matches."""
        reply_directory = self._cmake_build_directory / _FILE_API / "reply"
        return [json.loads(path.read_bytes()) for path in reply_directory.glob(pattern)]

    def _run_ninja_tool(self, *arguments: str) -> str:
        """Run `ninja -t` in CMake's build directory, and return what it prints."""
        command = (process.program("ninja"), "-t", *arguments)
        return process.check(command, cwd=self._cmake_build_directory)


def _is_file_or_directory(path: Path) -> bool:
    return os.path.isfile(path) or os.path.isdir(path)
