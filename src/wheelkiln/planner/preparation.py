"""Gathers sources, compilers and outside libraries, and refuses a build that cannot work."""

import os
from collections.abc import Mapping
from pathlib import Path

from wheelkiln.config import Project, Settings, Target
from wheelkiln.errors import ConfigError, Located, Problems
from wheelkiln.planner import facts, operators, validation
from wheelkiln.planner.build import Build
from wheelkiln.planner.configuration import Configuration
from wheelkiln.planner.drivers import Driver, HostDriver
from wheelkiln.planner.generate import Generated
from wheelkiln.planner.graph import Graph
from wheelkiln.planner.optional import without_unsuited
from wheelkiln.planner.options import links_cxx_runtime_statically
from wheelkiln.planner.prebuilt import Vendored, prebuilt_of
from wheelkiln.planner.sources import EXTERNAL, Source, Sources, sources_of
from wheelkiln.planner.stacks.model import GpuStack
from wheelkiln.platforms import Platform
from wheelkiln.toolchain import frameworktoolkit, libraries
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.choice import Toolchain
from wheelkiln.toolchain.hosts.compilers import dotted
from wheelkiln.toolchain.libraries.model import Context, Dependency
from wheelkiln.toolchain.python.interpreter import choose_python


def prepare(
    project: Project,
    resolved: Settings,
    env: BuildEnv,
    configuration: Configuration,
    directory: str,
    generated: Generated,
) -> tuple[Build | None, list[str]]:
    """Find all that a build in `directory` needs, which is None if there is nothing to compile.

    The list has a sentence about each optional target that is left out.
    """
    context = Context(env, resolved, project=project)
    suited, left_out = _without_unsuited_targets(configuration, context)
    configuration = configuration._replace(targets=tuple(suited))
    build = _prepare(project, resolved, env, configuration, directory, generated)
    _require_compared_version(configuration, context)
    return build, left_out


def _choose_for_gpu_code(configuration: Configuration, context: Context) -> Toolchain:
    """Return the compilers that a build with a GPU stack has for that stack's language."""
    assert configuration.gpu_stack
    languages = {"c++", configuration.gpu_stack.language}
    return frameworktoolkit.choose(context, languages, libraries.used_by(configuration.targets))


def _without_unsuited_targets(
    configuration: Configuration, context: Context
) -> tuple[list[Target], list[str]]:
    """Return the targets without the optional ones that suit none of the build's GPUs."""

    def suits(target: Target) -> bool:
        cuda = _choose_for_gpu_code(configuration, context).cuda
        assert cuda  # Any other build has lost its optional targets already.
        return cuda.has_gpu_for(target.capabilities, target.location)

    return without_unsuited(configuration.targets, suits)


def _require_compared_version(configuration: Configuration, context: Context) -> None:
    """Raise ConfigError unless the toolkit has the version that `when` was decided with."""
    assert context.project
    stack = configuration.gpu_stack
    conditions = facts.conditions_of(context.project, context.settings)
    comparisons = [
        each for each in conditions if stack and each.clauses and each.name == stack.name
    ]
    if not stack or not comparisons:
        return
    toolchain = _choose_for_gpu_code(configuration, context)
    if not toolchain.cuda:  # Which ROCm is found depends on no setting that `when` can change.
        return
    assumed = configuration.settings.facts
    actual = assumed.knowing(cuda=toolchain.cuda.toolkit.version[:2])
    if actual.true_among(comparisons) != assumed.true_among(comparisons):
        raise ConfigError(
            f"{comparisons[0]} was decided for one toolkit, and the settings that follow from it"
            f" need CUDA {dotted(toolchain.cuda.toolkit.version)}, which decides it otherwise.",
            "Choose one with cuda.version, or correct cuda.capabilities.",
            at=comparisons[0].location,
        )


def _prepare(
    project: Project,
    resolved: Settings,
    env: BuildEnv,
    configuration: Configuration,
    directory: str,
    generated: Generated,
) -> Build | None:
    """Find all that the configuration's targets need. Return None if there is nothing to compile.

    The problems of the project itself are raised together, before any compiler is looked for.
    """
    problems = Problems()
    stack = configuration.gpu_stack
    declared = Graph(configuration.targets)
    targets = declared.needed()
    sources = {}
    vendored = {}
    for target in targets:
        sources[target.name] = sources_of(target, env.root, generated.for_globs, problems)
        if target.is_vendored:
            vendored[target.name] = prebuilt_of(target, env.root, resolved.platform, problems)
    if stack:
        _refuse_cross_cmake(stack, targets, env.root, resolved.platform, problems)
        targets = [_with_runtime(each, stack, env.root, sources, vendored) for each in targets]
    graph = Graph(targets)
    validation.check_targets(graph, sources, configuration, env, generated, problems)
    validation.check_settings(resolved, stack, graph, sources, problems)
    with problems.gathering():
        python = choose_python(env, resolved)
        validation.check_abi3(resolved, python.version)
    problems.raise_any()
    if not targets:
        return None

    deps = _outside_deps(graph)
    toolchain = frameworktoolkit.choose(
        Context(env, resolved, project=project),
        _languages(graph, sources, deps, stack),
        libraries.used_by(targets),
    )
    toolkit = toolchain.cuda.toolkit if toolchain.cuda else None
    dependencies = _locate(deps, Context(env, resolved, toolkit, project), declared, problems)
    resolved = libraries.with_cxx_standard(resolved, dependencies.values())
    drivers = _drivers(toolchain, stack, resolved)
    if links_cxx_runtime_statically(toolchain.host) and "c++" in drivers:
        dependencies = {name: _for_older_libstdcxx(each) for name, each in dependencies.items()}
    _check_paths(sources, drivers, env.root, problems)
    problems.raise_any()

    build = Build(
        env=env,
        settings=resolved,
        directory=directory,
        graph=graph,
        sources=sources,
        generated=generated,
        vendored=vendored,
        dependencies=dependencies,
        toolchain=toolchain,
        gpu_stack=stack,
        drivers=drivers,
        python=python,
        packages=_importable_places(project),
    )
    return operators.with_empty_modules(_with_sources_of_dependencies(build))


