"""Notices a header or library that appears on a search path, where it may shadow another."""

import os
from collections.abc import Iterable, Iterator, Set
from functools import cache
from typing import NamedTuple

from wheelkiln.native.staleness.contents import located


class Search(NamedTuple):
    """Of all steps together. That is more than each needs, and small enough to look at always."""

    folders: Set[str] = frozenset()
    names: Set[str] = frozenset()  # as a source would write them, such as sys/types.h
    found: Set[str] = frozenset()  # each name in each folder, where that exists

    def extended(self, root: str, folders: Set[str], files: Set[str], names: Set[str]) -> "Search":
        """`files` were found in `folders`, under names that are not known."""
        resolved = cache(lambda folder: os.path.realpath(located(root, folder)))
        # Compilers report a path as it was spelled, or with its links resolved.
        starts = {*map(os.path.normpath, folders), *map(resolved, folders)}
        below = cache(lambda f: {*_subfolders(f, starts), *_subfolders(resolved(f), starts)})
        derived = {
            prefix + name
            for folder, _, name in (path.removeprefix("./").rpartition("/") for path in files)
            for prefix in below(folder)
        }
        relative = {name for name in names if not name.startswith("/")}
        return Search(self.folders | folders, self.names | derived | relative, self.found)

    def scan(self, root: str) -> set[str]:
        wanted: dict[str, dict[str, set[str]]] = {"": {"": set()}}  # by first and by all folders
        for below, _, name in (name.rpartition("/") for name in self.names):
            wanted.setdefault(below.partition("/")[0], {}).setdefault(below, set()).add(name)
        listing = cache(lambda folder: _entries(located(root, folder)))
        return {
            f"{folder}/{below}/{name}"
            for folder in self.folders
            for first in wanted.keys() & ("", ".", "..", *listing(f"{folder}/"))
            for below, names in wanted[first].items()
            for name in names.intersection(listing(f"{folder}/{below}"))
        }


def _subfolders(folder: str, starts: Set[str]) -> Iterator[str]:
    """What leads to `folder` from each of `starts` that it lies in, with a final slash."""
    parts = folder.split("/") if folder else []
    for count in range(folder.startswith("/"), len(parts) + 1):
        if ("/".join(parts[:count]) or ".") in starts:
            yield "".join(f"{part}/" for part in parts[count:])


def _entries(folder: str) -> Iterable[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return ()
