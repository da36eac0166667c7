"""Plans the steps that turn objects into an extension or a shared library."""

import posixpath
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from wheelkiln import process
from wheelkiln.config import Target, settings, texts
from wheelkiln.config.targets import split_library_name
from wheelkiln.errors import ConfigError
from wheelkiln.planner import linker, processor, symbols
from wheelkiln.planner.build import Build
from wheelkiln.planner.drivers.host import Flags
from wheelkiln.planner.drivers.nvcc import NvccDriver
from wheelkiln.planner.plan import LANGUAGES, Step
from wheelkiln.planner.shipping import Shipped
from wheelkiln.toolchain.hosts import compilers
from wheelkiln.toolchain.libraries import cuda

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
    name = split_library_name(target.name)[1]
    return posixpath.join(build.directory_in_wheel(target), f"lib{name}.so")


def binary_path(build: Build, target: Target) -> str:
    return f"{build.directory}/binaries/{member_name(build, target)}"


def linked_targets(build: Build) -> list[Target]:
    targets = build.graph.targets.values()
    return [t for t in targets if t.is_linked and not _is_only_shipped(build, t)]


def _is_only_shipped(build: Build, target: Target) -> bool:
    """`shared: true` on libraries that are shared already leaves nothing to link."""
    if not (target.shared and target.is_vendored) or build.whole_archives(target):
        return False
    return not any(build.sources[part.name] for part in build.graph.parts(target))


def refuse_equal_sonames(build: Build) -> None:
    """The loader knows a library by its file's name, and takes the first that it has loaded."""
    targets = build.graph.targets.values()
    linked_against = {dep.text for target in targets for dep in target.deps}
    first: dict[str, Target] = {}
    for target in (target for target in linked_targets(build) if target.shared):
        other = first.setdefault(soname := _soname(build, target), target)
        if soname in build.shipped:
            path = build.shipped[soname].library.path
            message = f"{target.name} and {path} are both {soname} to the loader."
            raise ConfigError(message, f"Rename {target.name}.", at=target.location)
        if other is not target and linked_against & {other.name, target.name}:
            message = f"{other.name} and {target.name} are both {soname} to the loader."
            raise ConfigError(message, "Rename one.", at=target.location)


def link(build: Build, target: Target, compiled: Mapping[str, list[Step]]) -> Linked:
    """Objects are linked directly: from an archive, the linker would drop self-registering ones."""
    stem, final = f"{build.directory}/link/{target.name}", binary_path(build, target)
    parts = {part.name: compiled[part.name] for part in build.graph.parts(target)}
    compiling = [step for part in parts.values() for step in part if step.kind in LANGUAGES]
    objects = [step.output for step in compiling]
    steps = list(_device_link(build, target, parts, f"{stem}.device.o"))
    has_device_link = bool(steps)
    steps += _unpacking(build, target, f"{stem}.archives.o")
    objects += [step.output for step in steps]
    asked = _asked_flags(build, target)
    symbol_flags, files = symbols.rules(build, target, stem, asked)
    listed = objects
    if sum(map(len, objects)) > _LONGEST_OBJECT_LIST:
        files[f"{stem}.objects"], listed = shlex.join(objects), [f"@{stem}.objects"]
    if note := processor.note_source(build, compiling):
        files[f"{stem}.processor.s"], listed = note, [*listed, f"{stem}.processor.s"]
    libraries = _libraries(build, target, has_device_link=has_device_link)
    vendored = _vendored_libraries(build, target)
    # In a group, archives may need each other in any order.
    group = ("-Wl,--start-group", *vendored, "-Wl,--end-group") if vendored else ()
    keeps_debug_info = build.settings[settings.DEBUG_ARCHIVE]
    output = f"{stem}.unstripped" if keeps_debug_info else final
    arguments = (
        *build.toolchain.host.main.command,
        *("-shared", "-o", output, *listed, *group, *libraries, *symbol_flags),
        *_default_flags(build, target),
        *asked,
        *_runtime_flags(build, target, asked),
    )
    member = member_name(build, target)
    steps.append(Step("link", member, arguments, output, (*objects, *vendored, *libraries, *files)))
    if not keeps_debug_info:
        return Linked(steps, files)
    debug = f"{stem}.debug"
    return Linked([*steps, *_splitting(build, member, output, debug, final)], files, debug)


