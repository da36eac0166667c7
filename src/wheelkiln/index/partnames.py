"""Tells whether the name of a wheel's part is the project's own on an index.

Whoever holds that name runs code on the machines of the project's users. No simple API says who
holds a name. But only the project's owner can have uploaded a wheel that requires the part.
"""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from wheelkiln.errors import Problem
from wheelkiln.wheel.names import name_and_version

if TYPE_CHECKING:
    from wheelkiln.index.pages import ListedFile
    from wheelkiln.index.reader import IndexReader

RULE = "part-name"  # by which the user can vouch for a name


def is_vouched_for(part: str, listed: Mapping[str, "ListedFile"], reader: "IndexReader") -> bool:
    """Return whether a release on the index requires a part, of which these files are listed."""
    project, _, _number = part.rpartition("-part")
    versions = {found[1] for found in map(name_and_version, listed) if found}
    wheels = {}  # one for each of those versions, since all its wheels require the same
    for name, file in (reader.list_files(project) or {}).items():
        found = name_and_version(name)
        if name.endswith(".whl") and found and found[1] in versions:
            wheels[found[1]] = file
    for version in sorted(wheels, reverse=True):
        requirements = reader.fetch_requirements(wheels[version])
        if any(canonicalize_name(requirement.name) == part for requirement in requirements):
            return True
    return False


def describe_stranger(part: str, files: Collection[str]) -> Problem:
    """Return the problem that a part's name is held on the index, with these unknown files."""
    project, _, _number = part.rpartition("-part")
    sign = f"has {min(files)}" if files else "is registered"
    return Problem(
        f"{part} {sign} on the index, and no release of {project} requires it. Whoever holds that"
        f" name would run code on your users' machines, so nothing was uploaded. [{RULE}]",
        hints=(
            f"If it is yours, as after a release that was given up, add --allow {RULE}.",
            "If not, ask the index for the name, or release without splitting.",
        ),
    )
