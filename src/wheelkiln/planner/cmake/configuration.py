"""Plans the call of CMake for a target, with the compilers and flags that its sources would get."""

import os
import re
import shlex
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from wheelkiln.config import Target, settings, texts, variables
from wheelkiln.config.settings import Setting
from wheelkiln.errors import ConfigError
from wheelkiln.planner import flags
from wheelkiln.planner.build import Build
from wheelkiln.planner.cmake import translation
from wheelkiln.planner.drivers.cuda import CudaDriver
from wheelkiln.planner.drivers.host import Flags
from wheelkiln.planner.drivers.nvcc import NvccDriver, through_nvcc
from wheelkiln.planner.plan import INSTALL_PREFIX, Subproject
from wheelkiln.toolchain.cuda.cudacompilers import clang_toolkit_flags

_FOR_EVERY_PROJECT = {
    # Libraries compile their prefix in, so the real directory is given as DESTDIR.
    "CMAKE_INSTALL_PREFIX": INSTALL_PREFIX,
    "CMAKE_INSTALL_LIBDIR": "lib",
    "CMAKE_POSITION_INDEPENDENT_CODE": "ON",
    "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
    "CMAKE_SUPPRESS_REGENERATION": "ON",
    "CMAKE_FIND_USE_PACKAGE_REGISTRY": "OFF",
    "CMAKE_EXPORT_NO_PACKAGE_REGISTRY": "ON",
    "BUILD_TESTING": "OFF",
}
_PATH_FLAG = re.compile(
    r"(-[ILB]|@|-isystem|-iquote|-idirafter|-include|-imacros|-Wl,--version-script[=,]|)(.+)"
)
# nvcc would hash a source's absolute path into names, and CMake has no flag for each file.
_SEEDING = """\
root={root}
for word; do [ "$last" = -o ] && object=$word; last=$word; done
object=${{object%%"$root"*}}${{object#*"$root"}}
name=$(echo {target} "$object" | cksum | tr ' ' _).cu
exec "$@" {flags}
"""


def subprojects(build: Build, launchers: Mapping[str, Flags]) -> tuple[Subproject, ...]:
    """Each comes after those that it depends on."""
    targets = (target for target in build.graph.deps_first if target.cmake)
    return tuple(_subproject(build, target, launchers) for target in targets)


def _subproject(build: Build, target: Target, launchers: Mapping[str, Flags]) -> Subproject:
    assert target.cmake_source
    root, directory = build.env.root, build.cmake_directory(target.name)
    if unfit := set(str(root)) & set(";#"):
        message = f"CMake cannot take the {min(unfit)} in {root}."
        raise ConfigError(message, "Move the project.", at=target.cmake_source.location)
    earlier = (build.graph.targets[name] for name in build.vendored_names(target)[1:])
    prefixes = [
        f"{root}/{Subproject.prefix_in(build.cmake_directory(t.name))}" for t in earlier if t.cmake
    ]
    joined = {**_flags(build, target), "CMAKE_PREFIX_PATH": ";".join(prefixes)}
    for_hip: dict[str, object] = {}
    if hip := build.toolchain.hip:
        from wheelkiln.planner.cmake.hip import defines as hip_defines

        for_hip = hip_defines(hip)
        own = (*hip.place_flags, *hip.option_flags(build.settings))
        joined["CMAKE_HIP_FLAGS"] = f"{joined['CMAKE_CXX_FLAGS']} {shlex.join(own)}"
    if files := dict(_seeding_script(build, target, script := f"{directory}/seeded.sh")):
        launchers = {**launchers, "cuda": ("sh", f"{root}/{script}", *launchers.get("cuda", ()))}
    defines: dict[str, object] = {
        **_FOR_EVERY_PROJECT,
        **dict(_toolchain(build)),
        **translation.standards(lambda setting: _stated(build, setting)),
        **translation.launchers(launchers),
        **(_cuda(build, target, build.cuda) if build.cuda else {"CMAKE_CUDA_COMPILER": "NOTFOUND"}),
        **for_hip,
        **joined,
    }
    defines = _with_options(defines, target, root, joined.keys())
    source = os.path.normpath(root / target.cmake_source.text)
    arguments = ("-S", source, "-B", f"{root}/{directory}/build", "-GNinja")
    return Subproject(
        target,
        directory,
        (*arguments, *(f"-D{name}={value}" for name, value in defines.items())),
        _variables(build, directory),
        files,
    )


def _with_options(
    ours: Mapping[str, object], target: Target, root: Path, lists: Container[str]
) -> dict[str, object]:
    """An option is added to one of `lists`, and replaces anything else."""
    defines = dict(ours)
    for typed, (text, _) in target.cmake_options.items():
        name, text = typed.partition(":")[0], text.replace("{project}", str(root))
        before, separator = defines.pop(name, ""), ";" if name.endswith("_PATH") else " "
        defines[typed] = f"{before}{separator}{text}" if before and name in lists else text
    return defines


def _seeding_script(build: Build, target: Target, path: str) -> Iterator[tuple[str, str]]:
    if (cuda := build.toolchain.cuda) and not cuda.by_clang:
        seeds = " ".join(flag.format("$name") for flag in cuda.toolkit.seed_flags)
        root, name = shlex.quote(str(build.env.root)), shlex.quote(target.name)
        yield path, _SEEDING.format(root=root, target=name, flags=seeds)


def _stated(build: Build, setting: Setting[Any]) -> Any:
    return build.settings[setting] if build.settings.location(setting) else None


