"""Finds a clang that can build rocm.targets with the ROCm that was found."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from wheelkiln import process
from wheelkiln.cache import Files, cached
from wheelkiln.config import Settings, settings, texts
from wheelkiln.errors import ConfigError, Problem, listing
from wheelkiln.files import write_if_changed
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.buildenv import tool_variables
from wheelkiln.toolchain.hosts import compilers
from wheelkiln.toolchain.hosts.compilers import Compiler, dotted
from wheelkiln.toolchain.hosts.search import Host, Search, find_hosts
from wheelkiln.toolchain.rocm import rocmsearch
from wheelkiln.toolchain.rocm.rocmsearch import Rocm

_TRIAL_SOURCE = "#include <hip/hip_runtime.h>\n__global__ void trial(float* x) { *x = sinf(*x); }\n"
# A line with an error. Those that start with a space and a quote are commands that -### prints.
_ERROR_LINE = r"(?m)^(?! \").*\berror: .*"
# What clang says of a GPU target that it does not know, or has no device library for.
_REFUSED_TARGET = "target ID|library for"


class Hip(NamedTuple):
    """How a build compiles HIP sources: with which ROCm and clang, and for which GPUs."""

    rocm: Rocm
    compiler: Compiler
    bitcode: Path  # the directory of the device libraries
    targets: tuple[str, ...]  # such as gfx942

    @property
    def rocm_path_flags(self) -> tuple[str, ...]:
        """The flags that tell clang where this ROCm is, and which version of HIP it has.

        Left to itself, clang reads the shell's variables, and takes an unknown HIP for 3.5.
        """
        return (
            f"--rocm-path={self.rocm.root}",
            f"--hip-path={self.rocm.root}",
            f"--rocm-device-lib-path={self.bitcode}",
            f"--hip-version={dotted(self.rocm.headers)}.0",
        )

    @property
    def target_flags(self) -> tuple[str, ...]:
        """The flags that name the GPUs to compile for, one for each."""
        return tuple(f"--offload-arch={target}" for target in self.targets)

    def option_flags(self, resolved: Settings) -> tuple[str, ...]:
        """Return the flags that the targets need, and those of rocm.compress and rocm.copts."""
        flags = []
        if any("-generic" in target for target in self.targets):
            # A target for a whole family, such as gfx11-generic, needs this version.
            flags.append("-mcode-object-version=6")
        if resolved[settings.ROCM_COMPRESS]:
            flags.append("--offload-compress")
        flags += texts(resolved[settings.ROCM_COPTS])
        return tuple(flags)

    def __str__(self) -> str:
        return f"{self.rocm} with {self.compiler} for {', '.join(self.targets)}"


def choose(resolved: Settings, search: Search, named_host: Host | None) -> tuple[Host, Hip]:
    """Return the compilers for C and C++, and the first clang that can build rocm.targets.

    `named_host` holds the C and C++ compilers that the settings ask for. Without it, HIP's clang
    compiles everything. If no clang works, raise ConfigError with the problem of the likeliest.
    """
    targets = _checked_targets(resolved)
    rocm = rocmsearch.find(search.env, resolved)
    clangs: Iterable[Host]
    if named_host and named_host.main.family == "clang" and resolved[settings.CXX]:
        clangs = [named_host]
    else:
        clangs = _find_clangs(rocm, search)

    problems = []
    for clang in clangs:
        bitcode = _find_device_libraries(rocm, clang.main, resolved)
        hip = Hip(rocm=rocm, compiler=clang.main, bitcode=bitcode, targets=targets)
        problem = _find_problem(hip, resolved, search.env.root)
        if not problem:
            return named_host or clang, hip
        problems.append(problem)
    if problems:
        raise ConfigError.of([problems[0]])
    raise ConfigError(
        f"HIP needs clang, and there is none in {rocm.root} or on PATH.",
        "Install AMD's rocm-llvm, or clang and lld,",
        "or name yours with the setting cxx.",
        at=resolved.location(settings.ROCM_ROOT, settings.ROCM_ENABLE),
    )


def _checked_targets(resolved: Settings) -> tuple[str, ...]:
    """Return the GPUs in rocm.targets. Raise ConfigError if it has none, or in a cross build."""
    if not resolved.platform.is_host:
        message = f"HIP code cannot be cross-compiled for {resolved.platform.cpu}."
        hint = "Build on such a machine, or turn ROCm off: --set rocm.enable=off"
        raise ConfigError(message, hint, at=resolved.location(settings.CPU))
    targets = resolved[settings.ROCM_TARGETS]
    if not targets:
        raise ConfigError(
            "ROCm is on, but rocm.targets names no GPU to build for.",
            "Name them, such as MI300 and RX 7900: --set rocm.targets=gfx942,gfx1100",
            at=resolved.location(settings.ROCM_TARGETS, settings.ROCM_ENABLE),
        )
    return targets


def _find_clangs(rocm: Rocm, search: Search) -> Iterator[Host]:
    """Yield the clang that comes with a ROCm, and then those on PATH and in the toolchains."""
    own_clang = _find_own_clang(rocm, search)
    if own_clang:
        yield own_clang
    with_path_first = search._replace(order=[None, *search.toolchains])
    for host in find_hosts(with_path_first):
        if host.main.family == "clang":
            yield host


def _find_own_clang(rocm: Rocm, search: Search) -> Host | None:
    """Return the clang inside a ROCm's directory, or None if it has none."""
    # Under its long name, conda's clang is known to need its C++ library linked in.
    conda_clang = f"bin/{search.platform.conda_triple}-clang"
    for name in (conda_clang, "llvm/bin/clang", "lib/llvm/bin/clang", "bin/clang"):
        paths = {"c": rocm.root / name, "c++": rocm.root / f"{name}++"}
        if paths["c++"].exists():
            by_language = {}
            for language in sorted(search.languages):
                by_language[language] = compilers.probe([str(paths[language])], language)
            return Host(compilers=by_language)
    return None


