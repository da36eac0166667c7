"""Asks the compiler that links about its linker, its C++ library and its instructions."""

import os
import re
import shutil

from wheelkiln import process
from wheelkiln.cache import Files, cached
from wheelkiln.planner.options import Flags
from wheelkiln.toolchain.hosts.compilers import Compiler

_CHOOSES_LINKER = ("-fuse-ld=", "--ld-path=", "-B/", "-B.")
# These are the macros of the instructions that each level of x86-64 adds, the highest level first.
_LEVEL_MACROS = {
    4: r"__AVX512F__",
    3: r"__(AVX|BMI|F16C|FMA|LZCNT|MOVBE)__",
    2: r"__(SSE3|POPCNT)__",
    1: r"__x86_64__",
}


def is_gnu_ld(compiler: Compiler, linkopts: Flags) -> bool:
    """Return whether these flags link with GNU ld. gold, lld and mold lack some of its options."""
    linker_choice = [flag for flag in linkopts if flag.startswith(_CHOOSES_LINKER)]
    command = (*compiler.command, *linker_choice, "-Wl,--version")

    def ask() -> tuple[bool, Files]:
        banner = process.run(command, env={"LC_ALL": "C"}).stdout
        watched = [compiler.path]
        ld = shutil.which("ld")
        if ld:
            watched.append(ld)
        return banner.startswith("GNU ld"), watched

    return bool(cached(command, ask))


def cxx_library(compiler: Compiler, *, is_static: bool) -> Flags:
    """Return the flag with which a C compiler links libstdc++, or none if the machine lacks it."""
    names = ["libstdc++.a"] if is_static else ["libstdc++.so", "libstdc++.so.6"]

    def ask() -> tuple[list[str], Files | None]:
        for name in names:
            path = process.run((*compiler.command, f"-print-file-name={name}")).stdout.strip()
            if os.path.isabs(path):  # For a file that it does not find, it repeats the name.
                return [f"-l:{name}"], [compiler.path, path]
        return [], None

    return tuple(cached((compiler.command, names), ask))


def x86_64_level(compiler: Compiler, cpu_flags: Flags) -> int:
    """Return the level of x86-64, from 1 to 4, that these flags need. On other CPUs it is 0."""
    macros = process.run((*compiler.command, *cpu_flags, "-dM", "-E", "-xc", os.devnull)).stdout
    for level, pattern in _LEVEL_MACROS.items():
        if re.search(pattern, macros):
            return level
    return 0