def _importable_places(project: Project) -> dict[str, str]:
    """Return the places of the packages, and of those `files` that are packages at the top."""
    packages = project.package_paths()
    places = {}
    for path, place in project.package_places().items():
        if path in packages or ("/" not in place and (project.root / path).is_dir()):
            places[path] = place
    return places


def _has_cmake_sources(target: Target, stack: GpuStack, root: Path) -> bool:
    """Return whether the target's CMake project has any file in the stack's language."""
    source = target.cmake_source
    return source is not None and any((root / source.text).rglob(f"*{stack.suffix}"))


def _refuse_cross_cmake(
    stack: GpuStack, targets: list[Target], root: Path, platform: Platform, problems: Problems
) -> None:
    """Add a problem for each CMake project with GPU code in a build for another architecture.

    CMake would take the runtime for this machine from the toolkit's own directories.
    """
    if platform.is_host:
        return
    for target in targets:
        source = target.cmake_source
        if source and _has_cmake_sources(target, stack, root):
            problems.add(
                f"{source.text} has {stack.title} code, which is not cross-compiled through CMake.",
                f"List its files under sources, or build on an {platform.cpu} machine.",
                at=source.location,
            )


def _with_runtime(
    target: Target, stack: GpuStack, root: Path, sources: Sources, vendored: Mapping[str, Vendored]
) -> Target:
    """Return the target with the stack's runtime among its deps, if any of its code needs that."""
    # The first of these lines is blamed if the runtime cannot be found.
    locations = [each.location for each in sources[target.name] if each.language == stack.language]
    for dep in target.deps:
        is_own_library = dep.text in sources
        if libraries.condition_of(dep.text) == stack.name and not is_own_library:
            locations.append(dep.location)
    if target.is_vendored:
        has_prebuilt_code = any(map(stack.is_used_by, vendored[target.name].libraries))
        if has_prebuilt_code or _has_cmake_sources(target, stack, root):
            locations.append(target.location)
    if not locations:
        return target
    return target._replace(deps=(*target.deps, Located(stack.runtime, locations[0])))


def _outside_deps(graph: Graph) -> dict[str, Located]:
    """Return the deps of all targets that are no libraries of the project, by lower-case name."""
    deps = {}
    for target in graph.targets.values():
        for dep in graph.outside_deps(target):
            deps[dep.text.lower()] = dep
    return deps


def _languages(
    graph: Graph, sources: Sources, deps: Mapping[str, Located], stack: GpuStack | None
) -> set[str]:
    """Return the languages for which the build needs a compiler."""
    languages = {source.language for listed in sources.values() for source in listed}
    if not languages:  # Prebuilt files alone still need a linker.
        languages.add("c")
    # It is not known which languages a CMake project will ask for.
    has_cmake = any(target.cmake for target in graph.targets.values())
    if has_cmake:
        languages |= {"c", "c++"}
    if stack:
        uses_libraries = any(libraries.condition_of(name) == stack.name for name in deps)
        if has_cmake or (uses_libraries and stack.has_libraries_in_toolkit):
            languages.add(stack.language)
    return languages


def _locate(
    deps: Mapping[str, Located], context: Context, declared: Graph, problems: Problems
) -> dict[str, Dependency]:
    """Find each outside library. Those that cannot be found become problems."""
    own_libraries = [name for name, target in declared.targets.items() if not target.is_extension]
    dependencies = {}
    for name, dep in deps.items():
        with problems.gathering():
            dependencies[name] = libraries.locate(dep, context, own_libraries)
    return libraries.with_shared_openmp(dependencies)


def _drivers(toolchain: Toolchain, stack: GpuStack | None, resolved: Settings) -> dict[str, Driver]:
    """Return the driver of each compiler in the toolchain, by language."""
    drivers: dict[str, Driver] = {}
    for language, compiler in toolchain.host.compilers.items():
        drivers[language] = HostDriver(compiler, language, resolved)
    if stack:
        gpu_driver = stack.driver(toolchain, resolved)
        if gpu_driver:
            drivers[stack.language] = gpu_driver
    return drivers


def _check_paths(
    sources: Sources, drivers: Mapping[str, Driver], root: Path, problems: Problems
) -> None:
    """Add a problem for each source whose path its compiler cannot take."""
    for listed in sources.values():
        for source in listed:
            message = drivers[source.language].path_problem(root, source)
            if message:
                problems.add(message, "Rename it.", at=source.location)


def _for_older_libstdcxx(dependency: Dependency) -> Dependency:
    """Return a framework with the source that its users need, since they cannot link conda's."""
    if not dependency.shares_cxx_runtime:
        return dependency
    return dependency._replace(runtime_sources=(libraries.FOR_OLDER_LIBSTDCXX,))


def _with_sources_of_dependencies(build: Build) -> Build:
    """Return the build with sources such as nanobind's added to each binary that needs them."""
    sources = {name: list(listed) for name, listed in build.sources.items()}
    for target in build.graph.targets.values():
        paths: list[str] = []
        for dependency in build.dependencies_of(target):
            if target.is_extension:
                paths += dependency.sources
            if target.is_extension or (target.shared and sources[target.name]):
                paths += dependency.runtime_sources
        for path in dict.fromkeys(paths):
            name = EXTERNAL + os.path.basename(path)
            sources[target.name].append(Source(name, path, "c++", target.location))
    return build._replace(sources=sources)
