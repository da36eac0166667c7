"""Command lines for C and C++, which gcc and clang take alike."""

from collections.abc import Mapping
from pathlib import Path

from wheelkiln.config import Settings, Target, settings
from wheelkiln.planner.sources import Source
from wheelkiln.toolchain.hosts.compilers import Compiler

Flags = tuple[str, ...]

STANDARDS = {"c": settings.C_STANDARD, "c++": settings.CXX_STANDARD}
MODE_FLAGS = {
    "opt": ("-O2", "-DNDEBUG", "-ffunction-sections", "-fdata-sections"),
    "dbg": ("-O0", "-g"),
    "fastbuild": (),
}


class HostDriver:
    def __init__(self, compiler: Compiler, language: str, resolved: Settings) -> None:
        name = standard(resolved, language)
        self._start = (*compiler.command, *([f"-std={name}"] if name else []))

    def command(self, target: Target, source: Source, flags: Flags) -> Flags:
        return self._start + flags

    def path_fault(self, root: Path, source: Source) -> str:
        return ""

    def launcher_fault(self, program: str) -> str:
        return ""


def standard(resolved: Settings, language: str) -> str:
    name = resolved[STANDARDS[language]].lower()
    return f"{language}{name}" if name[:1].isdigit() else name


def macro_flags(defines: Mapping[str, str | None]) -> Flags:
    return tuple(
        f"-D{name}" if text is None else f"-D{name}={text}" for name, text in defines.items()
    )
