"""Keeps a build to torch's stable ABI: the C functions that a release and all later ones have."""

import re
from collections.abc import Callable
from pathlib import Path

from wheelkiln.config import Settings, settings
from wheelkiln.errors import ConfigError
from wheelkiln.toolchain.hosts.compilers import Version, dotted, parse_version
from wheelkiln.toolchain.libraries.frameworks import cached_stub
from wheelkiln.toolchain.libraries.model import Dependency, StableAbi

FIRST_STABLE_RELEASE = (2, 9)
# The headers, below include/torch/csrc, that declare the stable functions.
_STABLE_HEADERS = ("stable/c/*.h", "inductor/aoti_torch/c/*.h", "inductor/aoti_torch/generated/*.h")
# The libraries that define them.
_CPU_LIBRARY = "libtorch_cpu.so"
_CUDA_LIBRARY = "libtorch_cuda.so"

_C_COMMENT = r"(?s)//[^\n]*|/\*.*?\*/"
# A line with #if, #ifdef, #ifndef or #endif, or else the name of a stable function.
_DIRECTIVE_OR_FUNCTION = (
    r"#\s*(?P<directive>if|endif)(?P<condition>.*)|\b(?P<function>(?:aoti_)?torch_\w+)\s*\("
)


def check_setting(resolved: Settings) -> None:
    """Raise ConfigError if torch.stable names a release from before torch had a stable ABI."""
    oldest = resolved[settings.TORCH_STABLE]
    if oldest and parse_version(oldest) < FIRST_STABLE_RELEASE:
        first = dotted(FIRST_STABLE_RELEASE)
        message = f"torch.stable is {oldest}, but torch has a stable ABI from {first} on."
        hint = f"Write torch.stable: {first}, or remove it."
        raise ConfigError(message, hint, at=resolved.location(settings.TORCH_STABLE))


def restricted(torch: Dependency, home: Path, version: str, resolved: Settings) -> Dependency:
    """Return the dependency on torch, cut down to the stable ABI of the release in torch.stable.

    `home` is the directory of the torch package that is built against, and `version` its version.
    """
    oldest = resolved[settings.TORCH_STABLE]
    location = resolved.location(settings.TORCH_STABLE)
    major, minor = parse_version(oldest)
    if parse_version(version)[:2] < (major, minor):
        message = f"torch.stable is {oldest}, but the build is against the older torch {version}."
        raise ConfigError(message, f"Set torch.version to {oldest} or later.", at=location)

    stubs = []
    for library in map(Path, torch.libraries):
        if library.name in (_CPU_LIBRARY, _CUDA_LIBRARY):
            stubs.append(_stable_stub(library, home, (major, minor)))

    defines = {**torch.defines, **macros_for(oldest)}
    if any(stub.name == _CUDA_LIBRARY for stub in stubs):
        # The header of CUDA's functions declares them only with this macro.
        defines["USE_CUDA"] = None

    linked = tuple(map(str, stubs))
    assert torch.framework_abi and torch.release
    return torch._replace(
        defines=defines,
        libraries=linked,
        libraries_without_cuda=(),
        framework_abi=torch.framework_abi._replace(string_abi=""),  # Its functions are C's.
        release=torch.release._replace(string_abi="", stable_floor=oldest),
        requirements=(f"torch>={oldest}",),
        stable_abi=StableAbi(
            title=f"torch {oldest}", location=location, whole=torch.libraries, stable=linked
        ),
    )


def macros_for(oldest: str) -> dict[str, str | None]:
    """Return the macros that keep torch's headers to the stable ABI of a release such as 2.10."""
    major, minor = parse_version(oldest)
    # The version is a 64-bit number whose first two bytes are the major and the minor version.
    target = f"0x{major:02x}{minor:02x}000000000000"
    return {"TORCH_STABLE_ONLY": None, "TORCH_TARGET_VERSION": target}


def stable_functions(home: Path, oldest: Version) -> set[str]:
    """Return the functions that the torch in `home` declares as stable for the release `oldest`."""
    functions: set[str] = set()
    for pattern in _STABLE_HEADERS:
        for header in (home / "include/torch/csrc").glob(pattern):
            functions.update(_declared_functions(header.read_text(), oldest))
    return functions


def _stable_stub(library: Path, home: Path, oldest: Version) -> Path:
    """Return a cached stub of a torch library that exports only the stable functions of `oldest`.

    Linked against the whole library, a binary would take even parts of libstdc++ from it.
    """

    def choose_symbols() -> Callable[[str], bool]:
        functions = stable_functions(home, oldest)
        return lambda symbol: symbol in functions

    return cached_stub(library, f"stable-{dotted(oldest)}", choose_symbols)


def _declared_functions(header_text: str, oldest: Version) -> list[str]:
    """Return the functions that one of torch's C headers declares for the release `oldest`.

    Newer ones stand inside the likes of `#if TORCH_FEATURE_VERSION >= TORCH_VERSION_2_11_0`.
    """
    functions = []
    # The release that each open #if asks for. It is empty for an #if about something else.
    required_releases: list[Version] = []
    code = re.sub(_C_COMMENT, "", header_text)
    for match in re.finditer(_DIRECTIVE_OR_FUNCTION, code):
        if match["directive"] == "if":
            _, _, release = match["condition"].partition(">= TORCH_VERSION_")
            required_releases.append(parse_version(release))
        elif match["directive"] == "endif":
            required_releases.pop()
        elif all(release[:2] <= oldest for release in required_releases):
            functions.append(match["function"])
    return functions
