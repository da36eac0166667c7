"""Finds the programs behind a compiler's command, and where they look for files by themselves."""

import glob
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wheelkiln import process
from wheelkiln.cache import Files, cached
from wheelkiln.planner.plan import Plan
from wheelkiln.runner.staleness import commandlines
from wheelkiln.runner.staleness.identity import (
    ask_compiler,
    compiler_for,
    declared_variables,
    find_program,
    identify_compiler,
)
from wheelkiln.toolchain.cuda.toolkits import Toolkit
from wheelkiln.toolchain.hosts import compilers
from wheelkiln.toolchain.hosts.compilers import Compiler

_BESIDE_NVCC = ("nvcc", "nvcc.profile", "cudafe++", "ptxas", "fatbinary", "nvlink")
_BESIDE_HIP_CLANG = ("lld", "clang-offload-bundler")


class Tools(NamedTuple):
    """What a compiler uses although its command does not name it."""

    programs: Sequence[str] = ()  # and what they always load: shared libraries, GPU bitcode
    directories: Sequence[str] = ()  # that it searches for headers or libraries
    linker_writes_depfile: bool = False


def find_tools(plan: Plan, kind: str, flags: tuple[str, ...]) -> Tools:
    """Return the programs and directories that a kind of step uses without naming them.

    `kind` is a language or link, and any other has no tools. `flags` are those of the step that
    choose tools, such as -fuse-ld=lld.
    """
    compiler = compiler_for(plan, kind)
    if not compiler:
        return Tools()
    tools = _find_compiler_tools(plan, compiler, kind, flags)
    libraries = _find_shared_libraries(plan, tools.programs)
    return tools._replace(programs=[*tools.programs, *libraries])


def find_python_tools(plan: Plan, python: str) -> Tools:
    """Return the directories that a Python imports from, and the RECORD of each package there.

    To upgrade or remove a package, such as Cython, changes its RECORD.
    """
    command = (python, "-c", "import json, sys; print(json.dumps(sys.path[1:]))")
    directories = json.loads(process.check(command, cwd=plan.root, env=plan.env).splitlines()[-1])
    records = []
    for directory in directories:
        records += glob.glob(f"{glob.escape(directory)}/*.dist-info/RECORD")
    return Tools(records, directories)


def _find_compiler_tools(
    plan: Plan, compiler: Compiler, kind: str, flags: tuple[str, ...]
) -> Tools:
    """Return the programs and directories of a kind of step, for the host and for GPUs."""
    assert plan.toolchain
    if kind == "hip" and plan.toolchain.hip:
        host = _find_host_tools(plan, compiler, "c++", flags)
        device_files = _find_hip_files(compiler, plan.toolchain.hip.bitcode)
        return host._replace(programs=[*host.programs, *device_files])
    if kind == "cuda" and plan.toolchain.cuda:
        host = _find_host_tools(plan, compiler, "c++", flags)
        device = _find_cuda_tools(plan.toolchain.cuda.toolkit)
        return Tools([*host.programs, *device.programs], [*host.directories, *device.directories])
    return _find_host_tools(plan, compiler, kind, flags)


def _find_shared_libraries(plan: Plan, programs: Sequence[str]) -> list[str]:
    """Return the shared libraries that programs load, such as the one that is most of clang."""

    def ask_ldd() -> tuple[list[str], Files]:
        # It fails for the scripts and data files among them, and still answers for the others.
        answer = process.run(("ldd", *programs), cwd=plan.root, env=plan.env).stdout
        libraries = sorted(set(re.findall(r"(?m) => (.+) \(0x\w+\)$", answer)))
        return libraries, [plan.root / path for path in (*programs, *libraries)]

    key = ("shared libraries", programs, plan.env.get("LD_LIBRARY_PATH"))
    return list(cached(key, ask_ldd))


def _find_host_tools(plan: Plan, compiler: Compiler, kind: str, flags: tuple[str, ...]) -> Tools:
    """Ask gcc or clang for its tools, where `kind` is c, c++ or link.

    The answer is kept in the user's cache until one of the programs changes. It is not kept for
    a wrapper, or under `flags` that choose tools.
    """
    command = (*compiler.command, *flags)

    def ask_for_tools() -> tuple[Tools, Files | None]:
        if kind == "link":
            tools = _ask_for_link_tools(plan, command)
        else:
            tools = _ask_for_compile_tools(plan, command, kind)
        if compiler.is_wrapped or flags:
            return tools, None
        return tools, tools.programs

    key = ("tools", command, kind, declared_variables(plan.env), identify_compiler(plan, compiler))
    return Tools(*cached(key, ask_for_tools))


