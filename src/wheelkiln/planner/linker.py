"""Asks the compiler that links about its linker and its C++ library."""

import os
import shutil
from typing import Any

from wheelkiln import process
from wheelkiln.cache import Files, cached
from wheelkiln.planner.drivers.host import Flags
from wheelkiln.toolchain.hosts.compilers import Compiler

_CHOOSES_LINKER = ("-fuse-ld=", "--ld-path=", "-B/", "-B.")


def is_gnu_ld(compiler: Compiler, linkopts: Flags) -> bool:
    """As opposed to gold, lld or mold, which lack some of its options."""
    choice = (flag for flag in linkopts if flag.startswith(_CHOOSES_LINKER))
    question = (*compiler.command, *choice, "-Wl,--version")

    def ask() -> tuple[Any, Files]:
        answer = process.run(question, env={"LC_ALL": "C"}).stdout
        return answer.startswith("GNU ld"), [compiler.path, *filter(None, [shutil.which("ld")])]

    return bool(cached(question, ask))


def cxx_library(compiler: Compiler, *, is_static: bool) -> Flags:
    """The flag that links it, or none on a machine that has only C."""
    names = ["libstdc++.a"] if is_static else ["libstdc++.so", "libstdc++.so.6"]

    def ask() -> tuple[Any, Files | None]:
        for name in names:
            path = process.run((*compiler.command, f"-print-file-name={name}")).stdout.strip()
            if os.path.isabs(path):
                return [f"-l:{name}"], [compiler.path, path]
        return [], None

    return tuple(cached((compiler.command, names), ask))
