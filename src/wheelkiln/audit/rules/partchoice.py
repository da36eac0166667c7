"""Checks that an installer takes each split wheel's own parts, and not those of another wheel."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from wheelkiln.audit.rules.findings import Finding, Rule
from wheelkiln.python import versions_for
from wheelkiln.wheel.names import WheelName
from wheelkiln.wheel.parts import digest_of
from wheelkiln.wheel.wheelfile import open_wheel

PART_AMBIGUOUS = Rule("part-ambiguous")
# The version in a platform tag, such as _2_28 in manylinux_2_28_x86_64.
_PLATFORM_VERSION = re.compile(r"(?<=linux|acosx)[\d_]*_")


def check(parts_by_wheel: Mapping[Path, Sequence[Path]]) -> Iterator[tuple[Path, Finding]]:
    """Report each wheel beside which an installer may put a part with other content."""
    digests = {}
    for part in {part for parts in parts_by_wheel.values() for part in parts}:
        with open_wheel(part) as file:
            digests[part] = digest_of(file)
    for wheel, parts in parts_by_wheel.items():
        with open_wheel(wheel) as file:
            requirements = file.requirements
        for part in parts:
            others = sorted(other for other in digests if digests[other] != digests[part])
            for other in others:
                names = (WheelName.parse(path.name) for path in (other, part, wheel))
                if _may_be_preferred(requirements, *names):
                    message = (
                        f"An installer may take {other.name} for its part {part.name}, which has"
                        " other content. Split all wheels of a version in one run, and give those"
                        " for one machine the same manylinux tag."
                    )
                    yield wheel, Finding(PART_AMBIGUOUS, message)


def _may_be_preferred(
    requirements: Sequence[Requirement], other: WheelName, part: WheelName, wheel: WheelName
) -> bool:
    """Return whether an installer that has chosen `wheel` may take `other` in place of `part`."""
    if other.project != part.project:
        return False
    if other.version != part.version:  # 1.0+cu130 meets ==1.0, and is the higher version.
        on_part = [each for each in requirements if each.name == part.project]
        if not any(other.version in each.specifier for each in on_part):
            return False
    elif part.tags == wheel.tags:  # The same tags win both choices.
        return False
    shares_machine = not _machines_of(other).isdisjoint(_machines_of(wheel))
    return shares_machine and not set(versions_for(other.tags)).isdisjoint(versions_for(wheel.tags))


def _machines_of(wheel: WheelName) -> set[str]:
    """Return a wheel's platforms without their versions."""
    return {_PLATFORM_VERSION.sub("_", platform) for platform in wheel.platforms}
