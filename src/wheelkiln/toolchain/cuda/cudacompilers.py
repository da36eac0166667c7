"""Judges whether a toolkit, with nvcc or with clang, can build a list of capabilities."""

import os
import re
import shutil
from collections.abc import Sequence
from typing import Any, NamedTuple

from wheelkiln import process
from wheelkiln.cache import Files, cached
from wheelkiln.errors import ConfigError, Location, Problem, listing
from wheelkiln.gpu.nvidia import capabilities
from wheelkiln.gpu.nvidia.capabilities import Code
from wheelkiln.toolchain.cuda.toolkits import Toolkit
from wheelkiln.toolchain.hosts.compilers import Compiler, dotted


class Cuda(NamedTuple):
    toolkit: Toolkit
    compiler: Compiler  # clang itself, or the host compiler under nvcc
    by_clang: bool
    codes: tuple[Code, ...]

    def __str__(self) -> str:
        by = self.compiler if self.by_clang else "nvcc"
        return f"{self.toolkit} with {by} for {', '.join(capabilities.spell(self.codes))}"


def codes_of(words: Sequence[str], toolkit: Toolkit, location: Location | None) -> tuple[Code, ...]:
    """With `native`, `all` and `all-major` resolved as nvcc resolves them."""
    plain = [int(name) for name in toolkit.architectures if name.isdigit()]
    majors = [number for number in plain if number % 10 == 0 or number == plain[0]]
    named = []
    for word in words:
        if word == "native":
            named += _attached_gpus(location)
        elif word in ("all", "all-major"):
            named += [
                *(f"sm_{n}" for n in (plain if word == "all" else majors)),
                f"ptx_{majors[-1]}",
            ]
        else:
            named.append(word)
    return capabilities.parse(named, location)


def _attached_gpus(location: Location | None) -> list[str]:
    question = ("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    answer = process.run(question).stdout if shutil.which(question[0]) else ""
    if not (found := re.findall(r"^\d+\.\d$", answer, re.MULTILINE)):
        message = "native means this machine's GPUs, and nvidia-smi shows none."
        hint = "Name the GPUs to build for: --set cuda.capabilities=sm_80,compute_90"
        raise ConfigError(message, hint, at=location)
    return found


def toolkit_objection(
    toolkit: Toolkit, codes: Sequence[Code], location: Location | None
) -> Problem | None:
    lacking = [code for code in codes if code.architecture not in toolkit.architectures]
    if not lacking:
        return None
    names = capabilities.spell(lacking)
    need = f"{listing(names)} need{'s' * (len(names) == 1)}"
    but = f"but {toolkit.root} is {dotted(toolkit.version)}"
    if toolkit.version >= (13,) and all(50 <= code.number <= 72 for code in lacking):
        message, way = f"{need} CUDA 12.9 or older, {but}.", _install(toolkit, "12.9")
    else:
        message = f"{need} another CUDA, {but} and does not know {_them(names)}."
        way = f"It knows:     {' '.join(f'sm_{name}' for name in toolkit.architectures)}"
    return Problem(message, location, (way, *_dropping(codes, lacking)))


def nvcc_objection(
    cuda: Cuda, location: Location | None, host_location: Location | None
) -> Problem | None:
    toolkit, host = cuda.toolkit, cuda.compiler
    for code in cuda.codes:
        if code.suffix == "f" and not code.is_ptx and (twin := Code(code.number)) in cuda.codes:
            message = f"nvcc cannot put {twin} and {code} into one file."
            return Problem(message, location, _dropping(cuda.codes, [twin]))
    if toolkit.cross_cpu and host.family == "clang":
        # It would take char for signed in device code, where aarch64 has it unsigned.
        message = f"nvcc does not see that {host} compiles for {toolkit.cross_cpu}."
        ways = ("Name a gcc, or compile CUDA with clang: --set cuda.compiler=clang",)
        return Problem(message, host_location, ways)
    if toolkit.accepts(host):
        return None
    return Problem(
        f"{host} is too new for {toolkit}, which takes up to"
        f" {host.family} {toolkit.newest_host[host.family]}.",
        host_location,
        (
            _install(toolkit),
            "or name an older compiler with the setting cxx,",
            "or take the risk: --set cuda.copts+=-allow-unsupported-compiler",
        ),
    )


def clang_objection(
    cuda: Cuda, location: Location | None, host_location: Location | None
) -> Problem | None:
    clang, codes = cuda.compiler, cuda.codes
    if alone := [c for c in codes if c.is_ptx and c._replace(is_ptx=False) not in codes]:
        way = f"Write compute_{alone[0].architecture}, or build with --set cuda.compiler=nvcc"
        return Problem(
            f"clang cannot make {listing(alone)} without its machine code.", location, (way,)
        )
    key = ("clang-cuda", clang.command, clang.fingerprint, cuda.toolkit.fingerprint, codes)
    refused, complaint = cached(key, lambda: _try_clang(cuda))
    if lacking := [code for code in codes if code.architecture in refused]:
        message = f"{clang} does not know {listing(capabilities.spell(lacking))}."
        ways = ("Build with nvcc: --set cuda.compiler=nvcc", *_dropping(codes, lacking))
        return Problem(message, location, ways)
    if complaint:
        pair = _install(cuda.toolkit)
        return Problem(
            f"{clang} does not work with {cuda.toolkit}:", host_location, (complaint, pair)
        )
    return None


def clang_toolkit_flags(toolkit: Toolkit) -> tuple[str, ...]:
    # Without -B, clang takes any ptxas on PATH.
    tools = os.path.dirname(toolkit.nvcc)
    return (f"--cuda-path={toolkit.target}", f"-B{tools}", "-Wno-unknown-cuda-version")


def _try_clang(cuda: Cuda) -> tuple[Any, Files]:
    command = (*cuda.compiler.command, "-x", "cuda", *clang_toolkit_flags(cuda.toolkit), os.devnull)
    targets = {code.architecture: f"--cuda-gpu-arch=sm_{code.architecture}" for code in cuda.codes}
    refused = [
        name
        for name, flag in targets.items()
        if "unsupported CUDA gpu" in process.run((*command, flag, "-c", "-###")).stderr
    ]
    trial = process.run((*command, *targets.values(), "--cuda-host-only", "-fsyntax-only"))
    errors = [line for line in trial.stderr.splitlines() if "error" in line] or [trial.output]
    return [refused, errors[0] if trial.status else ""], [cuda.toolkit.include]


def _install(toolkit: Toolkit, version: str = "") -> str:
    version = version or ("13.0" if toolkit.version >= (13,) else "12.9")
    return f"Install one:  wheelkiln toolchain install {toolkit.toolchain_for(version)}"


def _them(names: Sequence[str]) -> str:
    return "it" if len(names) == 1 else "them"


def _dropping(codes: Sequence[Code], dropped: Sequence[Code]) -> tuple[str, ...]:
    rest = capabilities.spell(code for code in codes if code not in dropped)
    them = _them(capabilities.spell(dropped))
    return (f"or drop {them}: --set cuda.capabilities={','.join(rest)}",) if rest else ()
