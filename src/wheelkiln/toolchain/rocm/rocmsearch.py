"""Finds a ROCm: AMD's own directory, a distribution's /usr, or a conda prefix."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wheelkiln.config import Settings, settings
from wheelkiln.errors import ConfigError, Problem
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.hosts.compilers import Version, dotted, parse_version

_HEADER = "include/hip/hip_version.h"
_INSTALL = "Install AMD's rocm-hip-runtime-dev, or on Debian: apt-get install hipcc"


class Rocm(NamedTuple):
    root: Path
    runtime: Path
    headers: Version

    @property
    def version(self) -> Version:
        """The runtime's, since that is what the wheel's users need."""
        stated = re.search(r"\.so\.(\d+\.\d+)", self.runtime.resolve().name)
        return parse_version(stated[1]) if stated else self.headers

    def __str__(self) -> str:
        other = f", with HIP {dotted(self.headers)}'s headers" * (self.headers != self.version)
        return f"ROCm {dotted(self.version)} ({self.root}{other})"


def is_wanted(env: BuildEnv, resolved: Settings, *, has_cuda: bool) -> bool:
    """For rocm.enable on or auto. auto gives way to a cuda.enable that is on."""
    if resolved[settings.ROCM_ENABLE] == "auto":
        if resolved[settings.CUDA_ENABLE] == "on" or not is_available(env, resolved):
            return False
    if has_cuda:
        raise ConfigError(
            f"ROCm is on, and so is CUDA ({resolved.location(settings.CUDA_ENABLE)}),"
            " but one wheel is for one of them.",
            "Give each a variant of its own, or turn one off: --set cuda.enable=off",
            at=resolved.location(settings.ROCM_ENABLE),
        )
    return True


def find(env: BuildEnv, resolved: Settings) -> Rocm:
    wanted = parse_version(resolved[settings.ROCM_VERSION])
    location = resolved.location(settings.ROCM_ROOT, settings.ROCM_ENABLE)
    objections: list[Problem] = []
    for root in roots(env, resolved[settings.ROCM_ROOT]):
        headers, runtime = _version_in(root / _HEADER), runtime_in(root)
        if headers and runtime:
            if (found := Rocm(root, runtime, headers)).version[: len(wanted)] == wanted:
                return found
            message = f"rocm.version is {dotted(wanted)}, but the one found is {found}."
            hint = "Name the directory of that version with rocm.root, or change rocm.version."
            objections.append(Problem(message, resolved.location(settings.ROCM_VERSION), (hint,)))
        elif headers or runtime or resolved[settings.ROCM_ROOT]:
            lack = "HIP's runtime, libamdhip64.so" if headers else f"HIP's headers, {_HEADER}"
            hints = (_INSTALL, "or name another directory with rocm.root.")
            objections.append(Problem(f"{root} lacks {lack}.", location, hints))
    hints = (_INSTALL, "or name its directory with rocm.root or ROCM_PATH.")
    raise ConfigError.of(objections[:1] or [Problem("no ROCm was found.", location, hints)])


def roots(env: BuildEnv, named: str) -> Iterator[Path]:
    if named:
        yield Path(os.path.normpath(env.directory(named)))
        return
    if hipcc := env.which("hipcc"):
        yield Path(hipcc).resolve().parents[1]
    yield Path("/opt/rocm")
    yield from sorted(Path("/opt").glob("rocm-*"), key=lambda p: parse_version(p.name))[::-1]
    yield Path("/usr")


def runtime_in(root: Path) -> Path | None:
    directories = (root / name for name in ("lib", "lib64", f"lib/{Platform.of().triple}"))
    files = (
        path for directory in directories for path in sorted(directory.glob("libamdhip64.so*"))
    )
    return next(filter(Path.exists, files), None)


def _version_in(header: Path) -> Version:
    text = header.read_text(encoding="latin-1") if header.is_file() else ""
    return tuple(map(int, re.findall(r"#define HIP_VERSION_M(?:AJ|IN)OR +(\d+)", text)))


def is_available(env: BuildEnv, resolved: Settings) -> bool:
    """Return whether `rocm.enable: auto` finds a ROCm to build with."""
    if not resolved.platform.is_host:
        return False
    if resolved[settings.ROCM_ROOT]:
        # A directory that was named and is of no use is a mistake, which `find` reports.
        return True
    try:
        find(env, resolved)
    except ConfigError:
        return False
    return True