def _find_cuda_tools(toolkit: Toolkit) -> Tools:
    """Return the programs and bitcode that nvcc uses, and the header directories that it adds."""
    bin_directory = os.path.dirname(toolkit.nvcc)
    candidates = [f"{bin_directory}/{name}" for name in _BESIDE_NVCC]
    candidates += glob.glob(f"{glob.escape(toolkit.root)}/nvvm/libdevice/*.bc")
    candidates.append(f"{toolkit.root}/nvvm/bin/cicc")
    return Tools(
        programs=[path for path in candidates if os.path.exists(path)],
        directories=[toolkit.include, f"{toolkit.include}/cccl"],
    )


def _find_hip_files(clang: Compiler, bitcode_directory: Path) -> list[str]:
    """Return the programs and bitcode that clang uses for AMD GPUs, beyond those for the host."""
    bin_directory = Path(clang.path).resolve().parent
    candidates = [bin_directory / name for name in _BESIDE_HIP_CLANG]
    candidates += sorted(bitcode_directory.glob("*.bc"))
    return [str(path) for path in candidates if path.exists()]


def _ask_for_compile_tools(plan: Plan, command: Sequence[str], language: str) -> Tools:
    """Run a compiler to learn its driver, compiler proper, assembler and header directories."""
    answer = ask_compiler(plan, command, commandlines.print_header_directories(language)).stderr
    search_list = answer.partition("search starts here:\n")[2].partition("End of search list")[0]
    directories = re.findall(r"(?m)^ (.+)", search_list)
    # A header could appear in one of these later.
    directories += re.findall(r'(?m)^ignoring nonexistent directory "(.+)"', answer)
    assembler = _ask_for_program(plan, command, "as")
    programs = [*command, *compilers.programs_in_verbose_output(answer), assembler]
    return Tools(_find_existing_programs(plan, programs), directories)


def _ask_for_link_tools(plan: Plan, command: Sequence[str]) -> Tools:
    """Run a compiler to learn the programs that link for it, and its library directories."""
    compile_tools = _ask_for_compile_tools(plan, command, "c")
    linker_names = commandlines.name_linker_programs(command)
    linkers = [_ask_for_program(plan, command, name) for name in linker_names]
    linker_help = ask_compiler(plan, command, commandlines.PRINT_LINKER_HELP).stdout
    return Tools(
        programs=[*compile_tools.programs, *_find_existing_programs(plan, linkers)],
        directories=_ask_for_library_directories(plan, command),
        linker_writes_depfile=commandlines.LINKER_DEPFILE_OPTION in linker_help,
    )


def _ask_for_library_directories(plan: Plan, command: Sequence[str]) -> list[str]:
    """Return the real paths of the directories in which a compiler or its linker seeks -lNAME."""
    compiler_answer = ask_compiler(plan, command, commandlines.PRINT_LIBRARY_DIRECTORIES).stdout
    linker_script = ask_compiler(plan, command, commandlines.PRINT_LINKER_SCRIPT).stdout
    search_paths = re.findall(r"(?m)^libraries: =(.*)", compiler_answer)
    search_paths += re.findall(r'SEARCH_DIR\("=?(.+?)"', linker_script)
    directories = set()
    for search_path in search_paths:
        for directory in search_path.split(":"):
            directories.add(os.path.realpath(plan.root / directory))
    return sorted(directories)


def _ask_for_program(plan: Plan, command: Sequence[str], name: str) -> str:
    """Return the path, or the bare name, by which a compiler starts a program such as ld."""
    return ask_compiler(plan, command, commandlines.print_program_path(name)).stdout.strip()


def _find_existing_programs(plan: Plan, words: Sequence[str]) -> list[str]:
    """Return the path of each word that names an existing program. Flags are passed over."""
    paths = []
    for word in words:
        if not word or word.startswith("-"):
            continue
        path = find_program(plan, word)
        if path and (plan.root / path).is_file():
            paths.append(path)
    return paths
