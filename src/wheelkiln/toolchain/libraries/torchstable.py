"""torch's stable ABI: the C functions that a release and all later ones have."""

import re
from collections.abc import Iterator
from pathlib import Path

from wheelkiln.cache import cache_directory, digest, stamp
from wheelkiln.config import Settings, settings
from wheelkiln.errors import ConfigError
from wheelkiln.files import replacing
from wheelkiln.toolchain.hosts.compilers import dotted, parse_version
from wheelkiln.toolchain.libraries.model import Dependency, StableAbi

_FIRST = (2, 9)
_DECLARING = ("stable/c/*.h", "inductor/aoti_torch/c/*.h", "inductor/aoti_torch/generated/*.h")
_LINKED = ("libtorch_cpu.so", "libtorch_cuda.so")


def check_setting(resolved: Settings) -> None:
    if (oldest := resolved[settings.TORCH_STABLE]) and parse_version(oldest) < _FIRST:
        message = f"torch.stable is {oldest}, but torch has a stable ABI from {dotted(_FIRST)} on."
        hint = f"Write torch.stable: {dotted(_FIRST)}, or remove it."
        raise ConfigError(message, hint, at=resolved.location(settings.TORCH_STABLE))


def restricted(found: Dependency, home: Path, version: str, resolved: Settings) -> Dependency:
    oldest, at = resolved[settings.TORCH_STABLE], resolved.location(settings.TORCH_STABLE)
    major, minor = parse_version(oldest)
    if parse_version(version)[:2] < (major, minor):
        message = f"torch.stable is {oldest}, but the build is against the older torch {version}."
        raise ConfigError(message, f"Set torch.version to {oldest} or later.", at=at)
    whole = [Path(library) for library in found.libraries]
    linked = tuple(_stable_part(p, home, (major, minor)) for p in whole if p.name in _LINKED)
    defines = dict(found.defines)
    defines["TORCH_STABLE_ONLY"] = None
    defines["TORCH_TARGET_VERSION"] = f"0x{major:02x}{minor:02x}000000000000"
    if len(linked) > 1:  # The header of CUDA's functions declares them only with USE_CUDA.
        defines["USE_CUDA"] = None
    return found._replace(
        defines=defines,
        libraries=linked,
        requirements=(f"torch>={oldest}",),
        stable_abi=StableAbi(f"torch {oldest}", at, found.libraries, linked),
    )


def _stable_part(library: Path, home: Path, oldest: tuple[int, int]) -> str:
    """Linked against the whole library, a binary would take even parts of libstdc++ from it."""
    key = digest((str(library), stamp(library), oldest))[:12]
    if not (path := cache_directory() / "frameworks" / f"stable-{key}" / library.name).exists():
        from wheelkiln.binary.interface import interface_of

        headers = (h for pattern in _DECLARING for h in (home / "include/torch/csrc").glob(pattern))
        names = {name for header in headers for name in _declared(header.read_text(), oldest)}
        with library.open("rb") as file, replacing(path) as stream:
            stream.write(interface_of(file, names.__contains__))
    return str(path)


def _declared(header: str, oldest: tuple[int, int]) -> Iterator[str]:
    """Without the functions in `#if TORCH_FEATURE_VERSION >= TORCH_VERSION_2_11_0` and the like."""
    since: list[tuple[int, ...]] = []
    code = re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", header)
    for found in re.finditer(r"#\s*(if|endif)(.*)|\b((?:aoti_)?torch_\w+)\s*\(", code):
        if found[1] == "if":
            since.append(
                parse_version(found[2].partition(">= TORCH_VERSION_")[2].replace("_", "."))
            )
        elif found[1]:
            since.pop()
        elif max(since, default=())[:2] <= oldest:
            yield found[3]
