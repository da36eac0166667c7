"""Plans the steps that turn objects into an extension or a shared library."""

import posixpath
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from wheelkiln.config import Target, settings, texts
from wheelkiln.config.targets import split_library_name
from wheelkiln.errors import ConfigError
from wheelkiln.native import linker, processor, symbols
from wheelkiln.native.build import Build
from wheelkiln.native.drivers.host import Flags
from wheelkiln.native.drivers.nvcc import NvccDriver
from wheelkiln.native.plan import LANGUAGES, Step
from wheelkiln.toolchain import compilers

# A command reaches the shell as one argument, which Linux limits to 128 KiB.
_LONGEST_OBJECT_LIST = 32_000


class Linked(NamedTuple):
    steps: list[Step]
    files: dict[str, str]
    debug_file: str = ""


def member_name(build: Build, target: Target) -> str:
    if target.is_extension:
        suffix = ".abi3.so" if build.settings[settings.ABI3] else build.python.suffix
        return target.name.replace(".", "/") + suffix
    folders, name = split_library_name(target.name)
    packages = [p for p in build.packages.values() if not p.endswith(".py")]
    return "/".join((*(folders or packages[:1]), f"lib{name}.so"))


def binary_path(build: Build, target: Target) -> str:
    return f"{build.folder}/binaries/{member_name(build, target)}"


def refuse_equal_sonames(build: Build) -> None:
    """The loader knows a library by its file's name, and takes the first that it has loaded."""
    targets = build.graph.targets.values()
    linked_against = {dep.text for target in targets for dep in target.deps}
    first: dict[str, Target] = {}
    for target in (target for target in targets if target.shared):
        other = first.setdefault(soname := _soname(build, target), target)
        if other is not target and linked_against & {other.name, target.name}:
            message = f"{other.name} and {target.name} are both {soname} to the loader."
            raise ConfigError(message, "Rename one.", at=target.location)


def link(build: Build, target: Target, compiled: Mapping[str, list[Step]]) -> Linked:
    """Objects are linked directly: from an archive, the linker would drop self-registering ones."""
    stem, final = f"{build.folder}/link/{target.name}", binary_path(build, target)
    parts = {part.name: compiled[part.name] for part in build.graph.parts(target)}
    compiling = [step for part in parts.values() for step in part if step.kind in LANGUAGES]
    objects = [step.output for step in compiling]
    steps = list(_device_link(build, target, parts, f"{stem}.device.o"))
    objects += [step.output for step in steps]
    asked = _asked_flags(build, target)
    symbol_flags, files = symbols.rules(build, target, stem, asked)
    listed = objects
    if sum(map(len, objects)) > _LONGEST_OBJECT_LIST:
        files[f"{stem}.objects"], listed = shlex.join(objects), [f"@{stem}.objects"]
    if note := processor.note_source(build, compiling):
        files[f"{stem}.processor.s"], listed = note, [*listed, f"{stem}.processor.s"]
    libraries = _libraries(build, target, has_device_link=bool(steps))
    keeps_debug_info = build.settings[settings.DEBUG_ARCHIVE]
    output = f"{stem}.unstripped" if keeps_debug_info else final
    arguments = (
        *build.toolchain.host.main.command,
        *("-shared", "-o", output, *listed, *libraries, *symbol_flags),
        *_default_flags(build, target),
        *asked,
        *_runtime_flags(build, target, asked),
    )
    member = member_name(build, target)
    steps.append(Step("link", member, arguments, output, (*objects, *libraries, *files)))
    if not keeps_debug_info:
        return Linked(steps, files)
    objcopy, debug = compilers.companion(build.toolchain.host.main, "objcopy"), f"{stem}.debug"
    steps += [
        Step("split", member, (objcopy, "--only-keep-debug", output, debug), debug, (output,)),
        Step("strip", member, (objcopy, "--strip-all", output, final), final, (output,)),
    ]
    return Linked(steps, files, debug)


def _device_link(
    build: Build, target: Target, compiled: Mapping[str, list[Step]], output: str
) -> Iterator[Step]:
    """nvcc does this, also for objects from clang."""
    steps = [(name, step) for name in compiled for step in compiled[name] if step.kind == "cuda"]
    if (driver := build.cuda) and steps and build.settings[settings.CUDA_SEPARABLE]:
        codes = {code for name, _ in steps for code in driver.codes(build.graph.targets[name])}
        command = NvccDriver(driver.cuda, build.settings).device_link_command(sorted(codes))
        objects = tuple(step.output for _, step in steps)
        label = f"device code of {target.name}"
        yield Step("link", label, (*command, *objects, "-o", output), output, objects)