def ship(build: Build, shipped: Shipped) -> Linked:
    """A copy that has its soname, and finds what it needs. Nothing is left of its own rpath."""
    library, owner, member, path = shipped
    if path == library.path:
        return Linked([], {})
    source, steps, debug = library.path, [], ""
    if (
        build.settings[settings.DEBUG_ARCHIVE]
        and source.startswith(f"{build.directory}/")
        and member
    ):
        stem = f"{build.directory}/link/{library.file_name}"
        source, debug = f"{stem}.stripped", f"{stem}.debug"
        steps = _splitting(build, member, library.path, debug, source)
    own = [build.shipped[name].member for name in library.needed if name in build.shipped]
    directories = _relative(
        member, (posixpath.dirname(member), *map(posixpath.dirname, filter(None, own)))
    )
    directories += _rpaths(build, owner, member)
    arguments = (
        process.program("patchelf"),
        *(["--set-soname", library.file_name] if library.soname != library.file_name else []),
        *("--force-rpath", "--set-rpath", ":".join(dict.fromkeys(directories))),
        *("--output", path, source),
    )
    step = Step("ship", member or library.file_name, arguments, path, (source,))
    return Linked([*steps, step], {}, debug)


def _splitting(build: Build, member: str, output: str, debug: str, final: str) -> list[Step]:
    objcopy = compilers.companion(build.toolchain.host.main, "objcopy")
    return [
        Step("split", member, (objcopy, "--only-keep-debug", output, debug), debug, (output,)),
        Step("strip", member, (objcopy, "--strip-all", output, final), final, (output,)),
    ]


def _unpacking(build: Build, target: Target, output: str) -> Iterator[Step]:
    """Into one object, whose symbols --exclude-libs does not hide."""
    if archives := tuple(build.whole_archives(target)):
        whole = ("-Wl,--whole-archive", *archives, "-Wl,--no-whole-archive")
        arguments = (*build.toolchain.host.main.command, "-r", "-nostdlib", "-o", output, *whole)
        yield Step("link", f"the archives of {target.name}", arguments, output, archives)


def _vendored_libraries(build: Build, target: Target) -> list[str]:
    files = []
    for owner, library in build.vendored_libraries(target):
        if library.has_gpu_code and cuda.RUNTIME not in build.dependencies_of(target):
            message = (
                f"{posixpath.basename(library.path)} has CUDA code, which needs CUDA's runtime."
            )
            hint = f"Add cudart to the deps of {owner.name}, and build with --config cuda."
            raise ConfigError(message, hint, at=library.location)
        if not library.is_archive:
            files.append(build.shipped[library.file_name].path)
        elif not owner.shared:
            files.append(library.path)
    return list(dict.fromkeys(files))


def _device_link(
    build: Build, target: Target, compiled: Mapping[str, list[Step]], output: str
) -> Iterator[Step]:
    """nvcc does this, also for objects from clang."""
    steps = [(name, step) for name in compiled for step in compiled[name] if step.kind == "cuda"]
    if (driver := build.cuda) and steps and build.settings[settings.CUDA_SEPARABLE]:
        codes = {code for name, _ in steps for code in driver.codes(build.graph.targets[name])}
        # nvcc learns the processor from the compiler under it, and not from that one's flags.
        under = build.toolchain.host.main if driver.toolkit.cross_cpu else driver.cuda.compiler
        command = NvccDriver(
            driver.cuda._replace(compiler=under), build.settings
        ).device_link_command(sorted(codes))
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
    others = (build.graph.targets[name] for name in names if name != target.name)
    return [other for other in others if not _is_only_shipped(build, other)]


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
        *(
            f"-Wl,-rpath,{directory}"
            for directory in _rpaths(build, target, member_name(build, target))
        ),
        # Unlike RUNPATH, RPATH also serves what those libraries load, such as NVRTC's builtins.
        *(["-Wl,--disable-new-dtags"] if any(dep.rpaths for dep in dependencies) else []),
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
    elif asked or build.vendored_names(target):
        # An archive may hold C++ objects, and a C compiler adds nothing for that.
        cxx = linker.cxx_library(host.main, is_static=is_static or "-static-libstdc++" in asked)
    return (
        *("-Wl,--as-needed", *cxx, "-lm"),
        *("-lpthread", "-ldl", "-lrt", "-lutil"),  # apart from libc before glibc 2.34
        *(["-lgcc"] if is_conda else []),  # its arithmetic, which libgcc_s has in newer versions
        # Without an entry for libc, auditwheel cannot tell glibc from musl.
        *("-Wl,--no-as-needed", "-lc"),
    )


def _rpaths(build: Build, target: Target, member: str) -> list[str]:
    """From `member` to all that the target reaches."""
    own = [member_name(build, t) for t in _shared_libraries(build, target)]
    vendored = (
        library for _, library in build.vendored_libraries(target) if not library.is_archive
    )
    own += filter(None, (build.shipped[library.file_name].member for library in vendored))
    outside = (path for dep in build.dependencies_of(target).values() for path in dep.rpaths)
    return _relative(member, (*map(posixpath.dirname, own), *outside))


def _relative(member: str, directories: Iterable[str]) -> list[str]:
    here = "/" + posixpath.dirname(member)
    relative = (posixpath.relpath(f"/{directory}", here) for directory in directories)
    return list(dict.fromkeys(f"$ORIGIN/{path}".removesuffix("/.") for path in relative))
