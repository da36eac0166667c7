"""The flags that gcc and clang get for a target, also as the host side of CUDA."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from wheelkiln.config import Target, settings, texts
from wheelkiln.config.values import FileRule
from wheelkiln.patterns import matcher
from wheelkiln.planner.build import Build
from wheelkiln.planner.drivers.host import MODE_FLAGS, Flags, macro_flags
from wheelkiln.planner.sources import as_argument


def common_flags(build: Build, target: Target) -> Flags:
    """From the general to the particular, since the last flag wins."""
    resolved = build.settings
    return (
        "-fPIC",
        *MODE_FLAGS[resolved[settings.MODE]],
        *(["-g"] if resolved[settings.DEBUG_ARCHIVE] else []),
        # A symbol that is hidden when compiled cannot be exported later.
        *([] if target.name in build.graph.exporting else ["-fvisibility=hidden"]),
        *_path_maps(build, target),
        *macro_flags(_defines(build, target)),
        *(f"-I{as_argument(directory)}" for directory in include_directories(build, target)),
        *(
            word
            for directory in _system_directories(build, target)
            for word in ("-isystem", directory)
        ),
        *(flag for dep in build.dependencies_of(target).values() for flag in dep.copts),
        *texts(resolved[settings.COPTS]),
    )


def own_flags(build: Build, target: Target, language: str) -> Flags:
    if language == "c":
        # A pointer to one of gcc's nested functions would crash, as the stack is not executable.
        is_gcc = build.toolchain.host.compilers["c"].family == "gcc"
        guard = ["-Werror=trampolines"] if is_gcc and not build.has_executable_stack else []
        return (*guard, *texts((*build.settings[settings.CONLYOPTS], *target.copts)))
    if language == "c++":
        return texts((*build.settings[settings.CXXOPTS], *target.copts, *target.cxxopts))
    return texts(target.copts)


def per_file_flags(build: Build) -> Callable[[str], Flags]:
    rules = [(_rule_test(rule), texts(rule.copts)) for rule in build.settings[settings.PER_FILE]]
    return lambda name: tuple(flag for applies, flags in rules if applies(name) for flag in flags)


def _rule_test(rule: FileRule) -> Callable[[str], bool]:
    matched, excluded = matcher(texts(rule.match)), matcher(texts(rule.exclude))

    def applies(name: str) -> bool:
        if excluded(name) or any(re.search(regex.text, name) for regex in rule.exclude_regex):
            return False
        is_for_all = not (rule.match or rule.regex)
        return is_for_all or matched(name) or any(re.search(r.text, name) for r in rule.regex)

    return applies


def include_directories(build: Build, target: Target) -> list[str]:
    directories = build.graph.inherited(target, _own_include_directories)
    if build.generated.paths:
        # A generated header is found as if it lay in the project: also beside a source.
        beside = sorted({os.path.dirname(source.name) for source in build.sources[target.name]})
        twins = (
            os.path.normpath(f"{build.generated.directory}/{f}") for f in (*directories, *beside)
        )
        directories += [twin for twin in twins if twin in build.generated_directories]
    return list(dict.fromkeys(directories))


def _own_include_directories(target: Target) -> Iterable[str]:
    return map(os.path.normpath, texts(target.include_dirs))


def _system_directories(build: Build, target: Target) -> list[str]:
    directories = [f for dep in build.dependencies_of(target).values() for f in dep.includes]
    if build.has_extensions:
        directories += build.python.includes
    # -isystem /usr/include would break the #include_next of the C++ library.
    is_implied = ("/usr/include",) if build.python.platform.is_host else ()
    return [directory for directory in dict.fromkeys(directories) if directory not in is_implied]


def _defines(build: Build, target: Target) -> Mapping[str, str | None]:
    defines: dict[str, str | None] = {}
    if abi3 := build.settings[settings.ABI3]:
        defines["Py_LIMITED_API"] = f"0x03{int(abi3[2:]):02X}0000"
    for dep in build.dependencies_of(target).values():
        if target.is_extension and dep.module_name_macro:
            defines[dep.module_name_macro] = target.name.rpartition(".")[2]
    defines.update(reversed(build.graph.inherited(target, _own_defines)))
    return defines | build.settings[settings.DEFINES]


def _own_defines(target: Target) -> Iterable[tuple[str, str | None]]:
    """Backwards, since the farthest come first on the command line."""
    return reversed(list(target.defines.items()))


def _path_maps(build: Build, target: Target) -> Iterator[str]:
    """Keep this machine's paths out of the binary. dbg keeps them, so that gdb finds source."""
    if build.settings[settings.MODE] == "dbg":
        return
    yield f"-ffile-prefix-map={build.env.root}=."
    if recipe := build.toolchain.host.recipe:
        yield f"-ffile-prefix-map={recipe.prefix}=toolchain"
    for directory in _system_directories(build, target):
        yield f"-ffile-prefix-map={directory}=include"
    for source in (s for dep in build.dependencies_of(target).values() for s in dep.sources):
        yield f"-ffile-prefix-map={os.path.dirname(source)}=external"
    if build.generated.paths or any(s.path.endswith(".pyx") for s in build.sources[target.name]):
        yield f"-ffile-prefix-map={build.directory}=build"
