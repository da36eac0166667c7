"""Gathers sources, compilers and outside libraries, and refuses a build that cannot work."""

import os
from collections.abc import Mapping
from pathlib import Path

from wheelkiln.config import Project, Settings, Target
from wheelkiln.errors import Located, Problems
from wheelkiln.planner import validation
from wheelkiln.planner.build import Build
from wheelkiln.planner.conditions import Conditions
from wheelkiln.planner.drivers import drivers_of
from wheelkiln.planner.generate import Generated
from wheelkiln.planner.graph import Graph
from wheelkiln.planner.prebuilt import Vendored, prebuilt_of
from wheelkiln.planner.sources import Source, Sources, sources_of
from wheelkiln.toolchain import choice, libraries
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.libraries import cuda, rocm
from wheelkiln.toolchain.libraries.model import Context, Dependency
from wheelkiln.toolchain.python.interpreter import choose_python


def prepare(
    project: Project,
    resolved: Settings,
    env: BuildEnv,
    conditions: Conditions,
    generated: Generated,
) -> Build | None:
    """None if there is nothing to compile."""
    problems = Problems()
    declared = Graph(conditions.targets)
    needed = declared.needed()
    sources = {t.name: sources_of(t, env.root, generated.paths, problems) for t in needed}
    platform, has_cuda = resolved.platform, "cuda" in conditions.true
    vendored = {
        t.name: prebuilt_of(t, env.root, platform, problems) for t in needed if t.is_vendored
    }
    on_gpu = {t.name for t in needed if has_cuda and _vendors_cuda(t, env.root, vendored)}
    if not platform.is_host:
        _refuse_cmake([t for t in needed if t.name in on_gpu], platform.cpu, problems)
    linked = [_with_cuda_runtime(t, sources, vendors_cuda=t.name in on_gpu) for t in needed]
    graph = Graph(_with_hip_runtime(t, sources, env) if conditions.has_rocm else t for t in linked)
    every_source = [source for listed in sources.values() for source in listed]
    validation.check_targets(graph, sources, conditions, env, generated, problems)
    if any(source.language == "cuda" for source in every_source):
        validation.check_relocatable_code(resolved, graph, problems)
    if conditions.has_rocm:
        validation.check_hip_flags(resolved, graph, problems)
    validation.check_flags(resolved, graph, problems)
    with problems.gathering():
        python = choose_python(env, resolved)
        validation.check_abi3(resolved, python)
    problems.raise_any()
    if not sources:
        return None
    deps = {dep.text.lower(): dep for t in graph.targets.values() for dep in graph.outside_deps(t)}
    languages = {source.language for source in every_source} or {"c"}
    if any(target.cmake for target in needed):  # It is not known which ones CMake will ask for.
        languages |= {"c", "c++", *({"cuda"} & conditions.true), *["hip"] * conditions.has_rocm}
    languages |= {"cuda"} & set(map(libraries.condition_of, deps))
    toolchain = choice.choose(env, resolved, languages)
    context = Context(env, resolved, toolchain.cuda.toolkit if toolchain.cuda else None, project)
    found = _locate(deps, context, declared, problems)
    resolved = libraries.with_cxx_standard(resolved, found.values())
    drivers = drivers_of(toolchain, resolved)
    for source in every_source:
        if fault := drivers[source.language].path_fault(env.root, source):
            problems.add(fault, "Rename it.", at=source.location)
    problems.raise_any()
    packages = project.package_places()
    build = Build(
        env,
        resolved,
        graph,
        sources,
        generated,
        found,
        toolchain,
        drivers,
        python,
        packages,
        vendored,
    )
    return build._replace(sources={n: _with_external_sources(build, n) for n in sources})


def _vendors_cuda(target: Target, root: Path, vendored: Mapping[str, Vendored]) -> bool:
    if not target.is_vendored:
        return False
    if any(library.has_gpu_code for library in vendored[target.name].libraries):
        return True
    source = target.cmake_source
    return bool(source and any((root / source.text).rglob("*.cu")))


def _refuse_cmake(with_cuda: list[Target], cpu: str, problems: Problems) -> None:
    """CMake would take the runtime for this machine from the toolkit's own directories."""
    for source in filter(None, (target.cmake_source for target in with_cuda)):
        message = f"{source.text} has CUDA code, which is not cross-compiled through CMake."
        hint = f"List its files under sources, or build on an {cpu} machine."
        problems.add(message, hint, at=source.location)


def _with_cuda_runtime(target: Target, sources: Sources, *, vendors_cuda: bool) -> Target:
    needs = [
        Located(cuda.RUNTIME, s.location) for s in sources[target.name] if s.language == "cuda"
    ]
    needs += [
        dep._replace(text=cuda.RUNTIME)
        for dep in target.deps
        if libraries.condition_of(dep.text) == "cuda" and dep.text not in sources
    ]
    needs += [Located(cuda.RUNTIME, target.location)] * vendors_cuda
    return target._replace(deps=(*target.deps, *needs[:1]))


def _has_hip(target: Target, sources: Sources, env: BuildEnv) -> bool:
    if any(source.language == "hip" for source in sources[target.name]):
        return True
    return bool(
        (directory := target.cmake_source) and any((env.root / directory.text).rglob("*.hip"))
    )


def _with_hip_runtime(target: Target, sources: Sources, env: BuildEnv) -> Target:
    if not _has_hip(target, sources, env):
        return target
    return target._replace(deps=(*target.deps, Located(rocm.RUNTIME.name, target.location)))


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
