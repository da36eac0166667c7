"""This module tells whether a published record is a project's own, or another project's."""

import re
from collections.abc import Collection, Iterable, Sequence

from packaging.utils import canonicalize_name

from wheelkiln.wheel.names import name_and_version
from wheelkiln.zenodo.value import Json

# The GitHub integration stores one file, OWNER/REPOSITORY-TAG.zip. No deposited name has a slash.
_GITHUB_ARCHIVE_NAME = re.compile(r"[^/]+/.+\.zip")
# What follows the repository in that name, if the tag is a version such as v1.0.
_VERSION_TAG = re.compile(r"-[vV]?\d+(\.\d|\.zip).*")
# A title such as "Demo: a demonstration", "Demo v1.0" or "owner/demo: v1.0" opens with a name.
_NAME_IN_TITLE = re.compile(r"([\w.-]+/)?(?P<name>[\w.-]+)(:| [-\u2013\u2014(]| [vV]?\d|$)")


def is_github_archive(record: Json) -> bool:
    """Return whether Zenodo's GitHub integration made a record, going by the names of its files."""
    file_names = record["files"].get("entries", {})
    if not record["is_published"] or not file_names:
        return False
    return all(_GITHUB_ARCHIVE_NAME.fullmatch(name) for name in file_names)


def list_packages(file_names: Iterable[str]) -> set[str]:
    """Return the normalised names of the projects whose wheels or sdists are among some files."""
    packages = set()
    for file_name in file_names:
        parsed = name_and_version(file_name)
        if parsed and file_name.endswith((".whl", ".tar.gz")):
            package, _version = parsed
            packages.add(package)
    return packages


def find_other_project(versions: Sequence[Json], names: Collection[str], title: str) -> str | None:
    """Return the name of the project that a record is about, or None if that is this project.

    `versions` are the record's, the latest first. `names` and `title` are this project's. The
    record's wheels and sdists decide if it has any, since a title is easily copied with an id.
    """
    packages = set()
    for version in versions:
        packages |= list_packages(version["files"].get("entries", {}))
    if packages:
        return None if _have_common_name(packages, names) else min(packages)
    if _have_common_name(_list_titles_and_repositories(versions), [*names, title]):
        return None
    return str(versions[0]["metadata"].get("title", ""))


def _list_titles_and_repositories(versions: Sequence[Json]) -> set[str]:
    """Return a record's titles, the names that open them, and its repositories on GitHub."""
    names = set()
    for version in versions:
        title = " ".join(version["metadata"].get("title", "").split())
        names.add(title)
        opening = _NAME_IN_TITLE.match(title)
        if opening:
            names.add(opening["name"])
        if is_github_archive(version):
            for file_name in version["files"]["entries"]:
                _owner, _, repository_and_tag = file_name.partition("/")
                names.add(_VERSION_TAG.sub("", repository_and_tag))
    return names


def _have_common_name(names: Collection[str], other_names: Collection[str]) -> bool:
    """Return whether two sets of names or titles share one, whatever its case and separators."""
    return not set(map(_normalize, names)).isdisjoint(map(_normalize, other_names))


def _normalize(name: str) -> str:
    """Return a name or a title as a package index would spell it."""
    return canonicalize_name("-".join(name.split()))
