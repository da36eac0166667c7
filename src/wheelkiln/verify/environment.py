"""A new environment with the wheel in it, which takes nothing from the shell unnoticed."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from wheelkiln import console, process
from wheelkiln.pipeline.cell import Cell
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.install import pip
from wheelkiln.toolchain.python import pythons, virtualenvs, wheelpython
from wheelkiln.verify import probe, trace
from wheelkiln.verify.contents import Contents
from wheelkiln.verify.emulation import Emulator
from wheelkiln.wheel.layout import installed_path

SECONDS = 300  # for one import. The first of a framework takes a minute on a slow disk.
_MISLEADING_PIP = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PIP_NO_DEPS", "PIP_PYTHON")


class Outcome(NamedTuple):
    status: int
    output: str
    has_finished: bool
    loads: list[trace.Load]

    @property
    def has_passed(self) -> bool:
        return self.has_finished and not self.status

    @property
    def missing(self) -> trace.Load | None:
        """The library that it failed for want of. Code may look for others and do without."""
        if self.has_passed or self.status < 0:
            return None
        absent = (load for load in reversed(self.loads) if not load.path)
        return next((a for a in absent if a is self.loads[-1] or a.name in self.output), None)


class Environment:
    def __init__(
        self, directory: Path, contents: Contents, cell: Cell | None, emulator: Emulator | None
    ) -> None:
        self.shell, self._directory = BuildEnv.current(directory / "work"), directory
        self._venv, self._lent = directory / "venv", directory / "lent"
        self._python = self._venv / "bin/python"
        self.shell.root.mkdir()
        self._lent.mkdir()
        self.emulator = emulator
        extra = cell.project.verify.get("requires", ()) if cell else ()
        unset = dict.fromkeys((*self._named("PYTHON"), *_MISLEADING_PIP))
        if emulator:
            self.site = emulator.create_environment(self._venv)
            pip.install_with(self._python, contents.path, *extra, env=unset)
        else:
            self.site = virtualenvs.create(self._venv, self._base_python(contents, cell))
            # Compiling all of a framework's modules takes longer than the tests, which use few.
            virtualenvs.pip_install(self._python, "--no-compile", contents.path, *extra, env=unset)
        self._members = {self.path_of(member): member for member in contents.binaries}

    def _base_python(self, contents: Contents, cell: Cell | None) -> str:
        if cell and not self.shell.is_python(cell.python):  # A release built it with that one.
            return pythons.require(self.shell, cell.python, cell.python_location).executable
        return wheelpython.python_for(self.shell, contents.name, contents.requires_python)

    def path_of(self, member: str) -> str:
        return os.path.normpath(self.site / installed_path(member))

    def member_at(self, path: str) -> str:
        return self._members.get(os.path.realpath(path), "")

    def holds(self, path: str) -> bool:
        """The environment's python leads out of it, as a link or as a script."""
        return path not in ("", str(self._python)) and Path(path).resolve().is_relative_to(
            self._venv
        )

    def shortened(self, text: str) -> str:
        return text.replace(f"{self.site}/", "")

    def lend(self, name: str, library: Path) -> bool:
        """Lets the loader find this one library. False if it was lent already."""
        if is_new := not (self._lent / name).is_symlink():
            (self._lent / name).symlink_to(library.absolute())
        return is_new

    def probe(self, steps: Sequence[str], hidden: Iterable[str] = ()) -> Outcome:
        logs = Path(mkdtemp(dir=self._directory))
        (output := logs / "output").touch()
        variables = {"LD_DEBUG": trace.TOPICS, "LD_DEBUG_OUTPUT": str(logs / "loader")}
        variables["LD_LIBRARY_PATH"] = os.pathsep.join((str(logs), self._library_path()))
        for name in hidden:
            (logs / name).touch()  # The loader gives up at an empty file.
        python: tuple[str, ...] = (str(self._python),)
        if self.emulator:
            python, variables = self.emulator.command(self._python, variables), {}
        command = (*python, "-I", "-u", probe.__file__, str(output), str(SECONDS), *steps)
        early: list[str] = []
        status = process.stream(
            command, early.append, cwd=self.shell.root, env={**self._variables(), **variables}
        )
        said = "".join(early) + output.read_text(encoding="utf-8", errors="replace")
        log = "".join(os.fsdecode(path.read_bytes()) for path in logs.glob("loader.*"))
        shown = self.shortened(said.replace(probe.FINISHED, "")).strip()
        return Outcome(status, shown, probe.FINISHED in said, trace.loads_in(log))

    def run(self, command: process.Command) -> int:
        return process.stream(
            command,
            lambda line: console.note(f"  {line.rstrip()}"),
            cwd=self.shell.root,
            env=self._variables(),
        )

    def _variables(self) -> process.Changes:
        return {
            **dict.fromkeys(self._named("LD_", "PYTHON", "GLIBC_TUNABLES")),
            "LD_LIBRARY_PATH": str(self._lent),
            **(
                {"QEMU_SET_ENV": f"LD_LIBRARY_PATH={self._library_path()}"} if self.emulator else {}
            ),
            "PYTHONSAFEPATH": "1",
            "VIRTUAL_ENV": str(self._venv),
            "PATH": os.pathsep.join((str(self._python.parent), *self.shell.path)),
        }

    def _library_path(self) -> str:
        emulated = [self.emulator.libraries] if self.emulator else []
        return os.pathsep.join(map(str, (self._lent, *emulated)))

    def _named(self, *beginnings: str) -> list[str]:
        return [name for name in self.shell.variables if name.startswith(beginnings)]
