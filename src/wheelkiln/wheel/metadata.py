"""Keeps a project's requirements on itself pointing at the renamed distribution."""

from copy import copy

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def following_rename(requirement: Requirement, old_name: str, new_name: str) -> Requirement:
    """`fastops[test]` in an extra of fastops-cu13 must not pull in the CPU build."""
    if canonicalize_name(requirement.name) != canonicalize_name(old_name):
        return requirement
    renamed = copy(requirement)
    renamed.name = new_name
    return renamed
