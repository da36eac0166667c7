"""Rules for a wheel's requirements, taken together."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelkiln.audit.rules.checked import Checked
from wheelkiln.audit.rules.findings import ERROR, WARNING, Finding, some
from wheelkiln.wheel.policies import policy_of

_MINORS = range(9, 17)
_SYSTEMS = {"win": ("win32", "Windows", "nt"), "mac": ("darwin", "Darwin", "posix")}


def contradiction_findings(wheel: Checked) -> Iterator[Finding]:
    for name, stated in _by_project(wheel).items():
        is_conditional = len(stated) > 1 and any(each.marker for each in stated)
        extras = wheel.metadata.get("provides_extra", []) if is_conditional else []
        for extra, machine in product(("", *extras), _machines(wheel)):
            held = [each for each in stated if _holds(each, {**machine, "extra": extra})]
            if not _can_be_met(held):
                yield Finding(
                    "requirements",
                    f"No version of {name} meets {some([*map(str, held)])}, which METADATA "
                    "requires. Change one, or build with a version that fits.",
                    WARNING if extra else ERROR,
                )
                break


def snapshot_findings(wheel: Checked) -> Iterator[Finding]:
    """torch's C++ ABI changes until a release, so what was built on a snapshot fits only that."""
    built_on = wheel.expected.torch_version
    if not (built_on and built_on.is_prerelease):
        return
    stated = _by_project(wheel).get("torch", [])
    if not all(each.specifier.contains(built_on.base_version) for each in stated):
        return
    for name, binary in wheel.breakdown.binaries.items():
        if any(library.startswith(("libtorch", "libc10")) for library in binary.needed):
            yield Finding(
                "requirements",
                f"{name} was built on the snapshot {built_on} of torch, but the wheel accepts the "
                f"release {built_on.base_version}. Build on a release, or require "
                f"torch=={built_on.public}.",
            )


def _by_project(wheel: Checked) -> dict[str, list[Requirement]]:
    found: dict[str, list[Requirement]] = defaultdict(list)
    for text in wheel.metadata.get("requires_dist", []):
        with suppress(ValueError):  # reported as an invalid field
            requirement = Requirement(text)
            found[canonicalize_name(requirement.name)].append(requirement)
    return found


def _machines(wheel: Checked) -> Iterator[dict[str, str]]:
    """The values of markers, wherever the wheel can be installed."""
    pythons = SpecifierSet()
    with suppress(ValueError):
        pythons = SpecifierSet(wheel.metadata.get("requires_python", ""))
    for tag in wheel.tags:
        system = _SYSTEMS.get(tag.platform[:3], ("linux", "Linux", "posix"))
        machine = dict(zip(("sys_platform", "platform_system", "os_name"), system, strict=True))
        machine["platform_machine"] = p.cpu if (p := policy_of(tag.platform)) else "x86_64"
        minors: Sequence[int] = _MINORS
        if stated := re.fullmatch(r"cp3(\d\d?)", tag.interpreter):
            first = int(stated[1])
            minors = [first, *(n for n in _MINORS if n > first and tag.abi == "abi3")]
        for minor in (n for n in minors if pythons.contains(f"3.{n}.99")):
            yield machine | {"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.99"}


def _holds(requirement: Requirement, machine: dict[str, str]) -> bool:
    try:
        return not requirement.marker or requirement.marker.evaluate(machine)
    except (ValueError, KeyError):  # It compares what has no order.
        return False


def _can_be_met(requirements: Sequence[Requirement]) -> bool:
    """If any version fits, one at or beside a bound does."""
    clauses = [c for each in requirements for c in each.specifier if c.operator != "==="]
    candidates = (near for clause in clauses for near in _near(clause.version.removesuffix(".*")))
    return not clauses or any(
        all(clause.contains(version, prereleases=True) for clause in clauses)
        for version in ("0", "0.dev0", *candidates)
    )


def _near(bound: str) -> Iterator[str]:
    version = Version(bound)
    *start, last = version.release
    following = ".".join(map(str, (*start, last + 1)))
    yield from (bound, version.base_version, f"{version.base_version}.0.0.0.1")
    yield f"{version.epoch}!{following}"
    if version.is_prerelease or version.is_postrelease:
        yield re.sub(r"\d+$", lambda number: str(int(number[0]) + 1), version.public)