def _variables(build: Build, directory: str) -> dict[str, str | None]:
    """The shell's flags have become settings already, and the rest would steer CMake unseen."""
    known = (*variables.BACKEND_PLACES, *variables.BACKEND_FLAGS, "CC", "CXX", "ASM", "CUDAARCHS")
    shells = (name for name in build.env.variables if name.startswith("CMAKE_") or name in known)
    return {
        **dict.fromkeys((*shells, "CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS")),
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # CMake 4 refuses older projects without it.
        # `git describe` must not take this project's commit for the library's.
        "GIT_CEILING_DIRECTORIES": str(build.env.root),
        **build.settings.variables,
        "DESTDIR": f"{build.env.root}/{directory}/install",
    }


def _toolchain(build: Build) -> Iterator[tuple[str, str]]:
    host, platform = build.toolchain.host, build.settings.platform
    for language, compiler in host.compilers.items():
        yield f"CMAKE_{translation.LANGUAGES[language]}_COMPILER", ";".join(compiler.command)
    if not platform.is_host:
        yield from (("CMAKE_SYSTEM_NAME", "Linux"), ("CMAKE_SYSTEM_PROCESSOR", platform.cpu))
    if host.recipe:  # This machine's libraries are for a newer glibc than the toolchain's.
        yield "CMAKE_IGNORE_PREFIX_PATH", "/usr/local;/usr;/"
        yield (
            "CMAKE_SYSTEM_PREFIX_PATH",
            f"{host.recipe.prefix}/{platform.conda_triple}/sysroot/usr",
        )


def _cuda(build: Build, target: Target, driver: CudaDriver) -> dict[str, object]:
    cuda = driver.cuda
    defines = translation.cuda(lambda setting: _stated(build, setting), driver.codes(target))
    if build.settings[settings.CUDA_SEPARABLE]:  # Our device link does not see an archive's code.
        defines["CMAKE_CUDA_RESOLVE_DEVICE_SYMBOLS"] = "ON"
    if cuda.by_clang:
        defines["CMAKE_CUDA_COMPILER"] = cuda.compiler.path
    else:
        defines["CMAKE_CUDA_COMPILER"] = cuda.toolkit.nvcc
        defines["CMAKE_CUDA_HOST_COMPILER"] = cuda.compiler.path
    return defines | {"CUDAToolkit_ROOT": cuda.toolkit.root}


def _flags(build: Build, target: Target) -> dict[str, str]:
    root, kind = build.env.root, translation.BUILD_TYPES[build.settings[settings.MODE]]
    # What a library exports is its own affair.
    common = [flag for flag in flags.common_flags(build, target) if flag != "-fvisibility=hidden"]
    if kind != "Debug":
        common.append(f"-ffile-prefix-map={root}/{build.directory}=build")
    lists: dict[str, Flags] = {}
    for language, name in (*translation.LANGUAGES.items(), ("c", "ASM")):
        if language not in build.drivers:
            continue
        given = _absolute(root, (*common, *flags.own_flags(build, target, language)))
        # Also as the build type's, for projects that overwrite the general ones.
        of_mode = tuple(flag for flag in given if re.fullmatch(r"-O\w*|-g\d?|-[DU]NDEBUG", flag))
        if language == "cuda" and build.cuda:
            given, of_mode = _cuda_flags(build, build.cuda, given), ()
        lists |= {f"CMAKE_{name}_FLAGS": given, f"CMAKE_{name}_FLAGS_{kind.upper()}": of_mode}
    # CMake escapes the linker's flags for Ninja, and not the compilers'.
    joined = {name: shlex.join(words).replace("$", "$$") for name, words in lists.items()}
    joined["CMAKE_SHARED_LINKER_FLAGS"] = shlex.join(_link_flags(build))
    for name, text in joined.items():
        translation.refuse_unfit(name, text, target.cmake[0].location)
    return {"CMAKE_BUILD_TYPE": kind, **joined}


def _cuda_flags(build: Build, driver: CudaDriver, host: Flags) -> Flags:
    own = texts(build.settings[settings.CUDA_COPTS])
    if driver.cuda.by_clang:
        return (*clang_toolkit_flags(driver.toolkit), *host, *own)
    return (
        *("-Wno-deprecated-gpu-targets", f"-L{driver.toolkit.libraries}"),
        *NvccDriver(driver.cuda, build.settings).compression_flags(),
        *(["-G"] if build.settings[settings.CUDA_DEBUG] else []),
        *NvccDriver(driver.cuda, build.settings).temporary_directory_flags(),
        *through_nvcc(host),
        *own,
    )


def _link_flags(build: Build) -> Flags:
    is_stripped = build.strips and not build.settings[settings.DEBUG_ARCHIVE]
    static = ("-static-libstdc++", "-Wl,--exclude-libs,libstdc++.a")
    return (
        *("-Wl,--build-id=sha1", "-Wl,-z,noexecstack"),
        *(["-s"] if is_stripped else []),
        *(static if build.toolchain.host.recipe else ()),
        *_absolute(build.env.root, texts(build.settings[settings.LINKOPTS])),
    )


def _absolute(root: Path, words: Iterable[str]) -> Flags:
    """Paths in flags start from the project, and CMake runs the compilers elsewhere."""

    def moved(before: str, word: str) -> str:
        flag, path = match.groups() if (match := _PATH_FLAG.fullmatch(word)) else ("", "-")
        is_path = before not in ("-D", "-U") and os.path.exists(root / path)
        is_meant = not path.startswith("-") and (is_path or before == "-isystem")
        return flag + os.path.normpath(root / path) if is_meant else word

    words = tuple(words)
    return tuple(map(moved, ("", *words), words))
