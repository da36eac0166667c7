"""These are PyPI's quota and its other rules that depend on what it holds already.

Each would stop an upload half-way, so they are checked before the first file is sent.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from packaging.version import Version

from wheelkiln import sizes
from wheelkiln.errors import Problem, listing
from wheelkiln.wheel.names import name_and_version

if TYPE_CHECKING:
    from wheelkiln.index.pages import ListedFile

# How long after a release's first file PyPI takes further ones.
_RELEASE_STAYS_OPEN = timedelta(days=14)

# What an index lists: by project, its files by name. None is for a project that the index lacks.
FilesByProject = Mapping[str, Mapping[str, "ListedFile"] | None]


class Addition(NamedTuple):
    """A file that is to be uploaded, because the index lacks it."""

    project: str  # the normalised name
    version: Version
    size: int = 0  # 0 for a file that is not built yet


def check_quota(additions: Sequence[Addition], listed: FilesByProject, limit: int) -> list[Problem]:
    """Return a problem for each project that the additions would take over `limit` bytes."""
    problems = []
    for project in sorted({addition.project for addition in additions}):
        listed_files = listed[project] or {}
        used_bytes = sum(file.size or 0 for file in listed_files.values())
        added_bytes = sum(addition.size for addition in additions if addition.project == project)
        if used_bytes + added_bytes > limit:
            message = (
                f"{project} has {sizes.exact(used_bytes)} on the index."
                f" With {sizes.exact(added_bytes)} more,"
                f" it would pass its limit of {sizes.exact(limit)}."
            )
            hint = "Delete old releases, or ask for more and state it as release.project_limit."
            problems.append(Problem(message, hints=(hint,)))
    return problems


def check_releases_are_open(additions: Sequence[Addition], listed: FilesByProject) -> list[Problem]:
    """Return a problem for each release that is too old for PyPI to take another file."""
    problems = []
    releases = {(addition.project, addition.version) for addition in additions}
    for project, version in sorted(releases):
        released_at = _find_release_time(project, version, listed)
        if released_at and datetime.now(UTC) - released_at > _RELEASE_STAYS_OPEN:
            message = (
                f"{project} {version} was released on {released_at:%Y-%m-%d}, and PyPI takes no"
                f" new file for a release older than {_RELEASE_STAYS_OPEN.days} days."
            )
            problems.append(Problem(message, hints=("Release a new version, such as a .post1.",)))
    return problems


def _find_release_time(project: str, version: Version, listed: FilesByProject) -> datetime | None:
    """Return when a version's first file was uploaded, in UTC, or None if the index gives none."""
    upload_times = []
    listed_files = listed[project] or {}
    for file_name, file in listed_files.items():
        if file.upload_time and name_and_version(file_name) == (project, version):
            upload_times.append(file.upload_time)
    if not upload_times:
        return None
    return min(upload_times).astimezone(UTC)


def check_one_new_project(additions: Sequence[Addition], listed: FilesByProject) -> list[Problem]:
    """Return a problem if the additions would create more than one project.

    Trusted publishing cannot do that, since a workflow has at most one pending publisher.
    """
    projects = sorted({addition.project for addition in additions})
    new_projects = [project for project in projects if listed[project] is None]
    if len(new_projects) <= 1:
        return []
    message = (
        f"{listing(new_projects)} are new on PyPI, and trusted publishing can create only one"
        " project, since only one pending publisher can match."
    )
    hint = "Upload this release with an API token, then add the publisher to each project."
    return [Problem(message, hints=(hint,))]
