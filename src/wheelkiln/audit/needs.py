"""Finds what a wheel needs from outside, and what of that is unmet. Nothing in the wheel is run."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.audit.buildview import BuildView, list_views
from wheelkiln.audit.loading import interpreter, providers, requirements, systems
from wheelkiln.audit.loading.frameworks import find_releases
from wheelkiln.audit.loading.otherloaders import Verdicts, as_on_linux
from wheelkiln.audit.loading.othersystems import describe_doubts, resolve_other_systems
from wheelkiln.audit.loading.packages import (
    OtherPackages,
    Package,
    WheelPackage,
    open_other_packages,
)
from wheelkiln.audit.loading.resolution import (
    LIBRARY,
    RELEASE,
    REQUIREMENT,
    SYSTEM,
    Providers,
    UnmetNeed,
    resolve_binaries,
)
from wheelkiln.binary import stringabi
from wheelkiln.binary.model import LINUX, MACOS, WINDOWS, Binary
from wheelkiln.gpu.nvidia import drivers
from wheelkiln.toolchain.hosts.compilers import dotted, parse_version
from wheelkiln.wheel.builds import TITLES, Build, Release, find_refusal, pick
from wheelkiln.wheel.policies import Policy, policy_of
from wheelkiln.wheel.wheelfile import WheelFile

# The key in `Needs.minimums` for each prefix of the system's symbol versions.
_KEYS_BY_VERSION_PREFIX = {"GLIBC": "glibc", "GLIBCXX": "libstdc++", "CXXABI": "cxxabi"}
# Symbol versions without a number, and the release that added each.
_NAMED_VERSIONS = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}
_NO_OTHERS = OtherPackages({}, is_whole_environment=False)


class Needs(NamedTuple):
    """What one wheel needs of the machine and the environment that it is installed in."""

    path: Path
    minimums: Mapping[str, str]  # such as {"glibc": "2.28", "python": "3.11"}
    libraries: Providers  # those from outside the wheel, each with what provides it, or None
    unmet: Sequence[UnmetNeed]
    not_checked: Sequence[str]  # what could not be known, in words
    builds: Sequence[Build] = ()  # all of the wheel's, if it has several
    picked: Build | None = None  # the one of those that was judged, if a framework was given


def find_needs(
    file: WheelFile,
    breakdown: Breakdown,
    provided_libs: Sequence[str] = (),
    beside: Sequence[Path] = (),
) -> Needs:
    """Return what a wheel needs, and what of that is unmet once it is installed.

    `breakdown` is that wheel's, with its binaries. `provided_libs` has patterns for libraries that
    the user's machine has. `beside` names the other wheels or environments to resolve against.
    If a framework is among those, the build that it would get is judged, and otherwise every build.
    """
    views = list_views(file)
    builds = [view.build for view in views if view.build]
    with ExitStack() as stack:
        whole = WheelPackage(file)
        others = open_other_packages(beside, whole, stack)
        installed = find_releases(others.by_name.values())
        picked = None
        if any(build.release_of(framework) for build in builds for framework in installed):
            picked = pick(builds, installed)
            views = [view for view in views if view.build is picked]
        results = []
        for view in views:
            shown = view.show_breakdown(breakdown)
            needs = find_needs_of_build(file, view, shown, provided_libs, others)
            results.append(needs._replace(unmet=[*needs.unmet, *_ask_python(whole, shown)]))

    needs = results[0]
    if len(results) > 1:
        judged = _without_spares(whole, breakdown)
        needs = _combine(results, _find_minimums(whole, judged, _find_policy(whole)))
    if picked:
        needs = needs._replace(
            unmet=[*_list_refusals(picked, installed), *needs.unmet],
            not_checked=[*needs.not_checked, *_describe_left_out(picked, builds)],
        )
    return needs._replace(builds=builds, picked=picked) if len(builds) > 1 else needs


def find_needs_of_build(
    file: WheelFile,
    view: BuildView,
    breakdown: Breakdown,
    provided_libs: Sequence[str],
    others: OtherPackages = _NO_OTHERS,
) -> Needs:
    """Return what one build of a wheel needs. `breakdown` is the one that its view shows."""
    wheel = WheelPackage(file, view.members)
    judged = _without_spares(wheel, breakdown)
    damaged = [
        UnmetNeed(member.name, LIBRARY, member.name, f"it {member.unloadable}")
        for member in judged.members
        if member.unloadable
    ]

    policy = _find_policy(wheel)
    systems.prepare_packages(LINUX, wheel, judged, others)
    resolution = resolve_binaries(wheel, policy, provided_libs, others)
    verdicts = resolve_other_systems(wheel, judged, provided_libs, others)

    required = requirements.list_certain_requirements(wheel, others)
    unmet = []
    for requirement in required:
        reason = _explain_unmet_requirement(requirement, wheel, others)
        if reason:
            name = f"{requirement.name}{requirement.specifier}"
            unmet.append(UnmetNeed(f"{file.dist_info}/METADATA", REQUIREMENT, name, reason))

    unread_libraries = {*resolution.unread_libraries, *verdicts.unread_libraries}
    not_checked = _describe_unread_files(breakdown, judged, unread_libraries)
    not_checked += resolution.not_checked
    not_checked += _describe_unknowns(verdicts)
    not_checked += _describe_requirements_not_given(required, others)
    libraries = {**resolution.external_libraries, **verdicts.external_libraries}
    return Needs(
        path=file.path,
        minimums=_find_minimums(wheel, judged, policy),
        libraries=dict(sorted(libraries.items())),
        unmet=[*unmet, *damaged, *resolution.unmet, *dict.fromkeys(verdicts.unmet)],
        not_checked=not_checked,
    )


def _without_spares(wheel: Package, breakdown: Breakdown) -> Breakdown:
    """Return the breakdown without the binaries for systems that the wheel is not for."""
    return systems.with_binaries_for(breakdown, *systems.list_judged_systems(wheel.tags, breakdown))


def _ask_python(wheel: Package, breakdown: Breakdown) -> list[UnmetNeed]:
    """Return what the extensions and their libraries need of Python, and would not get."""
    binaries = _without_spares(wheel, breakdown).binaries
    unmet = interpreter.find_unmet_needs(wheel.tags, wheel.requires_python, binaries)
    return [need for need in unmet if interpreter.is_loaded_with_extension(need.member, binaries)]


def _combine(results: Sequence[Needs], minimums: Mapping[str, str]) -> Needs:
    """Return the needs of several builds together, each of them once."""
    libraries: dict[str, str | None] = {}
    for needs in results:
        libraries.update(needs.libraries)
    return Needs(
        path=results[0].path,
        minimums=minimums,
        libraries=dict(sorted(libraries.items())),
        unmet=list(dict.fromkeys(need for needs in results for need in needs.unmet)),
        not_checked=list(dict.fromkeys(note for needs in results for note in needs.not_checked)),
    )


def _list_refusals(build: Build, installed: Mapping[str, Release]) -> list[UnmetNeed]:
    """Return an unmet need for each release under which a launcher refuses one of the binaries."""
    refusals = []
    for launcher in build.binaries:
        for release in build.releases:
            present = installed.get(release.framework)
            if not present:
                continue
            refusal = find_refusal(build, launcher, {release.framework: present})
            if refusal:
                title = TITLES[release.framework]
                reason = f"it refuses to load under {title} {present.version}: {refusal}"
                refusals.append(UnmetNeed(launcher, RELEASE, f"{title} {release.span}", reason))
    return refusals


def _describe_left_out(picked: Build, builds: Sequence[Build]) -> list[str]:
    """Return a note on the binaries that only other builds have, as a CPU build lacks kernels."""
    left_out = {launcher for build in builds for launcher in build.binaries} - set(picked.binaries)
    if not left_out:
        return []
    return [f"{', '.join(sorted(left_out))}, which only other builds have"]


def _find_policy(wheel: Package) -> Policy:
    """Return the policy of the wheel's first Linux tag, which lists the system's libraries."""
    for tag in wheel.tags:
        policy = policy_of(tag.platform)
        if policy:
            return policy
    # Refusing a wheel with only ELF files under another tag is left to `check`.
    plain_linux = policy_of("linux_any")
    assert plain_linux
    return plain_linux


def _find_minimums(wheel: Package, breakdown: Breakdown, policy: Policy) -> dict[str, str]:
    """Return the least that a machine must have: system libraries, Python, CPU and GPU stack."""
    binaries = systems.with_binaries_for(breakdown, LINUX).binaries.values()
    minimums = _find_system_minimums(binaries, policy)
    for system in (WINDOWS, MACOS):
        minimums |= _find_other_system_minimums(wheel, breakdown, system)

    string_abi = _find_string_abi(binaries, policy)
    if string_abi:
        minimums["string_abi"] = string_abi

    python = requirements.find_oldest_python(wheel)
    if python:
        minimums["python"] = python.number

    x86_levels = [binary.x86_level for binary in binaries if binary.cpu == "x86_64"]
    if x86_levels:
        level = max(x86_levels)
        minimums["cpu_level"] = f"x86-64-v{level}" if level > 1 else "x86-64"
    return minimums | _find_gpu_minimums(breakdown)


def _find_system_minimums(binaries: Collection[Binary], policy: Policy) -> dict[str, str]:
    """Return the newest symbol version that any binary needs of glibc and of libstdc++."""
    needed_versions: set[str] = set()
    for binary in binaries:
        for library, versions in binary.versions_needed.items():
            if policy.provides(library):
                needed_versions.update(_NAMED_VERSIONS.get(name, name) for name in versions)

    minimums = {}
    for prefix, key in _KEYS_BY_VERSION_PREFIX.items():
        numbered = [version for version in needed_versions if re.match(rf"{prefix}_\d", version)]
        if numbered:
            newest = max(parse_version(version) for version in numbered)
            minimums[key] = dotted(newest)
    return minimums


def _find_other_system_minimums(
    wheel: Package, breakdown: Breakdown, system: str
) -> dict[str, str]:
    """Return the version of Windows or macOS that the binaries ask for, and their architectures."""
    binaries = systems.with_binaries_for(breakdown, system).binaries
    architectures = systems.list_judged_architectures(wheel.tags, system, binaries)
    versions = []
    for binary in binaries.values():
        for built in filter(None, map(binary.slice_for, architectures)):
            # That a universal binary asks for 11.0 on arm64 shuts out no machine.
            is_implied = system == MACOS and built.oldest_system <= systems.first_macos_for(
                built.cpu
            )
            if built.oldest_system and not (is_implied and len(architectures) > 1):
                versions.append(built.oldest_system)

    minimums = {}
    if versions:
        minimums[system.lower()] = dotted(max(versions))
    if architectures:
        minimums["architecture"] = " or ".join(architectures)
    return minimums


def _find_string_abi(binaries: Collection[Binary], policy: Policy) -> str | None:
    """Return the string ABI that the C++ libraries of other packages must have, if it shows."""
    imported = set()
    for binary in binaries:
        for symbol in binary.imports:
            if not symbol.is_weak and not policy.provides(symbol.library):
                imported.add(symbol.name)
    for binary in binaries:
        imported -= binary.exports.keys()
    return stringabi.string_abi_of(imported)


def _find_gpu_minimums(breakdown: Breakdown) -> dict[str, str]:
    """Return the NVIDIA driver, the ROCm and the AMD targets that the wheel needs, if any."""
    # Both the GPU code and the CUDA libraries that are linked can ask for a newer driver.
    driver_branches = [breakdown.oldest_driver]
    rocm_majors = set()
    for binary in breakdown.binaries.values():
        libraries = binary.needed if binary.system == LINUX else map(as_on_linux, binary.needed)
        for library in libraries:
            cuda_major = providers.cuda_major_of(library)
            if cuda_major:
                driver_branches.append(drivers.for_cuda_major(cuda_major))
            rocm_major = providers.rocm_major_of(library)
            if rocm_major is not None:
                rocm_majors.add(str(rocm_major))

    minimums = {}
    known_branches = [branch for branch in driver_branches if branch]
    if known_branches:
        minimums["driver"] = str(max(known_branches))
    if rocm_majors:
        minimums["rocm"] = " or ".join(sorted(rocm_majors))
    if breakdown.target_ids:
        minimums["amd_targets"] = ", ".join(breakdown.target_ids)
    return minimums


def _explain_unmet_requirement(
    requirement: Requirement, wheel: Package, others: OtherPackages
) -> str | None:
    """Return why `others` do not meet a requirement of the wheel, or None if they may meet it."""
    package = others.by_name.get(canonicalize_name(requirement.name))
    if package:
        return requirements.explain_mismatch(requirement, package, wheel)
    if others.is_whole_environment:
        return "it is not installed"
    return None


def _describe_requirements_not_given(
    required: Sequence[Requirement], others: OtherPackages
) -> list[str]:
    """Return a note on the required packages that `--with` left out, if it named other wheels."""
    if not others.by_name or others.is_whole_environment:
        return []
    names = {canonicalize_name(requirement.name) for requirement in required}
    not_given = sorted(names - others.by_name.keys())
    if not not_given:
        return []
    return [f"requirements that were not given: {', '.join(not_given)}"]


def _describe_unknowns(verdicts: Verdicts) -> list[str]:
    """Return notes on what the files cannot tell about the binaries for Windows or macOS."""
    notes = [phrase for _kind, phrase in describe_doubts(verdicts.doubts)]
    if verdicts.optional_libraries:
        names = ", ".join(sorted(verdicts.optional_libraries))
        notes.append(f"libraries that are linked weakly or loaded on first use: {names}")
    if SYSTEM in verdicts.external_libraries.values():
        notes.append("the symbols of the system's libraries")
    return notes


def _describe_unread_files(
    breakdown: Breakdown, judged: Breakdown, unread_libraries: Collection[str]
) -> list[str]:
    """Return notes on what was not read: absent libraries, spare binaries and GPU code."""
    notes = []
    if unread_libraries:
        notes.append(f"the symbols of {', '.join(sorted(unread_libraries))}")

    spares = Counter(map(systems.system_of_member, breakdown.members))
    spares -= Counter(map(systems.system_of_member, judged.members))
    for system, count in spares.items():
        noun = "binary" if count == 1 else "binaries"
        notes.append(f"{count} {noun} for {system}")

    if breakdown.unreadable:
        members, *further_members = breakdown.unreadable
        if further_members:
            members += f" and {len(further_members)} more"
        notes.append(f"the driver for any GPU code in {members}, which could not be read")
    return notes
