"""A new environment with the wheel in it, which takes nothing from the shell unnoticed."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from wheelkiln import console, process
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.verify import loaderlog, probe
from wheelkiln.verify.contents import Contents
from wheelkiln.verify.installing import Installation
from wheelkiln.verify.loaderlog import Load
from wheelkiln.wheel.layout import installed_path

# The time limit for one import. The first of a framework takes a minute on a slow disk.
PROBE_SECONDS = 300


class ProbeResult(NamedTuple):
    """How one process that imported a module or loaded a library has ended."""

    status: int  # its exit status, or minus the number of the signal that ended it
    output: str
    has_finished: bool  # whether it got to its end, and was not ended by the code under test
    loads: list[Load]  # all that it asked of the dynamic loader

    @property
    def has_passed(self) -> bool:
        """Whether the process got to its end, and then exited with status 0."""
        return self.has_finished and not self.status

    @property
    def missing_library(self) -> Load | None:
        """The request for a library whose absence made the process fail, if that was the cause.

        Code may look for a library and do without it. So a failed request counts only if it was
        the last one of all, or if the output names the library.
        """
        if self.has_passed or self.status < 0:
            return None
        for load in reversed(self.loads):
            if not load.path and (load is self.loads[-1] or load.name in self.output):
                return load
        return None


class Environment:
    """A virtual environment in which a wheel is installed, and which runs processes for tests.

    Those processes get none of the shell's LD_LIBRARY_PATH. They find a library there only once
    it has been passed to `expose_library`.
    """

    def __init__(self, installation: Installation, contents: Contents, directory: Path) -> None:
        """Take an installation that has the wheel, and an empty directory for the tests' files."""
        self.emulator = installation.emulator
        self.site_packages = installation.site_packages
        self.shell = BuildEnv.current(directory / "work")  # Tests start in that empty directory.
        self._directory = directory
        self._venv = installation.venv
        self._python = installation.python
        self._exposed_libraries = directory / "exposed"
        self.shell.root.mkdir()
        self._exposed_libraries.mkdir()
        self._members_by_path = {self.path_of(member): member for member in contents.binaries}
        for build in contents.builds:
            for launcher, built in build.binaries.items():
                if launcher in contents.binaries:
                    self._members_by_path[self.path_of(built.member)] = launcher
        for library, stub in contents.stubs.items():
            if self.path_of(stub) in self._members_by_path:
                shown = self._members_by_path[self.path_of(stub)]
                self._members_by_path[self.path_of(library)] = shown

    def path_of(self, member: str) -> str:
        """Return the path at which a member of the wheel is installed."""
        return os.path.normpath(self.site_packages / installed_path(member))

    def member_at(self, path: str | None) -> str | None:
        """Return the member name of the wheel's binary at a path, or None if none is there."""
        if not path:
            return None
        return self._members_by_path.get(os.path.realpath(path))

    def contains(self, path: str) -> bool:
        """Return whether a file is installed in the environment, by the wheel or a requirement."""
        # The environment's python leads out of it, as a link or as a script.
        if path in ("", str(self._python)):
            return False
        return Path(path).resolve().is_relative_to(self._venv)

    def shorten_paths(self, text: str) -> str:
        """Return the text with each path in site-packages made relative to that."""
        return text.replace(f"{self.site_packages}/", "")

    def expose_library(self, name: str, library: Path) -> bool:
        """Let the loader find one library of this machine under `name`.

        Return False, and change nothing, if a library of that name is exposed already.
        """
        link = self._exposed_libraries / name
        if link.is_symlink():
            return False
        link.symlink_to(library.absolute())
        return True

    def probe(self, targets: Sequence[str], hidden_libraries: Iterable[str] = ()) -> ProbeResult:
        """Import or load the targets in a new process, and record what its dynamic loader does.

        A target is a module's name or a library's path. Only the last one is under test. The
        loader is kept from finding the libraries that `hidden_libraries` names.
        """
        scratch = Path(mkdtemp(dir=self._directory))
        output_file = scratch / "output"
        output_file.touch()
        for name in hidden_libraries:
            (scratch / name).touch()  # The loader looks here first, and gives up at an empty file.
        loader_variables = {
            "LD_DEBUG": loaderlog.TOPICS,
            "LD_DEBUG_OUTPUT": str(scratch / "loader"),  # The loader adds a process ID.
            "LD_LIBRARY_PATH": f"{scratch}{os.pathsep}{self._library_path()}",
        }
        variables = self._test_variables()
        if self.emulator:
            python = self.emulator.python_command(self._python, loader_variables)
        else:
            python = [str(self._python)]
            variables.update(loader_variables)

        script = (probe.__file__, str(output_file), str(PROBE_SECONDS), *targets)
        early_lines: list[str] = []  # printed before the probe has turned to its output file
        status = process.stream(
            (*python, "-I", "-u", *script), early_lines.append, cwd=self.shell.root, env=variables
        )

        output = "".join(early_lines) + output_file.read_text(encoding="utf-8", errors="replace")
        log = "".join(os.fsdecode(path.read_bytes()) for path in scratch.glob("loader.*"))
        return ProbeResult(
            status=status,
            output=self.shorten_paths(output.replace(probe.FINISHED, "")).strip(),
            has_finished=probe.FINISHED in output,
            loads=loaderlog.parse_loads(log),
        )

    def run(self, command: process.Command) -> int:
        """Run a command in the environment, print its output indented, and return its status."""
        return process.stream(
            command, _print_indented, cwd=self.shell.root, env=self._test_variables()
        )

    def _test_variables(self) -> dict[str, str | None]:
        """Return the changes to the shell's variables under which tests run. None removes one.

        They activate the environment, and clear all that steers Python or the dynamic loader.
        """
        cleared = self._shell_variables_starting("LD_", "PYTHON", "GLIBC_TUNABLES")
        variables: dict[str, str | None] = dict.fromkeys(cleared)
        variables["LD_LIBRARY_PATH"] = str(self._exposed_libraries)
        if self.emulator:
            variables["QEMU_SET_ENV"] = f"LD_LIBRARY_PATH={self._library_path()}"
        variables["PYTHONSAFEPATH"] = "1"
        variables["VIRTUAL_ENV"] = str(self._venv)
        variables["PATH"] = os.pathsep.join((str(self._python.parent), *self.shell.path))
        return variables

    def _library_path(self) -> str:
        """Return LD_LIBRARY_PATH for the code under test: exposed and any emulated libraries."""
        directories = [str(self._exposed_libraries)]
        if self.emulator:
            directories.append(str(self.emulator.library_directory))
        return os.pathsep.join(directories)

    def _shell_variables_starting(self, *prefixes: str) -> list[str]:
        """Return the names of the shell's variables that start with one of the prefixes."""
        return [name for name in self.shell.variables if name.startswith(prefixes)]


def _print_indented(line: str) -> None:
    console.note(f"  {line.rstrip()}")
