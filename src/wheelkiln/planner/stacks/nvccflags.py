"""Spells the flags of nvcc."""

import os
import re
import shlex
from collections.abc import Sequence

from wheelkiln.gpu.nvidia.capabilities import Code
from wheelkiln.planner.gnu import compiler as gnu
from wheelkiln.planner.options import CompileOptions, Flags
from wheelkiln.toolchain.cuda.toolkits import Toolkit
from wheelkiln.toolchain.hosts.compilers import Compiler

NO_DEPRECATION_WARNING = "-Wno-deprecated-gpu-targets"

# This is text that nvcc neither splits nor hands to its shell with a meaning.
_PLAIN = re.compile(r"[\w@%+=:./-]+", re.ASCII)
_MACRO_OR_DIRECTORY = re.compile("-[DI].|-isystem")
_LIBRARY_OR_ITS_DIRECTORY = re.compile(r"-[lL].*|[^-].*\.(a|o|so)")


def command_start(toolkit: Toolkit, host: Compiler) -> Flags:
    """Return nvcc with its host compiler, and the flags that are part of that one's command."""
    words = [toolkit.nvcc, f"-ccbin={host.path}"]
    targets = f"{toolkit.root}/targets"
    if toolkit.cross_cpu and os.path.isdir(targets):
        # Otherwise nvcc would look for its headers in a directory named after the architecture.
        words.append(f"--target-directory={os.path.relpath(toolkit.target, targets)}")
    words.append(NO_DEPRECATION_WARNING)
    words += [_for_host_compiler(word) for word in host.command[1:] if word.startswith("-")]
    return tuple(words)


def gencode_flags(codes: Sequence[Code]) -> Flags:
    """Return one -gencode flag for each architecture, for its machine code, its PTX or both."""
    by_architecture: dict[str, list[str]] = {}
    for code in codes:
        kind = "compute" if code.is_ptx else "sm"
        by_architecture.setdefault(code.architecture, []).append(f"{kind}_{code.architecture}")
    flags = []
    for architecture, names in by_architecture.items():
        wanted = names[0] if len(names) == 1 else f"[{','.join(names)}]"
        flags.append(f"-gencode=arch=compute_{architecture},code={wanted}")
    return tuple(flags)


def compression_flags(mode: str) -> Flags:
    """Return the flags for a value of cuda.compress."""
    if mode == "default":
        return ()
    if mode == "none":
        return ("--no-compress",)
    return (f"--compress-mode={mode}",)


def host_flags(options: CompileOptions) -> Flags:
    """Return the options as nvcc takes them, most of them wrapped for the host compiler.

    Macros and directories stay readable as nvcc's own flags if none of them needs quoting. It is
    all or none, since their order matters.
    """
    groups = gnu.grouped_flags(options)
    readable = {flag for flag in groups if _MACRO_OR_DIRECTORY.match(flag[0])}
    if not all(_PLAIN.fullmatch(word) for flag in readable for word in flag):
        readable = set()
    words: list[str] = []
    for flag in groups:
        # Given to the host compiler, a header would be included a second time.
        if flag[0] == "-include" or flag in readable:
            words += flag
        else:
            words += map(_for_host_compiler, flag)
    return tuple(words)


def link_flags(flags: Sequence[str]) -> Flags:
    """Return the flags of a link by gcc or clang, for a link that nvcc hands to that compiler.

    Libraries stay nvcc's own arguments, since it puts the wrapped flags before the objects.
    """
    words = []
    previous = ""
    for flag in flags:
        is_library = previous in ("-l", "-L") or _LIBRARY_OR_ITS_DIRECTORY.fullmatch(flag)
        words.append(flag if is_library else _for_host_compiler(flag))
        previous = flag
    return tuple(words)


def seed_flags(toolkit: Toolkit, source_name: str) -> Flags:
    """Return the flags that make nvcc derive symbol names from this name, and not from a path."""
    if not _PLAIN.fullmatch(source_name):
        source_name = os.fsencode(source_name).hex()
    return tuple(flag.format(source_name) for flag in toolkit.seed_flags)


def _for_host_compiler(flag: str) -> str:
    """Wrap a flag in -Xcompiler, whose value nvcc splits at commas and pastes into a shell."""
    return "-Xcompiler=" + re.sub(r'([\\,"])', r"\\\1", shlex.quote(flag))
