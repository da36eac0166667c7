"""`needs`: what a wheel takes from outside, and what of that is unmet. Nothing in it is run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.audit.loading import packages, providers, requirements
from wheelkiln.audit.loading.packages import Package
from wheelkiln.audit.loading.resolution import LIBRARY, REQUIREMENT, Resolution, Unmet
from wheelkiln.binary.sections import Unreadable
from wheelkiln.gpu.nvidia import drivers
from wheelkiln.toolchain.hosts.compilers import dotted, parse_version
from wheelkiln.wheel.archive import open_archive
from wheelkiln.wheel.policies import Policy, policy_of

_SYSTEM_VERSIONS = {"GLIBC": "glibc", "GLIBCXX": "libstdc++", "CXXABI": "cxxabi"}
_NAMED_VERSIONS = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}


class Needs(NamedTuple):
    path: Path
    oldest: Mapping[str, str]
    libraries: Mapping[str, str]  # from elsewhere, each with what brings it, or "" for nothing
    unmet: Sequence[Unmet]
    not_checked: Sequence[str]


def needs_of(
    breakdown: Breakdown, provided: Sequence[str] = (), beside: Sequence[Path] = ()
) -> Needs:
    """`breakdown` was made `with_dynamic`. `beside` names other wheels, or environments."""
    with ExitStack() as stack:
        wheel = packages.of_wheel(stack.enter_context(open_archive(breakdown.path)))
        for member in breakdown.members:
            damage = Unreadable(member.unloadable) if member.unloadable else None
            wheel.binaries[member.name] = damage or member.dynamic
        others = packages.by_name(beside, stack)
        others.pop(wheel.name, None)
        is_whole, policy = any(map(packages.site_directories, beside)), _policy(wheel)
        resolved = Resolution(wheel, policy, provided, others, is_whole=is_whole)
    damaged = [m for m in breakdown.members if m.unloadable]
    return Needs(
        breakdown.path,
        dict(_oldest(wheel, breakdown, policy)),
        dict(sorted(resolved.outside.items())),
        [
            *_unmet_requirements(wheel, others, is_whole),
            *(Unmet(m.name, LIBRARY, m.name, f"it {m.unloadable}") for m in damaged),
            *resolved.unmet,
        ],
        [
            *_beyond_reading(breakdown, resolved),
            *resolved.unchecked,
            *_not_given(wheel, others, is_whole),
        ],
    )


def _policy(wheel: Package) -> Policy:
    """A wheel without a Linux tag is `check`'s to refuse. Its binaries are still followed."""
    stated = (policy_of(tag.platform) for tag in wheel.tags)
    policy = next(filter(None, stated), None) or policy_of("linux_any")
    assert policy
    return policy


def _oldest(wheel: Package, breakdown: Breakdown, policy: Policy) -> Iterator[tuple[str, str]]:
    binaries = breakdown.binaries.values()
    versions = {
        _NAMED_VERSIONS.get(version, version)
        for binary in binaries
        for library, listed in binary.versions_needed.items()
        if policy.provides(library)
        for version in listed
    }
    for prefix, name in _SYSTEM_VERSIONS.items():
        if numbers := [parse_version(v) for v in versions if re.match(rf"{prefix}_\d", v)]:
            yield name, dotted(max(numbers))
    if python := requirements.oldest_python(wheel):
        yield "python", python
    if levels := [binary.x86_level for binary in binaries if binary.cpu == "x86_64"]:
        yield "cpu_level", f"x86-64-v{max(levels)}" if max(levels) > 1 else "x86-64"
    majors = filter(None, (providers.cuda_major(name) for b in binaries for name in b.needed))
    if branches := set(
        filter(None, (breakdown.oldest_driver, *map(drivers.for_cuda_major, majors)))
    ):
        yield "driver", str(max(branches))
    if runtimes := {providers.rocm_major(name) for b in binaries for name in b.needed} - {None}:
        yield "rocm", " or ".join(sorted(map(str, runtimes)))
    if targets := breakdown.target_ids:
        yield "amd_targets", ", ".join(targets)


def _unmet_requirements(
    wheel: Package, others: Mapping[str, Package], is_whole: bool
) -> Iterator[Unmet]:
    metadata = next((m for m in wheel.files.values() if m.endswith(".dist-info/METADATA")), "")
    for wanted in requirements.in_force(wheel, others):
        if found := others.get(canonicalize_name(wanted.name)):
            reason = requirements.mismatch(wanted, found, wheel)
        else:
            reason = "it is not installed" * is_whole
        if reason:
            yield Unmet(metadata, REQUIREMENT, f"{wanted.name}{wanted.specifier}", reason)


def _not_given(wheel: Package, others: Mapping[str, Package], is_whole: bool) -> Iterator[str]:
    names = {canonicalize_name(wanted.name) for wanted in requirements.in_force(wheel, others)}
    if others and not is_whole and (absent := sorted(names - others.keys())):
        yield f"requirements that were not given: {', '.join(absent)}"


def _beyond_reading(breakdown: Breakdown, resolved: Resolution) -> Iterator[str]:
    if resolved.not_at_hand:
        yield f"the symbols of {', '.join(sorted(resolved.not_at_hand))}"
    systems = {"pe": "Windows", "a macOS binary": "macOS"}
    for kind, system in systems.items():
        if count := sum(member.format == kind for member in breakdown.members):
            yield f"{count} {'binary' if count == 1 else 'binaries'} for {system}"
    if names := list(breakdown.unreadable):
        others = f" and {len(names) - 1} more" * (len(names) > 1)
        yield f"the driver for any GPU code in {names[0]}{others}, which could not be read"
