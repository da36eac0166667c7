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
        starts = {*(os.path.normpath(folder) for folder in folders), *map(resolved, folders)}
        spellings = (
            spelling
            for folder, name in map(os.path.split, files)
            for spelling in (os.path.join(folder, name), f"{resolved(folder)}/{name}")
        )
        derived = {name for path in spellings for name in _names_of(path, starts)}
        relative = {name for name in names if not name.startswith("/")}
        return Search(self.folders | folders, self.names | derived | relative, self.found)

    def scan(self, root: str) -> set[str]:
        wanted: dict[str, dict[str, set[str]]] = {"": {"": set()}}  # by first and by all folders
        for below, _, name in (name.rpartition("/") for name in self.names):
            wanted.setdefault(below.partition("/")[0], {}).setdefault(below, set()).add(name)
        listing = cache(lambda folder: _entries(located(root, folder)))
        return {
            os.path.join(folder, below, name)
            for folder in self.folders
            for first in wanted.keys() & ("", ".", "..", *listing(os.path.join(folder, "")))
            for below, names in wanted[first].items()
            for name in names.intersection(listing(os.path.join(folder, below)))
        }


def _names_of(path: str, folders: Set[str]) -> Iterator[str]:
    parts = path.removeprefix("./").split("/")
    for count in range(path.startswith("/"), len(parts)):
        if ("/".join(parts[:count]) or ".") in folders:
            yield "/".join(parts[count:])


def _entries(folder: str) -> Iterable[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return ()
