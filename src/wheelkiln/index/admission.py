"""PyPI's rules that depend on what it holds already. Each would stop an upload half-way."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from packaging.version import Version

from wheelkiln import sizes
from wheelkiln.errors import Problem, listing
from wheelkiln.wheel.names import name_and_version

if TYPE_CHECKING:
    from wheelkiln.index.pages import ListedFile

_OPEN_FOR = timedelta(days=14)
# By project. None stands for one that the index does not have.
Holdings = Mapping[str, Mapping[str, "ListedFile"] | None]


class Addition(NamedTuple):
    """A file that the index lacks. One that is not built yet has no size."""

    project: str
    version: Version
    size: int = 0


def over_quota(additions: Sequence[Addition], held: Holdings, limit: int) -> Iterator[Problem]:
    for project in sorted({addition.project for addition in additions}):
        used = sum(file.size or 0 for file in (held[project] or {}).values())
        added = sum(addition.size for addition in additions if addition.project == project)
        if used + added > limit:
            message = (
                f"{project} has {sizes.exact(used)} on the index. With {sizes.exact(added)} more,"
                f" it would pass its limit of {sizes.exact(limit)}."
            )
            way_out = "Delete old releases, or ask for more and state it as release.project_limit."
            yield Problem(message, None, (way_out,))


def closed_releases(additions: Sequence[Addition], held: Holdings) -> Iterator[Problem]:
    """A release is as old as its first file."""
    for release in sorted({(addition.project, addition.version) for addition in additions}):
        files = (held[release[0]] or {}).items()
        times = [
            f.uploaded for name, f in files if f.uploaded and name_and_version(name) == release
        ]
        if times and datetime.now(UTC) - (first := min(times).astimezone(UTC)) > _OPEN_FOR:
            message = (
                f"{release[0]} {release[1]} was released on {first:%Y-%m-%d}, and PyPI takes no"
                f" new file for a release older than {_OPEN_FOR.days} days."
            )
            yield Problem(message, None, ("Release a new version, such as a .post1.",))


def several_new_names(additions: Sequence[Addition], held: Holdings) -> Iterator[Problem]:
    """For trusted publishing: a workflow has at most one pending publisher."""
    new = sorted({addition.project for addition in additions if held[addition.project] is None})
    if len(new) > 1:
        message = (
            f"{listing(new)} are new on PyPI, and trusted publishing can create only one project,"
            " since only one pending publisher can match."
        )
        way_out = "Upload this release with an API token, then add the publisher to each project."
        yield Problem(message, None, (way_out,))
