"""Holds a wheel's requirements against the packages that it is to be used with."""

import re
from collections.abc import Mapping, Set

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelkiln.audit.loading.packages import Package
from wheelkiln.wheel.policies import policy_of
from wheelkiln.wheel.tags import Tags

_NEWEST_PYTHON = 30


def oldest_python(package: Package) -> str:
    """By its tags and Requires-Python, or nothing if neither says."""
    minors = [min(_minors(package.tags), default=0)]
    bounds = re.findall(r"(?:>=|~=|==)\s*3\.(\d{1,2})", str(package.metadata["Requires-Python"]))
    return f"3.{minor}" if (minor := max([*minors, *map(int, bounds)])) else ""


def possible(package: Package, wheel: Package) -> list[Requirement]:
    """The requirements of `package` with any extra, on any Python that `wheel` is for."""
    extras = ["", *map(str, package.metadata.get_all("Provides-Extra", ()))]
    cases = [
        {**case, "extra": extra} for case in _cases(wheel, _minors(wheel.tags)) for extra in extras
    ]
    return [r for r in package.requirements if any(_holds(r, case) for case in cases)]


def in_force(wheel: Package, others: Mapping[str, Package]) -> list[Requirement]:
    """Those without an extra that hold on every Python which the wheel and `others` share."""
    minors = _minors(wheel.tags)
    for package in (package for package in others.values() if package.tags):
        minors = minors & _minors(package.tags) or minors
    return [r for r in wheel.requirements if all(_holds(r, case) for case in _cases(wheel, minors))]


def _cases(wheel: Package, minors: Set[int]) -> list[dict[str, str]]:
    oldest, machine = int((oldest_python(wheel) or "3.0")[2:]), _machine(wheel.tags)
    versions = [f"3.{minor}" for minor in minors if minor >= oldest] or [f"3.{oldest}"]
    return [
        {**machine, "python_version": v, "python_full_version": f"{v}.99", "extra": ""}
        for v in versions
    ]


def required(wheel: Package, others: Mapping[str, Package]) -> list[Package]:
    names = dict.fromkeys(canonicalize_name(wanted.name) for wanted in possible(wheel, wheel))
    return [others[name] for name in names if name in others]


def mismatch(wanted: Requirement, found: Package, wheel: Package) -> str:
    """Why `found` does not meet the requirement, or nothing."""
    try:
        if not wanted.specifier.contains(found.version, prereleases=True):
            return f"{found} is given"
    except ValueError:
        return f"{found} has no valid version"
    if found.tags and not _go_together(wheel.tags, found.tags):
        return f"{found} is for {found.tags[0]}, and this wheel for {wheel.tags[0]}"
    return ""


def _holds(wanted: Requirement, environment: dict[str, str]) -> bool:
    try:
        return not wanted.marker or wanted.marker.evaluate(environment)
    except ValueError:
        return True


def _minors(tags: Tags) -> set[int]:
    found = set[int]()
    for tag in tags:
        stated = re.fullmatch(r"[a-z]+3(\d{1,2})", tag.interpreter)
        first, is_open = int(stated[1]) if stated else 0, tag.abi.startswith(("abi3", "none"))
        found.update(range(first, _NEWEST_PYTHON) if is_open else [first])
    return found


def _machine(tags: Tags) -> dict[str, str]:
    if policy := policy_of(platform := tags[0].platform):
        names = ("linux", "Linux", "posix", policy.cpu)
    elif platform.startswith("win"):
        names = ("win32", "Windows", "nt", "ARM64" if "arm" in platform else "AMD64")
    elif platform.startswith("macosx"):
        names = ("darwin", "Darwin", "posix", "arm64" if "arm" in platform else "x86_64")
    else:
        return {}
    return dict(
        zip(("sys_platform", "platform_system", "os_name", "platform_machine"), names, strict=True)
    )


def _go_together(ours: Tags, theirs: Tags) -> bool:
    machines = _machine(ours), _machine(theirs)
    abis = [{tag.abi for tag in tags if tag.abi.startswith("cp")} for tags in (ours, theirs)]
    if all(abis) and abis[0].isdisjoint(abis[1]):
        return False
    return not _minors(ours).isdisjoint(_minors(theirs)) and (
        not all(machines) or machines[0] == machines[1]
    )
