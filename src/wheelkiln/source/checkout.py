"""Refuses a checkout that has only a stand-in for some of the project's files."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from wheelkiln.errors import Problems
from wheelkiln.source.repository import Repository
from wheelkiln.source.tree import location_of

_LFS_HEAD = b"version https://git-lfs.github.com/spec/v1\n"
_LFS_SIZES = range(120, 1024)  # Its specification allows no larger pointer.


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
        if os.path.getsize(file := f"{root}/{path}") in _LFS_SIZES and _is_pointer(file):
            problems.add(
                "is a Git LFS pointer, not the file itself.",
                "Fetch it, in the repository that holds it: git lfs install && git lfs pull",
                "To pack the pointer, name it under `include`.",
                at=location_of(path),
            )


def _is_pointer(file: str) -> bool:
    with open(file, "rb", buffering=0) as stream:
        return stream.read(len(_LFS_HEAD)) == _LFS_HEAD


def reaches(pattern: str, path: str) -> bool:
    """Whether a glob can match `path`, or something in it."""
    globs, names = os.path.normpath(pattern).split("/"), path.split("/")
    for glob, name in zip(globs, names, strict=False):
        if glob == "**":
            return True
        if not fnmatchcase(name, glob):
            return False
    return len(globs) >= len(names)
