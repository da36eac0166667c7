"""Refuses targets and settings that cannot work, before any compiler is looked for."""

import re
from collections.abc import Iterable
from pathlib import Path

from wheelkiln.config import Settings, Target, settings, texts
from wheelkiln.errors import ConfigError, Located, Problems
from wheelkiln.patterns import normal, relative
from wheelkiln.planner.build import user_flags
from wheelkiln.planner.conditions import Conditions
from wheelkiln.planner.generate import Generated
from wheelkiln.planner.graph import Graph
from wheelkiln.planner.sources import Sources
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.libraries import condition_of
from wheelkiln.toolchain.python.interpreter import Interpreter

_TARGET_FLAG = re.compile(
    r"(-arch|-gencode|-code|--gpu-architecture|--generate-code|--gpu-code"
    r"|--cuda-gpu-arch|--offload-arch|--amdgpu-target)([= ].*)?"
)
_RELOCATABLE = re.compile(
    r"(-rdc|--relocatable-device-code)[= ]+true|-dc|--device-c|-f(gpu|cuda)-rdc", re.IGNORECASE
)


def check_targets(
    graph: Graph,
    sources: Sources,
    on: Conditions,
    env: BuildEnv,
    made: Generated,
    problems: Problems,
) -> None:
    for target in graph.targets.values():
        _check_sources(target, graph, sources, on, problems)
        if target.cmake:
            check_cmake_source(target, env.root, problems)
        for source in (source for source in sources[target.name] if source.name.endswith(".pyx")):
            with problems.gathering():
                env.package_directory("cython", source.location)
        for directory, location in target.include_dirs:
            generated = (n for n in made.paths if n.startswith(f"{normal(directory)}/"))
            if not ((env.root / directory).is_dir() or any(generated)):
                hint = "Paths start from the directory of wheelkiln.yaml, and are written with /."
                problems.add(f"the directory {directory} does not exist.", hint, at=location)
    graph.enforce_forbidden(problems)


def check_cmake_source(target: Target, root: Path, problems: Problems) -> None:
    if not (source := target.cmake_source):
        hint = "Name the directory of its CMakeLists.txt: cmake: {source: third_party/NAME}"
        problems.add(
            f"the cmake of {target.name} has no source.", hint, at=target.cmake[0].location
        )
    elif not (root / source.text / "CMakeLists.txt").is_file():
        below = sorted(
            (root / source.text).rglob("CMakeLists.txt"), key=lambda p: (len(p.parts), p)
        )
        hint = "Name its directory. Paths start from the directory of wheelkiln.yaml."
        hint = f"Did you mean {relative(root, below[0].parent)}?" if below else hint
        problems.add(f"there is no CMakeLists.txt in {source.text}.", hint, at=source.location)


def _check_sources(
    target: Target, graph: Graph, sources: Sources, conditions: Conditions, problems: Problems
) -> None:
    on_gpu = [Located(s.name, s.location) for s in sources[target.name] if s.language == "cuda"]
    _check_vendor(target, graph, sources, conditions, problems)
    on_gpu = [] if conditions.has_rocm else on_gpu
    for condition, title in (("cuda", "CUDA"), ("tensorrt", "TensorRT")):
        needs = [dep for dep in graph.outside_deps(target) if condition_of(dep.text) == condition]
        needs = (on_gpu or needs)[:1] if condition == "cuda" else needs
        for need in needs if condition not in conditions.true else ():
            problems.add(
                f"{need.text} needs {title}, which is off in this build.",
                f"Turn it on:  --config {condition}",
                f"or move it under `when: {{{condition}: ...}}`, so that only such builds take it.",
                at=need.location,
            )
    if not target.is_linked or (target.shared and target.is_vendored):
        return
    parts = graph.parts(target)
    if not any(t.sources for t in parts):
        message = f"{target.name} has no sources in this build."
        problems.add(message, "Add sources.", at=target.location)
    elif not problems.found and not any(sources[t.name] for t in parts):
        problems.add(f"the sources of {target.name} are all headers.", at=target.location)


