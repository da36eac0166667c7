"""Compares a wheel's requirements with the packages that it is to be used with."""

import re

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelkiln.audit.loading.frameworks import DISTRIBUTIONS
from wheelkiln.audit.loading.packages import OtherPackages, Package
from wheelkiln.platforms import machine_markers
from wheelkiln.python import (
    MarkerEnvironment,
    PythonVersion,
    applies,
    marker_environments,
    versions_for,
)
from wheelkiln.wheel.policies import policy_of
from wheelkiln.wheel.tags import PURE, Tags, on_platform

# A clause of Requires-Python that shuts out all older versions.
_LOWER_BOUND = re.compile(r"(?:>=|~=|==)\s*(3\.\d{1,2})")


def find_oldest_python(package: Package) -> PythonVersion | None:
    """Return the oldest Python that a package's tags and Requires-Python allow.

    Return None if neither names a minor version.
    """
    bounds = [PythonVersion.parse(text) for text in _LOWER_BOUND.findall(package.requires_python)]
    tagged_versions = versions_for(package.tags)
    if tagged_versions:
        bounds.append(min(tagged_versions))
    oldest = max(bounds, default=None)
    # A tag such as py3 starts at 3.0, which says nothing.
    return oldest if oldest and oldest.minor > 0 else None


def list_possible_requirements(package: Package, wheel: Package) -> list[Requirement]:
    """Return the requirements of `package` that apply somewhere that `wheel` installs.

    Those of its extras count too.
    """
    environments = _list_environments(wheel)
    extras = ["", *package.extras]
    possible = []
    for requirement in package.requirements:
        for environment in environments:
            if any(applies(requirement, environment, extra) for extra in extras):
                possible.append(requirement)
                break
    return possible


def list_certain_requirements(wheel: Package, others: OtherPackages) -> list[Requirement]:
    """Return the wheel's requirements that apply wherever it is installed together with `others`.

    Those of its extras do not count.
    """
    environments = _list_environments(wheel)
    for package in others.by_name.values():
        pythons = {version.number for version in versions_for(package.tags)}
        shared = [
            environment for environment in environments if environment["python_version"] in pythons
        ]
        if shared:  # A package that shares no Python with the rest narrows nothing.
            environments = shared

    certain = []
    for requirement in wheel.requirements:
        if all(applies(requirement, environment) for environment in environments):
            certain.append(requirement)
    return certain


def find_required_packages(wheel: Package, others: OtherPackages) -> list[Package]:
    """Return the packages among `others` that the wheel or one of its extras requires.

    A framework counts too if the wheel imports it. Some leave it to the user to choose a build.
    """
    packages = []
    for requirement in list_possible_requirements(wheel, wheel):
        package = others.by_name.get(canonicalize_name(requirement.name))
        if package and package not in packages:
            packages.append(package)
    for framework, distributions in DISTRIBUTIONS.items():
        for name, package in others.by_name.items():
            is_unrequired = distributions.fullmatch(name) and package not in packages
            if is_unrequired and wheel.imports(framework):
                packages.append(package)
    return packages


def explain_mismatch(requirement: Requirement, package: Package, wheel: Package) -> str | None:
    """Return why `package` does not meet a requirement of `wheel`, or None if it does."""
    try:
        if not requirement.specifier.contains(package.version, prereleases=True):
            return f"{package} is given"
    except ValueError:
        return f"{package} has no valid version"
    if package.tags and not _can_install_together(wheel.tags, package.tags):
        return f"{package} is for {package.tags[0]}, and this wheel for {wheel.tags[0]}"
    return None


def _list_environments(wheel: Package) -> list[MarkerEnvironment]:
    """Return the marker variables of each Python and machine that the wheel installs on.

    The list is never empty. If no Python 3 takes the wheel, it has every one, on that platform.
    """
    environments = marker_environments(wheel.tags, wheel.requires_python)
    if environments:
        return environments
    return marker_environments(on_platform(PURE, wheel.tags[0].platform))


def _can_install_together(first: Tags, second: Tags) -> bool:
    """Return whether wheels with these two sets of tags share an ABI, a Python and a machine."""
    for list_choices in (_list_cpython_abis, _list_pythons, _list_machines):
        first_choices = list_choices(first)
        second_choices = list_choices(second)
        # Tags that name none, as `any` names no machine, fit all.
        if first_choices and second_choices and first_choices.isdisjoint(second_choices):
            return False
    return True


def _list_cpython_abis(tags: Tags) -> set[str]:
    """Return the ABIs among the tags that belong to one build of CPython, such as cp314t."""
    return {tag.abi for tag in tags if tag.abi.startswith("cp")}


def _list_pythons(tags: Tags) -> set[str]:
    """Return the versions of Python that take these tags, such as 3.14 and 3.14t."""
    return set(map(str, versions_for(tags)))


def _list_machines(tags: Tags) -> set[str]:
    """Return the machines that the tags name, such as "Linux x86_64". The tag `any` names none."""
    machines = set()
    for tag in tags:
        if policy_of(tag.platform) or tag.platform.startswith(("win", "macosx")):
            for markers in machine_markers(tag.platform):
                machines.add(f"{markers['platform_system']} {markers['platform_machine']}")
    return machines
