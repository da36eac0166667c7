"""The programs behind a compiler's command, and where they look for files by themselves."""

import glob
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wheelkiln import process
from wheelkiln.cache import Files, cached
from wheelkiln.planner.plan import Plan
from wheelkiln.toolchain.cuda.toolkits import Toolkit
from wheelkiln.toolchain.hosts import compilers
from wheelkiln.toolchain.hosts.compilers import Compiler

_CHOOSES_TOOLS = re.compile(
    r"-B.|--sysroot=|--gcc-|--target=|--ld-path=|-fuse-ld=|-stdlib=|-nostd|-specs=|-flto"
)
_CUDA_PROGRAMS = ("nvcc", "nvcc.profile", "cudafe++", "ptxas", "fatbinary", "nvlink")


class Tools(NamedTuple):
    programs: Sequence[str] = ()
    directories: Sequence[str] = ()
    lists_reads: bool = False  # The linker has --dependency-file, as GNU ld does from 2.35 on.


def which(plan: Plan, program: str) -> str:
    """As the step's shell finds it, or nothing."""
    path = plan.env.get("PATH") or os.environ.get("PATH")
    return program if "/" in program else shutil.which(program, path=path) or ""


def identity(plan: Plan, compiler: Compiler) -> list[str]:
    """What decides which programs run. Their contents are among what each step read."""
    on_path = [which(plan, name) for name in ("as", "ld")]
    if not compiler.is_wrapped:
        return on_path
    # A wrapper can choose its compiler and flags by anything, so only asking it will tell.
    question = ("-###", "-save-temps", "-x", "c", os.devnull)
    return [*on_path, _ask(plan, (*compiler.command, *question)).stderr]


def choosing_flags(arguments: Sequence[str]) -> tuple[str, ...]:
    return tuple(filter(_CHOOSES_TOOLS.match, arguments))


def of_compiler(plan: Plan, compiler: Compiler, kind: str, flags: tuple[str, ...]) -> Tools:
    """`kind` is c, c++ or link."""
    command = (*compiler.command, *flags)

    def survey() -> tuple[Any, Files | None]:
        tools = _linking(plan, command) if kind == "link" else _compiling(plan, command, kind)
        return tools, None if compiler.is_wrapped or flags else tools.programs

    declared = sorted(item for item in plan.env.items() if item[1] is not None)
    return Tools(*cached(("tools", command, kind, declared, identity(plan, compiler)), survey))


def of_toolkit(toolkit: Toolkit) -> Tools:
    programs = [f"{os.path.dirname(toolkit.nvcc)}/{name}" for name in _CUDA_PROGRAMS]
    programs += glob.glob(f"{glob.escape(toolkit.root)}/nvvm/libdevice/*.bc")
    programs.append(f"{toolkit.root}/nvvm/bin/cicc")
    directories = (toolkit.include, f"{toolkit.include}/cccl")
    return Tools(list(filter(os.path.exists, programs)), directories)


def of_hip(plan: Plan, clang: Compiler, bitcode: Path, flags: tuple[str, ...]) -> Tools:
    host, beside = of_compiler(plan, clang, "c++", flags), Path(clang.path).resolve().parent
    helpers = (beside / name for name in ("lld", "clang-offload-bundler"))
    files = filter(Path.exists, (*helpers, *sorted(bitcode.glob("*.bc"))))
    return host._replace(programs=[*host.programs, *map(str, files)])


def _compiling(plan: Plan, command: tuple[str, ...], language: str) -> Tools:
    said = _ask(plan, (*command, "-x", language, "-E", "-v", os.devnull)).stderr
    listed = said.partition("search starts here:\n")[2].partition("End of search list")[0]
    directories = re.findall(r"(?m)^ (.+)", listed)
    directories += re.findall(r'(?m)^ignoring nonexistent directory "(.+)"', said)
    programs = (*command, *compilers.programs_behind(said), _companion(plan, command, "as"))
    return Tools(_existing(plan, programs), directories)


def _linking(plan: Plan, command: tuple[str, ...]) -> Tools:
    flavours = [flag.partition("=")[2] for flag in command if flag.startswith("-fuse-ld=")]
    names = ["collect2", "ld", *(f"ld.{flavour}" for flavour in flavours)]
    names += ["lto1"] * any(flag.startswith("-flto") for flag in command)
    programs = _compiling(plan, command, "c").programs
    directories = re.findall(
        r"(?m)^libraries: =(.*)", _ask(plan, (*command, "-print-search-dirs")).stdout
    )
    manual = _ask(plan, (*command, "-Wl,--help")).stdout
    directories += re.findall(
        r'SEARCH_DIR\("=?(.+?)"', _ask(plan, (*command, "-Wl,--verbose")).stdout
    )
    return Tools(
        [*programs, *_existing(plan, [_companion(plan, command, name) for name in names])],
        sorted(
            {os.path.realpath(plan.root / f) for listed in directories for f in listed.split(":")}
        ),
        "--dependency-file" in manual,
    )


def _companion(plan: Plan, command: tuple[str, ...], name: str) -> str:
    return _ask(plan, (*command, f"-print-prog-name={name}")).stdout.strip()


def _existing(plan: Plan, words: Sequence[str]) -> list[str]:
    paths = (which(plan, word) for word in words if word and not word.startswith("-"))
    return [path for path in paths if path and (plan.root / path).is_file()]


def _ask(plan: Plan, command: tuple[str, ...]) -> process.Finished:
    return process.run(command, cwd=plan.root, env={**plan.env, "LC_ALL": "C"})