def _check_vendor(
    target: Target, graph: Graph, sources: Sources, conditions: Conditions, problems: Problems
) -> None:
    """CUDA sources with ROCm, and HIP without it."""
    foreign = "cuda" if conditions.has_rocm else "hip"
    found = [Located(s.name, s.location) for s in sources[target.name] if s.language == foreign]
    if conditions.has_rocm:
        for name, location in found[:1]:
            problems.add(
                f"{name} is CUDA, and a build with ROCm does not translate it.",
                f"Translate it: hipify-perl {name} > {name.removesuffix('.cu')}.hip",
                "Then list each under its own `when`: cuda or rocm.",
                at=location,
            )
        return
    found += (dep for dep in graph.outside_deps(target) if condition_of(dep.text) == "rocm")
    way = "add `rocm.enable: on` to configs/rocm.yaml" * ("rocm" in conditions.true)
    for name, location in found[:1]:
        problems.add(
            f"{name} needs ROCm, which is off in this build.",
            f"Turn it on:  {way or '--config rocm'}",
            ""
            if way
            else "or move it under `when: {rocm: ...}`, so that only such builds take it.",
            at=location,
        )


def check_hip_flags(resolved: Settings, graph: Graph, problems: Problems) -> None:
    for flag in user_flags(resolved, graph.targets.values()):
        if flag.text == "-fgpu-rdc" and flag not in resolved[settings.CUDA_COPTS]:
            message = "-fgpu-rdc makes device code that nothing would link."
            hint = "Remove it, and put the device functions that files share into a header."
            problems.add(message, hint, at=flag.location)


def check_relocatable_code(resolved: Settings, graph: Graph, problems: Problems) -> None:
    """Such code needs a step of its own to link it, which only the setting adds."""
    if resolved[settings.CUDA_SEPARABLE]:
        return
    flags = tuple(user_flags(resolved, graph.targets.values()))
    for flag, following in zip(flags, (*texts(flags[1:]), ""), strict=False):
        for asked in filter(_RELOCATABLE.fullmatch, (flag.text, f"{flag.text} {following}")):
            message = f"{asked} makes device code that nothing would link."
            problems.add(message, "Remove it, and set cuda.separable: true", at=flag.location)


def check_gpu_flags(resolved: Settings, flags: Iterable[Located], problems: Problems) -> None:
    for flag in flags:
        if _TARGET_FLAG.fullmatch(flag.text):
            setting = settings.ROCM_TARGETS if "gfx" in flag.text else settings.CUDA_CAPABILITIES
            listed_at = resolved.location(setting) or "its default"
            message = f"{flag.text} chooses GPUs, and so does {setting.key} ({listed_at})."
            hint = f"Remove the flag, and list its GPUs in {setting.key}."
            problems.add(message, hint, at=flag.location)


def check_flags(resolved: Settings, graph: Graph, problems: Problems) -> None:
    check_gpu_flags(resolved, user_flags(resolved, graph.targets.values()), problems)
    if resolved[settings.BACKEND_ARGS]:
        message = "backend_args is for other backends, and this project has wheelkiln's."
        problems.add(message, "Remove it.", at=resolved.location(settings.BACKEND_ARGS))
    if resolved[settings.DEBUG_ARCHIVE] and resolved[settings.STRIP] == "off":
        message = (
            f"debug_archive strips the wheel, which {resolved.location(settings.STRIP)} forbids."
        )
        hint = "Remove one of the two."
        problems.add(message, hint, at=resolved.location(settings.DEBUG_ARCHIVE))


def check_abi3(resolved: Settings, python: Interpreter) -> None:
    abi3, location = resolved[settings.ABI3], resolved.location(settings.ABI3)
    if abi3 and not 2 <= int(abi3[2:]) <= python.version[1]:
        message = f"abi3 must be from 3.2 to 3.{python.version[1]}, the Python that builds it."
        raise ConfigError(message, "Name the oldest Python that the wheel is for.", at=location)