def _libraries(build: Build, target: Target, *, has_device_link: bool) -> list[str]:
    own = [binary_path(build, t) for t in _shared_libraries(build, target)]
    if has_device_link and build.toolchain.cuda:
        own.append(f"{build.toolchain.cuda.toolkit.libraries}/libcudadevrt.a")
    outside = (file for dep in build.dependencies_of(target).values() for file in dep.libraries)
    return list(dict.fromkeys((*own, *outside)))


def _shared_libraries(build: Build, target: Target) -> list[Target]:
    names = build.graph.inherited(target, _name_if_shared)
    return [build.graph.targets[name] for name in names if name != target.name]


def _name_if_shared(target: Target) -> list[str]:
    return [target.name] if target.shared else []


def _name_if_has_linkopts(target: Target) -> list[str]:
    return [target.name] if target.linkopts else []


def _soname(build: Build, target: Target) -> str:
    return posixpath.basename(member_name(build, target))


def _default_flags(build: Build, target: Target) -> Flags:
    """They come first, so that linkopts can undo each."""
    resolved, dependencies = build.settings, build.dependencies_of(target).values()
    return (
        *(["-Wl,--gc-sections"] if resolved[settings.MODE] == "opt" else []),
        *(["-s"] if build.strips and not resolved[settings.DEBUG_ARCHIVE] else []),
        "-Wl,--build-id=sha1",
        # One object with no note on it would ask for an executable stack, which glibc 2.41 refuses.
        "-Wl,-z,noexecstack",
        *([] if target.exports else ["-Wl,--exclude-libs,ALL"]),
        *([f"-Wl,-soname,{_soname(build, target)}"] if target.shared else []),
        *(f"-Wl,-rpath,{folder}" for folder in _run_paths(build, target)),
        # Unlike RUNPATH, RPATH also serves what those libraries load, such as NVRTC's builtins.
        *(["-Wl,--disable-new-dtags"] if any(dep.run_paths for dep in dependencies) else []),
    )


def _asked_flags(build: Build, target: Target) -> Flags:
    owners = build.graph.inherited(target, _name_if_has_linkopts)
    return (
        *(flag for dep in build.dependencies_of(target).values() for flag in dep.linkopts),
        *(flag.text for name in owners for flag in build.graph.targets[name].linkopts),
        *texts(build.settings[settings.LINKOPTS]),
    )


def _runtime_flags(build: Build, target: Target, asked: Flags) -> Flags:
    """The unwinder stays in libgcc_s: with one in each binary, no exception could cross two."""
    host, dependencies = build.toolchain.host, build.dependencies_of(target).values()
    # conda's libraries are newer than those of the machines that the wheel is for.
    is_conda = bool(host.recipe) or "-conda-" in host.main.path
    is_static = is_conda and not any(dep.shares_cxx_runtime for dep in dependencies)
    cxx: Flags = ()
    if "c++" in host.compilers:
        cxx = ("-static-libstdc++",) if is_static else ()
    elif asked:  # They may name an archive of C++ objects, and a C compiler adds nothing for that.
        cxx = linker.cxx_library(host.main, is_static=is_static or "-static-libstdc++" in asked)
    return (
        *("-Wl,--as-needed", *cxx, "-lm"),
        *("-lpthread", "-ldl", "-lrt", "-lutil"),  # apart from libc before glibc 2.34
        *(["-lgcc"] if is_conda else []),  # its arithmetic, which libgcc_s has in newer versions
        # Without an entry for libc, auditwheel cannot tell glibc from musl.
        *("-Wl,--no-as-needed", "-lc"),
    )


def _run_paths(build: Build, target: Target) -> list[str]:
    own = {posixpath.dirname(member_name(build, t)): None for t in _shared_libraries(build, target)}
    outside = (path for dep in build.dependencies_of(target).values() for path in dep.run_paths)
    here = "/" + posixpath.dirname(member_name(build, target))
    relative = (posixpath.relpath(f"/{folder}", here) for folder in (*own, *outside))
    return list(dict.fromkeys(f"$ORIGIN/{path}".removesuffix("/.") for path in relative))
