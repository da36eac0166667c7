"""Makes the plan of one build. It follows from the present inputs alone, and writes nothing."""

import os
from collections.abc import Iterator, Mapping
from itertools import chain

from wheelkiln.config import Project, Settings
from wheelkiln.errors import ConfigError
from wheelkiln.planner import compiling, conditions, launcher, linking, operators, precompiled
from wheelkiln.planner.build import Build
from wheelkiln.planner.generate import plan_generated
from wheelkiln.planner.plan import Plan
from wheelkiln.planner.preparation import prepare
from wheelkiln.toolchain.buildenv import BuildEnv, tool_variables
from wheelkiln.toolchain.libraries import UNBUNDLED
from wheelkiln.toolchain.libraries.model import StableAbi
from wheelkiln.toolchain.python.interpreter import choose_python


def make_plan(
    project: Project, resolved: Settings, env: BuildEnv, directory: str, facts: Mapping[str, str]
) -> Plan:
    """`facts` are the keys of templates."""
    decided = conditions.decide(project, resolved, env)
    generated = plan_generated(project, env, directory, facts)
    build = prepare(project, resolved, env, decided, generated)
    plan = Plan(
        project.root,
        directory,
        build.python if build else choose_python(env, resolved),
        steps=tuple(generated.steps),
        files=generated.files,
        env=tool_variables(resolved),
        generated=generated.paths,
        decisions=decided.decisions,
    )
    return _with_subprojects(plan, operators.with_empty_modules(build)) if build else plan


def _with_subprojects(start: Plan, build: Build) -> Plan:
    """Until CMake has run, a plan lacks the libraries that it will install."""
    plan = _with_binaries(start, build)
    if not any(target.cmake for target in build.graph.targets.values()):
        return plan
    from wheelkiln.planner.cmake.configuration import subprojects

    return plan._replace(
        subprojects=subprojects(build, plan.launchers),
        with_installed=lambda installed: _with_binaries(start, build.with_installed(installed)),
    )


def _with_binaries(plan: Plan, build: Build) -> Plan:
    targets, deps = list(build.graph.targets.values()), build.dependencies.values()
    compiled = {target.name: list(compiling.compile_steps(build, target)) for target in targets}
    linked = [linking.link(build, target, compiled) for target in linking.linked_targets(build)]
    linked += (linking.ship(build, shipped) for shipped in build.shipped.values())
    steps = (plan.steps, *compiled.values(), *(binary.steps for binary in linked))
    used = (build.toolchain, *(dep.description for dep in deps if dep.description))
    launchers, warnings = launcher.by_language(build)
    if driver := build.cuda:
        warnings += filter(None, map(driver.coverage_warning, targets))
    for warning in (compiling.gil_warning, precompiled.warning):
        warnings += filter(None, (warning(build, target) for target in targets))
    headers = filter(None, (precompiled.of(build, target) for target in targets))
    texts = (
        plan.files,
        build.written,
        *(binary.files for binary in linked),
        *(h.files for h in headers),
    )
    return plan._replace(
        toolchain=build.toolchain,
        versions={name: version for dep in deps for name, version in dep.versions.items()},
        stable_abis=tuple(_stable_abis(build)),
        steps=tuple(chain.from_iterable(steps)),
        files={path: text for files in texts for path, text in files.items()},
        binaries=_binaries(build),
        debug_files=tuple(binary.debug_file for binary in linked if binary.debug_file),
        extensions={linking.member_name(build, t): t.location for t in targets if t.is_extension},
        launchers=launchers,
        requirements=tuple(sorted({text for dep in deps for text in dep.requirements})),
        rpaths=tuple(path for dep in deps for path in dep.rpaths),
        unbundled=(*UNBUNDLED, *(pattern for dep in deps for pattern in dep.unbundled)),
        decisions=(*plan.decisions, *(f"Using {tool}" for tool in used)),
        warnings=tuple(warnings),
        library_directories=tuple(_library_directories(build)),
    )


def _stable_abis(build: Build) -> Iterator[tuple[str, StableAbi]]:
    for target in linking.linked_targets(build):
        abis = (dep.stable_abi for dep in build.dependencies_of(target).values())
        yield from ((linking.member_name(build, target), abi) for abi in abis if abi)


def _binaries(build: Build) -> dict[str, str]:
    binaries: dict[str, str] = {}
    for target in linking.linked_targets(build):
        if (member := linking.member_name(build, target)) in binaries:
            message = f"two targets would both be {member}."
            raise ConfigError(message, "Rename one.", at=target.location)
        binaries[member] = linking.binary_path(build, target)
    linking.refuse_equal_sonames(build)
    return binaries | {each.member: each.path for each in build.shipped.values() if each.member}


def _library_directories(build: Build) -> Iterator[str]:
    """Where the loader would have looked, had the libraries stayed where they were."""
    for library in (shipped.library for shipped in build.shipped.values()):
        yield (origin := os.path.dirname(build.env.root / library.path))
        for path in library.rpaths:
            yield path.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
    for vendored in build.vendored.values():
        yield from vendored.library_directories
