"""Finds a clang that can build rocm.targets with the ROCm that was found."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from wheelkiln import process
from wheelkiln.cache import Files, cached
from wheelkiln.config import Settings, settings, texts
from wheelkiln.errors import ConfigError, Problem, listing
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.buildenv import tool_variables
from wheelkiln.toolchain.hosts import compilers
from wheelkiln.toolchain.hosts import search as hosts
from wheelkiln.toolchain.hosts.compilers import Compiler, dotted
from wheelkiln.toolchain.hosts.search import Host, Search
from wheelkiln.toolchain.rocm import rocmsearch
from wheelkiln.toolchain.rocm.rocmsearch import Rocm

_TRIAL = "#include <hip/hip_runtime.h>\n__global__ void trial(float* x) { *x = sinf(*x); }\n"


class Hip(NamedTuple):
    rocm: Rocm
    compiler: Compiler
    bitcode: Path  # the directory of the device libraries
    targets: tuple[str, ...]

    @property
    def place_flags(self) -> tuple[str, ...]:
        """Left to itself, clang reads the shell, and takes an unknown HIP for 3.5."""
        return (
            *(f"--{name}-path={self.rocm.root}" for name in ("rocm", "hip")),
            f"--rocm-device-lib-path={self.bitcode}",
            f"--hip-version={dotted(self.rocm.headers)}.0",
        )

    @property
    def target_flags(self) -> tuple[str, ...]:
        return tuple(f"--offload-arch={target}" for target in self.targets)

    def option_flags(self, resolved: Settings) -> tuple[str, ...]:
        has_family = any("-generic" in target for target in self.targets)
        return (
            *(["-mcode-object-version=6"] if has_family else []),
            *(["--offload-compress"] if resolved[settings.ROCM_COMPRESS] else []),
            *texts(resolved[settings.ROCM_COPTS]),
        )

    def __str__(self) -> str:
        return f"{self.rocm} with {self.compiler} for {', '.join(self.targets)}"


def choose(resolved: Settings, search: Search, named: Host | None) -> tuple[Host, Hip]:
    """Unless other compilers are `named`, HIP's clang compiles everything."""
    targets = _targets(resolved)
    rocm, objections = rocmsearch.find(search.env, resolved), []
    is_clang = named and named.main.family == "clang" and resolved[settings.CXX]
    for clang in [named] if named and is_clang else _clangs(rocm, search):
        hip = Hip(rocm, clang.main, _bitcode(rocm, clang.main, resolved), targets)
        if not (objection := _objection(hip, resolved, search.env.root)):
            return named or clang, hip
        objections.append(objection)
    hints = ("Install AMD's rocm-llvm, or clang and lld,", "or name yours with the setting cxx.")
    message = f"HIP needs clang, and there is none in {rocm.root} or on PATH."
    location = resolved.location(settings.ROCM_ROOT, settings.ROCM_ENABLE)
    raise ConfigError.of(objections[:1] or [Problem(message, location, hints)])


def _targets(resolved: Settings) -> tuple[str, ...]:
    if not resolved.platform.is_host:
        message = f"HIP code cannot be cross-compiled for {resolved.platform.cpu}."
        hint = "Build on such a machine, or turn ROCm off: --set rocm.enable=off"
        raise ConfigError(message, hint, at=resolved.location(settings.CPU))
    if not (targets := resolved[settings.ROCM_TARGETS]):
        raise ConfigError(
            "ROCm is on, but rocm.targets names no GPU to build for.",
            "Name them, such as MI300 and RX 7900: --set rocm.targets=gfx942,gfx1100",
            at=resolved.location(settings.ROCM_TARGETS, settings.ROCM_ENABLE),
        )
    return targets


def _clangs(rocm: Rocm, search: Search) -> Iterator[Host]:
    # Under its long name, conda's clang is known to need its C++ library linked in.
    names = (f"bin/{search.platform.conda_triple}-clang", "llvm/bin/clang", "lib/llvm/bin/clang")
    for name in (*names, "bin/clang"):
        if (rocm.root / f"{name}++").exists():
            paths = {"c": f"{rocm.root / name}", "c++": f"{rocm.root / name}++"}
            yield Host({key: compilers.probe([paths[key]], key) for key in search.languages})
            break
    anywhere = search._replace(origins=[None, *filter(None, search.origins)])
    yield from (host for host in hosts.found(anywhere) if host.main.family == "clang")


def _bitcode(rocm: Rocm, clang: Compiler, resolved: Settings) -> Path:
    """Debian has a copy for each clang."""
    own = (f"lib/llvm-{clang.version[0]}/lib/clang/*", "lib/llvm/lib/clang/*/lib")
    for place in (".", "lib", f"lib/{Platform.of().triple}", *own, "lib/llvm-*/lib/clang/*"):
        if found := sorted(rocm.root.glob(f"{place}/amdgcn/bitcode/ocml.bc")):
            return found[0].parent
    raise ConfigError(
        f"{rocm.root} lacks the device libraries, amdgcn/bitcode.",
        "Install rocm-device-libs there, or name another directory with rocm.root.",
        at=resolved.location(settings.ROCM_ROOT, settings.ROCM_ENABLE),
    )


def _objection(hip: Hip, resolved: Settings, root: Path) -> Problem | None:
    key = ("clang-hip", hip, hip.option_flags(resolved))
    refused, complaint = cached(key, lambda: _try(hip, resolved, root))
    if refused:
        rest = ",".join(target for target in hip.targets if target not in refused)
        return Problem(
            f"{hip.compiler} with ROCm {dotted(hip.rocm.version)} cannot build"
            f" for {listing(refused)}.",
            resolved.location(settings.ROCM_TARGETS),
            (
                complaint,
                "Check the spelling and features, or name a newer ROCm with rocm.root.",
                *([f"Or build for the rest: --set rocm.targets={rest}"] if rest else []),
            ),
        )
    if complaint and (own := [f for f in resolved[settings.ROCM_COPTS] if f.text in complaint]):
        hints = (complaint, "Correct or remove it in rocm.copts.")
        return Problem(f"{hip.compiler} refuses {own[0].text}:", own[0].location, hints)
    if complaint:
        return Problem(
            f"{hip.compiler} does not work with {hip.rocm}:",
            resolved.location(settings.CXX, settings.ROCM_ROOT, settings.ROCM_ENABLE),
            (complaint, "Name the clang of that ROCm with the setting cxx. It needs lld too."),
        )
    return None


def _try(hip: Hip, resolved: Settings, root: Path) -> tuple[Any, Files | None]:
    """The targets that are refused, and the first error. Only a success is remembered."""

    def error_of(*flags: str) -> str:
        command = (*hip.compiler.command, "-x", "hip", *hip.place_flags, "-c", *flags)
        answer = process.run(command, cwd=root, env=tool_variables(resolved))
        errors = re.findall(r"(?m)^(?! \").*\berror: .*", answer.stderr)
        return next(iter(errors), answer.output if answer.status else "")

    errors = {t: error_of(f"--offload-arch={t}", "-###", os.devnull) for t in hip.targets}
    if refused := [t for t, error in errors.items() if re.search("target ID|library for", error)]:
        return [refused, errors[refused[0]].partition("; ")[0]], None
    with TemporaryDirectory() as directory:
        Path(source := f"{directory}/trial.hip").write_text(_TRIAL)
        flags = (hip.target_flags[0], "-std=c++17", *hip.option_flags(resolved))
        complaint = error_of(*flags, source, "-o", f"{source}.o")
    return [[], complaint], None if complaint else [hip.bitcode, hip.rocm.root / "include/hip"]
