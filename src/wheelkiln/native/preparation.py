"""Gathers sources, compilers and outside libraries, and refuses a build that cannot work."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from wheelkiln.config import settings
from wheelkiln.config.project import Project
from wheelkiln.config.resolve import Settings
from wheelkiln.config.shapes import Located
from wheelkiln.config.targets import Target
from wheelkiln.errors import ConfigError, Problems
from wheelkiln.native.build import Build, user_flags
from wheelkiln.native.conditions import Conditions
from wheelkiln.native.generate import Generated
from wheelkiln.native.graph import Graph
from wheelkiln.native.sources import Source, sources_of
from wheelkiln.toolchain import choice, libraries
from wheelkiln.toolchain.interpreter import Interpreter
from wheelkiln.toolchain.libraries import bindings, cuda, tensorrt
from wheelkiln.toolchain.libraries.model import Context, Dependency

Sources = Mapping[str, list[Source]]

_TARGET_FLAG = re.compile(
    r"(-arch|-gencode|-code|--gpu-architecture|--generate-code|--gpu-code"
    r"|--cuda-gpu-arch|--offload-arch)([= ].*)?"
)
# nvcc puts paths between double quotes in a shell command, and escapes nothing.
_UNFIT_FOR_NVCC = re.compile(r'[$`"\\]')
# clang names its temporary files after the source, and lists them with commas.
_UNFIT_FOR_CLANG = re.compile(r'[,"]')


def prepare(
    project: Project, resolved: Settings, conditions: Conditions, folder: str, generated: Generated
) -> Build | None:
    """None if there is nothing to compile."""
    root, problems = project.root, Problems()
    declared = Graph(conditions.targets)
    sources = {t.name: sources_of(t, root, generated.paths, problems) for t in declared.needed()}
    graph = Graph(_with_cuda_runtime(target, sources) for target in declared.needed())
    for target in graph.targets.values():
        _check_target(target, graph, sources, conditions, problems)
        _check_include_dirs(target, root, generated, problems)
    graph.enforce_forbidden(problems)
    _check_flags(resolved, graph, problems)
    with problems.gathering():
        python = choice.choose_python(root, resolved)
        _check_abi3(resolved, python)
    problems.raise_any()
    if not sources:
        return None
    deps = {dep.text.lower(): dep for t in graph.targets.values() for dep in graph.outside_deps(t)}
    languages = {source.language for listed in sources.values() for source in listed}
    languages |= {"cuda"} if deps.keys() & set(cuda.NAMES) else set()
    toolchain = choice.choose(root, resolved, languages)
    toolkit = toolchain.cuda.toolkit if toolchain.cuda else None
    found = _locate(deps, Context(root, resolved, python.cpu, toolkit), declared, problems)
    if toolchain.cuda:
        _check_cuda_paths(root, sources, toolchain.cuda.by_clang, problems)
    problems.raise_any()
    packages = tuple(project.package_paths())
    build = Build(
        root, folder, resolved, graph, sources, generated, found, toolchain, python, packages
    )
    return build._replace(sources={n: _with_external_sources(build, n) for n in sources})


def _with_cuda_runtime(target: Target, sources: Sources) -> Target:
    needs = [
        Located(cuda.RUNTIME, s.location) for s in sources[target.name] if s.language == "cuda"
    ]
    needs += [
        dep._replace(text=cuda.RUNTIME)
        for dep in target.deps
        if dep.text.lower() in cuda.NAMES and dep.text not in sources
    ]
    return target._replace(deps=(*target.deps, *needs[:1]))


def _check_target(
    target: Target, graph: Graph, sources: Sources, conditions: Conditions, problems: Problems
) -> None:
    on_gpu = [Located(s.name, s.location) for s in sources[target.name] if s.language == "cuda"][:1]
    named = graph.outside_deps(target)
    needs = {
        "cuda": on_gpu or [dep for dep in named if dep.text.lower() in cuda.NAMES][:1],
        "tensorrt": [dep for dep in named if dep.text.lower() == tensorrt.NAME],
    }
    for word, title in (("cuda", "CUDA"), ("tensorrt", "TensorRT")):
        for need in needs[word] if word not in conditions.words else ():
            problems.add(
                f"{need.text} needs {title}, which is off in this build.",
                need.location,
                f"Turn it on:  --config {word}",
                f"or move it under `when: {{{word}: ...}}`, so that only such builds take it.",
            )
    for source in (s for s in sources[target.name] if s.name.endswith(".pyx")):
        with problems.gathering():
            bindings.package_folder("cython", source.location)
    if target.is_linked and not any(t.sources for t in graph.closure(target, through_shared=False)):
        problems.add(
            f"{target.name} has no sources in this build.", target.location, "Add sources."
        )
    elif (
        target.is_linked
        and not problems.found
        and not any(sources[t.name] for t in graph.closure(target))
    ):
        problems.add(f"the sources of {target.name} are all headers.", target.location)


def _check_include_dirs(
    target: Target, root: Path, generated: Generated, problems: Problems
) -> None:
    for folder in target.include_dirs:
        prefix = f"{os.path.normpath(folder.text)}/"
        if not (root / folder.text).is_dir() and not any(
            n.startswith(prefix) for n in generated.paths
        ):
            hint = "Paths start from the folder of wheelkiln.yaml, and are written with /."
            problems.add(f"the folder {folder.text} does not exist.", folder.location, hint)


def _check_flags(resolved: Settings, graph: Graph, problems: Problems) -> None:
    listed_at = resolved.location(settings.CUDA_CAPABILITIES) or "its default"
    for flag in user_flags(resolved, graph.targets.values()):
        if _TARGET_FLAG.fullmatch(flag.text):
            problems.add(
                f"{flag.text} chooses GPUs, and so does cuda.capabilities ({listed_at}).",
                flag.location,
                "Remove the flag, and list its GPUs in cuda.capabilities.",
            )
    if resolved[settings.BACKEND_ARGS]:
        message = "backend_args is for other backends, and this project has wheelkiln's."
        problems.add(message, resolved.location(settings.BACKEND_ARGS), "Remove it.")
    if resolved[settings.DEBUG_ARCHIVE] and resolved[settings.STRIP] == "off":
        message = (
            f"debug_archive strips the wheel, which {resolved.location(settings.STRIP)} forbids."
        )
        problems.add(message, resolved.location(settings.DEBUG_ARCHIVE), "Remove one of the two.")


def _check_abi3(resolved: Settings, python: Interpreter) -> None:
    abi3, location = resolved[settings.ABI3], resolved.location(settings.ABI3)
    if abi3 and python.is_free_threaded:
        raise ConfigError("a free-threaded Python has no abi3.", location, "Add --set abi3=off")
    if abi3 and not 2 <= int(abi3[2:]) <= python.version[1]:
        message = f"abi3 must be from 3.2 to 3.{python.version[1]}, the Python that builds it."
        raise ConfigError(message, location, "Lower it, or build with a later Python.")


def _check_cuda_paths(root: Path, sources: Sources, by_clang: bool, problems: Problems) -> None:
    for source in (s for listed in sources.values() for s in listed if s.language == "cuda"):
        if by_clang:
            unfit = _UNFIT_FOR_CLANG.search(os.path.basename(source.path))
        else:
            unfit = _UNFIT_FOR_NVCC.search(source.path) or re.search(r"`|\$[({]", str(root))
        if unfit:
            compiler, part = ("clang", "fatbinary") if by_clang else ("nvcc", "shell")
            message = f"{compiler} cannot take {root / source.path}: its {part} acts on {unfit[0]}."
            problems.add(message, source.location, "Rename it.")


def _locate(
    deps: Mapping[str, Located], context: Context, graph: Graph, problems: Problems
) -> dict[str, Dependency]:
    own = [name for name, target in graph.targets.items() if not target.is_extension]
    found = {}
    for name, dep in deps.items():
        with problems.gathering():
            found[name] = libraries.locate(dep, context, own)
    return found


def _with_external_sources(build: Build, name: str) -> list[Source]:
    target = build.graph.targets[name]
    brought = build.dependencies_of(target).values() if target.is_extension else ()
    paths = (path for dependency in brought for path in dependency.sources)
    named = (
        Source(f"__external__/{os.path.basename(p)}", p, "c++", target.location) for p in paths
    )
    return [*build.sources[name], *named]
