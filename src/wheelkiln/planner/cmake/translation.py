"""Settings in CMake's terms, for a vendored project and for scikit-build-core alike."""

from collections.abc import Callable, Mapping
from typing import Any

from wheelkiln.config import settings
from wheelkiln.config.settings import Setting
from wheelkiln.errors import ConfigError, Location
from wheelkiln.gpu.nvidia.capabilities import Code, spelled_as

# A setting's value if the user set it, and otherwise None: the project's own default holds.
Take = Callable[[Setting[Any]], Any]

BUILD_TYPES = {"opt": "Release", "dbg": "Debug", "fastbuild": "None"}
LANGUAGES = {"c": "C", "c++": "CXX", "cuda": "CUDA"}


def standards(take: Take) -> dict[str, object]:
    defines: dict[str, object] = {}
    for language in LANGUAGES.values():
        if name := take(settings.C_STANDARD if language == "C" else settings.CXX_STANDARD):
            defines[f"CMAKE_{language}_STANDARD"] = name[-2:]
            defines[f"CMAKE_{language}_EXTENSIONS"] = name.lower().startswith("gnu")
    return defines


def launchers(by_language: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    return {
        f"CMAKE_{LANGUAGES[language]}_COMPILER_LAUNCHER": ";".join(command)
        for language, command in by_language.items()
    }


def architectures(codes: tuple[Code, ...]) -> str:
    return ";".join(spelled_as(codes, "{n}{s}-real", "{n}{s}", "{n}{s}-virtual"))


def cuda(take: Take, codes: tuple[Code, ...]) -> dict[str, object]:
    defines: dict[str, object] = {"CMAKE_CUDA_ARCHITECTURES": architectures(codes)}
    if runtime := take(settings.CUDA_RUNTIME):
        defines["CMAKE_CUDA_RUNTIME_LIBRARY"] = runtime.title()
    if take(settings.CUDA_SEPARABLE):
        defines["CMAKE_CUDA_SEPARABLE_COMPILATION"] = "ON"
    return defines


def refuse_unfit(variable: str, flags: str, location: Location | None) -> None:
    if unfit := set(flags) & set(";#"):
        message = f"CMake cannot take the {min(unfit)} in {variable}={flags}"
        raise ConfigError(message, "Put that text in a header.", at=location)
