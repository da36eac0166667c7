"""Turns settings into the arguments of gcc, clang and nvcc."""

from pathlib import Path
from typing import Protocol

from wheelkiln.config import Settings, Target
from wheelkiln.planner.drivers.clang import ClangDriver
from wheelkiln.planner.drivers.host import Flags, HostDriver
from wheelkiln.planner.drivers.nvcc import NvccDriver
from wheelkiln.planner.sources import Source
from wheelkiln.toolchain.choice import Toolchain


class CompilerDriver(Protocol):
    def command(self, target: Target, source: Source, flags: Flags) -> Flags:
        """Without the input and output. `flags` are spelled as gcc takes them."""

    def path_fault(self, root: Path, source: Source) -> str:
        """Why the compiler cannot take this file's path, or nothing."""

    def launcher_fault(self, program: str) -> str:
        """Why this launcher cannot run the compiler, or nothing."""


def drivers_of(toolchain: Toolchain, resolved: Settings) -> dict[str, CompilerDriver]:
    """By language."""
    drivers: dict[str, CompilerDriver] = {
        language: HostDriver(compiler, language, resolved)
        for language, compiler in toolchain.host.compilers.items()
    }
    if cuda := toolchain.cuda:
        drivers["cuda"] = (ClangDriver if cuda.by_clang else NvccDriver)(cuda, resolved)
    if hip := toolchain.hip:
        from wheelkiln.planner.drivers.hip import HipDriver

        drivers["hip"] = HipDriver(hip, resolved)
    return drivers
