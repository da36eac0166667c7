"""Refuses a checkout that has only a stand-in for some of the project's files."""

import hashlib
from collections.abc import Iterable, Set
from fnmatch import fnmatchcase
from pathlib import Path

from wheelkiln.errors import Problems
from wheelkiln.files import LFS_ADVICE, is_lfs_pointer
from wheelkiln.patterns import normal
from wheelkiln.source.repository import Repository
from wheelkiln.source.tree import location_of


def report_absent(repository: Repository, path: str, problems: Problems) -> bool:
    """Whether `path` is a part that git was told not to check out."""
    if path in repository.unfetched:
        hint = "Fetch it: git submodule update --init --recursive"
        message = "is a submodule that was never fetched."
        problems.add(message, hint, at=location_of(path))
    elif path in repository.sparse:
        message = "A sparse checkout lacks files of the project."
        problems.add(message, "Get them: git sparse-checkout disable")
    else:
        return False
    return True


def report_lfs_pointers(root: Path, paths: Iterable[str], problems: Problems) -> None:
    """By content, since a copy that has no .git can hold them too."""
    for path in paths:
        if is_lfs_pointer(f"{root}/{path}"):
            problems.add(
                "is a Git LFS pointer, not the file itself.",
                LFS_ADVICE,
                "To pack the pointer, name it under `include`.",
                at=location_of(path),
            )


def report_links_as_text(
    root: Path, repository: Repository, paths: Set[str], problems: Problems
) -> None:
    """Where git makes no symlinks, as on Windows by default, it writes the target's name."""
    for path in sorted(repository.links.keys() & paths):
        if (root / path).is_symlink():
            continue
        name, stored = (root / path).read_bytes(), repository.links[path]
        blob = b"blob %d\0%s" % (len(name), name)
        if stored in (hashlib.sha1(blob).hexdigest(), hashlib.sha256(blob).hexdigest()):
            problems.add(
                "is a symlink that git checked out as a text file.",
                "Clone again with: git clone -c core.symlinks=true",
                "On Windows, that needs Developer Mode.",
                at=location_of(path),
            )


def reaches(pattern: str, path: str) -> bool:
    """Whether a glob can match `path`, or something in it."""
    globs, names = normal(pattern).split("/"), path.split("/")
    for glob, name in zip(globs, names, strict=False):
        if glob == "**":
            return True
        if not fnmatchcase(name, glob):
            return False
    return len(globs) >= len(names)
