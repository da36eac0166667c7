"""Plans the steps that turn objects into an extension or a shared library."""

import os
import posixpath
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from wheelkiln.config import Target, settings, texts
from wheelkiln.native.build import Build
from wheelkiln.native.drivers.host import Flags
from wheelkiln.native.drivers.nvcc import NvccDriver
from wheelkiln.native.plan import Step
from wheelkiln.toolchain import compilers

# A command reaches the shell as one argument, which Linux limits to 128 KiB.
_LONGEST_OBJECT_LIST = 32_000


class Linked(NamedTuple):
    steps: list[Step]
    files: dict[str, str]
    debug_file: str = ""


def member_name(build: Build, target: Target) -> str:
    *folders, name = target.name.split(".")
    if target.is_extension:
        suffix = ".abi3.so" if build.settings[settings.ABI3] else build.python.suffix
        return "/".join((*folders, name + suffix))
    packages = [p for p in build.packages.values() if not p.endswith(".py")]
    return "/".join((*(folders or packages[:1]), f"lib{name}.so"))


def binary_path(build: Build, target: Target) -> str:
    return f"{build.folder}/binaries/{member_name(build, target)}"


def link(build: Build, target: Target, compiled: Mapping[str, list[Step]]) -> Linked:
    """Objects are linked directly: from an archive, the linker would drop self-registering ones."""
    stem, final = f"{build.folder}/link/{target.name}", binary_path(build, target)
    reached = build.graph.closure(target, through_shared=False)
    parts = {t.name: compiled[t.name] for t in reached if t is target or not t.shared}
    objects = [step.output for part in parts.values() for step in part if step.kind != "cython"]
    steps = list(_device_link(build, target, parts, f"{stem}.device.o"))
    objects += [step.output for step in steps]
    files = {f"{stem}.exports": script} if (script := _version_script(target)) else {}
    script_flags = [f"-Wl,--version-script={path},--no-undefined-version" for path in files]
    listed = objects
    if sum(map(len, objects)) > _LONGEST_OBJECT_LIST:
        files[f"{stem}.objects"], listed = shlex.join(objects), [f"@{stem}.objects"]
    libraries = _libraries(build, target, has_device_link=bool(steps))
    keeps_debug_info = build.settings[settings.DEBUG_ARCHIVE]
    output = f"{stem}.unstripped" if keeps_debug_info else final
    arguments = (
        *build.toolchain.host.main.command,
        *("-shared", "-o", output, *listed, *libraries, *script_flags),
        *_link_flags(build, target),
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
    own = [binary_path(build, t) for t in build.graph.closure(target)[1:] if t.shared]
    if has_device_link and build.toolchain.cuda:
        own.append(f"{build.toolchain.cuda.toolkit.libraries}/libcudadevrt.a")
    outside = (file for dep in build.dependencies_of(target).values() for file in dep.libraries)
    return list(dict.fromkeys((*own, *outside)))


def _link_flags(build: Build, target: Target) -> Flags:
    resolved, dependencies = build.settings, build.dependencies_of(target)
    host = build.toolchain.host
    # conda's C++ library is newer than that of the machines that the wheel is for.
    is_conda = bool(host.recipe) or "-conda-" in host.main.path
    is_static = is_conda and not any(d.shares_cxx_runtime for d in dependencies.values())
    return (
        *(["-Wl,--gc-sections"] if resolved[settings.MODE] == "opt" else []),
        *(["-s"] if build.strips and not resolved[settings.DEBUG_ARCHIVE] else []),
        "-Wl,--build-id=sha1",
        *([] if target.exports else ["-Wl,--exclude-libs,ALL"]),
        *([f"-Wl,-soname,{os.path.basename(member_name(build, target))}"] if target.shared else []),
        *(f"-Wl,-rpath,{folder}" for folder in _run_paths(build, target)),
        *(["-static-libgcc"] if is_static else []),
        *(["-static-libstdc++"] if is_static and "c++" in host.compilers else []),
        *(flag for dep in dependencies.values() for flag in dep.linkopts),
        *(flag.text for reached in build.graph.closure(target) for flag in reached.linkopts),
        *texts(resolved[settings.LINKOPTS]),
        # Without an entry for libc, auditwheel cannot tell glibc from musl.
        *("-lm", "-Wl,--no-as-needed", "-lc"),
    )


def _run_paths(build: Build, target: Target) -> list[str]:
    own = (member_name(build, t) for t in build.graph.closure(target)[1:] if t.shared)
    outside = (path for dep in build.dependencies_of(target).values() for path in dep.run_paths)
    here = "/" + posixpath.dirname(member_name(build, target))
    relative = (
        posixpath.relpath(f"/{folder}", here) for folder in (*map(posixpath.dirname, own), *outside)
    )
    return list(dict.fromkeys(f"$ORIGIN/{path}".removesuffix("/.") for path in relative))


def _version_script(target: Target) -> str:
    names = list(texts(target.exports))
    if target.is_extension:
        names.append(f"PyInit_{target.name.rpartition('.')[2]}")
    if not names:
        return ""
    listed = "".join(f"    {name};\n" for name in dict.fromkeys(names))
    return f"{{\n  global:\n{listed}  local: *;\n}};\n"