def _find_device_libraries(rocm: Rocm, clang: Compiler, resolved: Settings) -> Path:
    """Return the directory of a ROCm's device libraries. Raise ConfigError if it has none."""
    patterns = (
        ".",
        "lib",
        f"lib/{Platform.of().triple}",
        # Debian has a copy for each clang. This clang's own comes before that of any other.
        f"lib/llvm-{clang.version[0]}/lib/clang/*",
        "lib/llvm/lib/clang/*/lib",
        "lib/llvm-*/lib/clang/*",
    )
    for pattern in patterns:
        math_libraries = sorted(rocm.root.glob(f"{pattern}/amdgcn/bitcode/ocml.bc"))
        if math_libraries:
            return math_libraries[0].parent
    raise ConfigError(
        f"{rocm.root} lacks the device libraries, amdgcn/bitcode.",
        "Install rocm-device-libs there, or name another directory with rocm.root.",
        at=resolved.location(settings.ROCM_ROOT, settings.ROCM_ENABLE),
    )


def _find_problem(hip: Hip, resolved: Settings, project_root: Path) -> Problem | None:
    """Return why this clang cannot compile HIP as the settings ask, or None if it can."""
    key = ("clang-hip-trial", hip, hip.option_flags(resolved))
    trial = cached(key, lambda: _try_clang(hip, resolved, project_root))
    error = trial["error"]
    if trial["refused_targets"]:
        return _refused_targets_problem(hip, resolved, trial["refused_targets"], error)
    if not error:
        return None

    for flag in resolved[settings.ROCM_COPTS]:
        if flag.text in error:
            return Problem(
                message=f"{hip.compiler} refuses {flag.text}:",
                location=flag.location,
                hints=(error, "Correct or remove it in rocm.copts."),
            )
    return Problem(
        message=f"{hip.compiler} does not work with {hip.rocm}:",
        location=resolved.location(settings.CXX, settings.ROCM_ROOT, settings.ROCM_ENABLE),
        hints=(error, "Name the clang of that ROCm with the setting cxx. It needs lld too."),
    )


def _refused_targets_problem(
    hip: Hip, resolved: Settings, refused_targets: list[str], error: str
) -> Problem:
    """Return the problem that clang refuses some of rocm.targets, quoting clang's `error`."""
    hints = [error, "Check the spelling and features, or name a newer ROCm with rocm.root."]
    remaining = [target for target in hip.targets if target not in refused_targets]
    if remaining:
        hints.append(f"Or build for the rest: --set rocm.targets={','.join(remaining)}")
    tools = f"{hip.compiler} with ROCm {dotted(hip.rocm.version)}"
    return Problem(
        message=f"{tools} cannot build for {listing(refused_targets)}.",
        location=resolved.location(settings.ROCM_TARGETS),
        hints=tuple(hints),
    )


def _try_clang(
    hip: Hip, resolved: Settings, project_root: Path
) -> tuple[dict[str, Any], Files | None]:
    """Ask clang about each GPU target, and if it takes them all, compile a small kernel.

    Return the refused targets with the first error, and the files that this outcome depends on.
    After a failure those are None, so that only a success is cached.
    """
    refusals = {}
    for target in hip.targets:
        # With -###, clang checks its flags and compiles nothing.
        dry_run = (f"--offload-arch={target}", "-###", os.devnull)
        error = _run_clang(hip, dry_run, resolved, project_root)
        if error and re.search(_REFUSED_TARGET, error):
            refusals[target] = error
    if refusals:
        refused_targets = list(refusals)
        first_clause, _, _ = refusals[refused_targets[0]].partition("; ")
        return {"refused_targets": refused_targets, "error": first_clause}, None

    with TemporaryDirectory() as directory:
        source = f"{directory}/trial.hip"
        write_if_changed(Path(source), _TRIAL_SOURCE)
        flags = (hip.target_flags[0], "-std=c++17", *hip.option_flags(resolved))
        error = _run_clang(hip, (*flags, source, "-o", f"{source}.o"), resolved, project_root)
    files = None if error else [hip.bitcode, hip.rocm.root / "include/hip"]
    return {"refused_targets": [], "error": error}, files


def _run_clang(
    hip: Hip, arguments: Sequence[str], resolved: Settings, project_root: Path
) -> str | None:
    """Run clang on HIP code as a build would, and return its first error, or None."""
    command = (*hip.compiler.command, "-x", "hip", *hip.rocm_path_flags, "-c", *arguments)
    result = process.run(command, cwd=project_root, env=tool_variables(resolved))
    error_line = re.search(_ERROR_LINE, result.stderr)
    if error_line:
        return error_line.group()
    if result.status:
        return result.output
    return None
