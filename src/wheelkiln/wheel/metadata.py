"""What a distribution is called and requires, and what a variant changes of that."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # The hooks that only list requirements start faster without packaging.
    from packaging.requirements import Requirement
    from packaging.version import Version


class Identity(NamedTuple):
    """What a variant adds to the project's name, version and requirements."""

    name_suffix: str = ""
    local_version: str = ""
    dependencies: tuple[str, ...] = ()

    def labelled(self, version: Version) -> Version:
        from packaging.version import Version

        label = self.local_version.removeprefix("+")
        return Version(f"{version}{'.' if version.local else '+'}{label}") if label else version


class Distribution(NamedTuple):
    """Paths are relative to the project."""

    name: str
    version: str
    stem: str  # the normalised "name-version" that file names start with
    requirements: tuple[str, ...]  # without those of the extras
    metadata: str
    entry_points: str
    license_files: tuple[str, ...]
    inputs: tuple[str, ...]  # the readme and licence files


def following_rename(requirement: Requirement, old_name: str, new_name: str) -> Requirement:
    """`fastops[test]` in an extra of fastops-cu13 must not pull in the CPU build."""
    from packaging.utils import canonicalize_name

    if canonicalize_name(requirement.name) != canonicalize_name(old_name):
        return requirement
    renamed = copy(requirement)
    renamed.name = new_name
    return renamed
