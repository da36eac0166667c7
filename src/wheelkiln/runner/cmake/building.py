"""Brings a subproject's installation up to date.

CMake's cache keeps old answers, and Ninja goes by times. So after any change, CMake starts in a
directory that holds only objects, and of those only the ones stay that the ledger vouches for.
"""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from wheelkiln import console, process
from wheelkiln.cache import digest
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.files import write_if_changed
from wheelkiln.machine import Jobs
from wheelkiln.planner.plan import LANGUAGES, Plan, Subproject
from wheelkiln.runner.cmake.reads import Witness
from wheelkiln.runner.staleness import tools
from wheelkiln.runner.staleness.ledger import Ledger, Reads
from wheelkiln.runner.staleness.reads import compiler_of

_KEPT = (".o", ".o.d", ".ninja_log", ".ninja_deps")
_HEADERS = ("*.h", "*.hh", "*.hpp", "*.hxx", "*.cuh")
_LONG_AGO = (1, 1)


class Builder:
    """The caller holds the build directory's lock."""

    def __init__(self, plan: Plan, subproject: Subproject, jobs: Jobs) -> None:
        self._plan, self._subproject, self._jobs = plan, subproject, jobs
        self._name, self._directory = subproject.target.name, plan.root / subproject.directory
        self._build, self._env = self._directory / "build", {**plan.env, **subproject.env}
        self._ledger = Ledger(plan.root, self._directory)
        self._witness = Witness(plan, subproject)

    def update(self) -> None:
        for path, text in self._subproject.files.items():
            write_if_changed(self._plan.root / path, text)
        cmake, context = self._cmake(), self._context()
        whole = {self._subproject.prefix: digest((cmake, context, self._subproject.arguments))}
        self._ledger.refresh()
        if self._ledger.holds(*next(iter(whole.items()))):
            self._ledger.save()
            return
        self._build.mkdir(parents=True, exist_ok=True)
        self._ledger.begin(whole, set(self._objects()))
        self._clear()
        with (self._directory / "build.log").open("w", encoding="utf-8") as log:
            self._configure(cmake, log)
            # A header that is configured anew may shadow another.
            made = (str(path) for pattern in _HEADERS for path in self._build.rglob(pattern))
            self._drop_outdated_objects(key := digest((context, sorted(made))))
            try:
                self._compile(log)
                self._run("install", (cmake, "--install", str(self._build)), log)
            except (WheelkilnError, KeyboardInterrupt):
                self._enter(self._witness.objects(), key, {})
                raise
        objects = self._witness.objects()
        objects[self._subproject.prefix] = self._witness.whole(objects.values(), [cmake])
        self._enter(objects, key, whole)

    def _cmake(self) -> str:
        try:
            return process.program("cmake")
        except ConfigError:
            message = f"{self._name} is built with CMake, which was not found."
            hints = (
                "Install it: pip install cmake",
                "or build through nox or pip, which provide it.",
            )
            raise ConfigError(message, *hints, at=self._subproject.location) from None

    def _context(self) -> str:
        """What bears on an object without showing in its command."""
        compilers = filter(None, (compiler_of(self._plan, kind) for kind in LANGUAGES))
        declared = sorted(item for item in self._env.items() if item[1] is not None)
        return digest((declared, [tools.identity(self._plan, each) for each in compilers]))

    def _objects(self) -> Iterator[str]:
        return (str(path.relative_to(self._plan.root)) for path in self._build.rglob("*.o"))

    def _clear(self) -> None:
        shutil.rmtree(self._directory / "install", ignore_errors=True)
        # The flags name it, and -Wmissing-include-dirs would object.
        (self._plan.root / self._subproject.prefix / "include").mkdir(parents=True)
        for directory, subdirectories, files in os.walk(self._build, topdown=False):
            for path in (Path(directory, name) for name in (*files, *subdirectories)):
                if path.is_symlink() or not (path.is_dir() or path.name.endswith(_KEPT)):
                    path.unlink()
                elif path.is_dir() and not os.listdir(path):
                    path.rmdir()

    def _configure(self, cmake: str, log: TextIO) -> None:
        self._witness.ask_cmake()
        ninja = f"-DCMAKE_MAKE_PROGRAM={process.program('ninja')}"
        said = self._run("configure", (cmake, *self._subproject.arguments, ninja), log)
        unused = said.partition("variables were not used by the project:")[2].split()
        for name, (_, location) in self._subproject.target.cmake_options.items():
            if name.partition(":")[0] in unused:
                console.warn(f"{location}: the CMake project of {self._name} does not use {name}.")

    def _drop_outdated_objects(self, key: str) -> None:
        self._ledger.refresh()
        for name in list(self._objects()):
            # The depfile of a HIP source lacks the headers that only device code includes.
            if name.endswith(".hip.o") or not self._ledger.holds(name, key):
                for path in (name, f"{name}.d"):
                    (self._plan.root / path).unlink(missing_ok=True)
        # Ninja would take a header that was configured again, to the same text, for changed.
        for file in self._build.rglob("*"):
            if file.is_file() and not (file.is_symlink() or file.name.endswith(_KEPT)):
                os.utime(file, _LONG_AGO)

    def _compile(self, log: TextIO) -> None:
        from wheelkiln.runner import compilercache
        from wheelkiln.runner.progress import Progress

        has_cuda = any(self._build.glob("CMakeFiles/*/CMakeCUDACompiler.cmake"))
        count, progress = self._jobs.cuda if has_cuda else self._jobs.total, Progress(log)
        command = (process.program("ninja"), "-d", "keepdepfile", f"-j{count}")
        env = {**self._env, "NINJA_STATUS": "[%f/%t] ", "CMAKE_BUILD_PARALLEL_LEVEL": str(count)}
        compilercache.start_server(self._plan)
        try:
            status = process.stream(command, progress.show, cwd=self._build, env=env)
        finally:
            progress.clear()
        if status:
            raise progress.failure(self._jobs)

    def _run(self, verb: str, command: process.Command, log: TextIO) -> str:
        console.note(f"{verb} {self._name} with CMake")
        lines: list[str] = []
        status = process.stream(command, lines.append, cwd=self._plan.root, env=self._env)
        log.write(said := console.without_secrets("".join(lines)))
        if status:
            raise WheelkilnError(
                f"CMake could not {verb} {self._name}:",
                *_complaint(said),
                f"The whole log: {log.name}",
                at=self._subproject.location,
            )
        return said

    def _enter(self, reads: dict[str, Reads], key: str, whole: dict[str, str]) -> None:
        """Which objects there are is known only now."""
        assert self._ledger.run
        self._ledger.run = self._ledger.run._replace(keys=dict.fromkeys(reads, key) | whole)
        self._ledger.finish(reads)


def _complaint(said: str) -> list[str]:
    """From its first error on, without the lines of progress."""
    start = re.search(r"(?m)^CMake Error", said)
    lines = (line for line in said[start.start() if start else 0 :].splitlines() if line.strip())
    return [line for line in lines if not line.startswith("-- ")][:40]
