"""A driver turns options into the command of one compiler. Those for GPUs are in `stacks`."""

from abc import ABC, abstractmethod
from pathlib import Path

from wheelkiln.config import Settings, Target
from wheelkiln.planner.gnu import compiler as gnu
from wheelkiln.planner.options import CompileOptions, Flags
from wheelkiln.planner.sources import Source
from wheelkiln.toolchain.hosts.compilers import Compiler


class Driver(ABC):
    """The compiler for one language of a build."""

    @abstractmethod
    def command(self, target: Target, source: Source, options: CompileOptions) -> Flags:
        """Return the command that compiles a source, without its input and output."""

    @abstractmethod
    def user_flags(self, options: CompileOptions) -> Flags:
        """Return the words of such a command that the user wrote, in their order."""

    def path_problem(self, root: Path, source: Source) -> str | None:
        """Return why the compiler cannot take this file's path, or None if it can."""
        return None

    def launcher_problem(self, program: str) -> str | None:
        """Return why a launcher such as ccache cannot run this compiler, or None if it can."""
        return None


class HostDriver(Driver):
    """gcc or clang, for C or for C++."""

    def __init__(self, compiler: Compiler, language: str, resolved: Settings) -> None:
        self._compiler = compiler
        self._standard = gnu.standard_flags(resolved, language)

    def command(self, target: Target, source: Source, options: CompileOptions) -> Flags:
        return self._compiler.command + self._standard + gnu.flags(options)

    def user_flags(self, options: CompileOptions) -> Flags:
        return self._compiler.native_flags + self._compiler.command + options.user_flags
