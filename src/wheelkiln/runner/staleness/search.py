"""Notices a header or library that appears on a search path, where it may shadow another."""

import os
from collections.abc import Iterable, Iterator, Set
from functools import cache
from typing import NamedTuple

from wheelkiln.runner.staleness.contents import located


class Search(NamedTuple):
    """Of all steps together. That is more than each needs, and small enough to look at always."""

    directories: Set[str] = frozenset()
    names: Set[str] = frozenset()  # as a source would write them, such as sys/types.h
    found: Set[str] = frozenset()  # each name in each directory, where that exists

    def extended(
        self, root: str, directories: Set[str], files: Set[str], names: Set[str]
    ) -> "Search":
        """`files` were found in `directories`, under names that are not known."""
        resolved = cache(lambda directory: os.path.realpath(located(root, directory)))
        # Compilers report a path as it was spelled, or with its links resolved.
        starts = {*map(os.path.normpath, directories), *map(resolved, directories)}
        below = cache(
            lambda f: {*_subdirectories(f, starts), *_subdirectories(resolved(f), starts)}
        )
        derived = {
            prefix + name
            for directory, _, name in (path.removeprefix("./").rpartition("/") for path in files)
            for prefix in below(directory)
        }
        relative = {name for name in names if not name.startswith("/")}
        return Search(self.directories | directories, self.names | derived | relative, self.found)

    def scan(self, root: str) -> set[str]:
        wanted: dict[str, dict[str, set[str]]] = {
            "": {"": set()}
        }  # by first and by all directories
        for below, _, name in (name.rpartition("/") for name in self.names):
            wanted.setdefault(below.partition("/")[0], {}).setdefault(below, set()).add(name)
        listing = cache(lambda directory: _entries(located(root, directory)))
        return {
            f"{directory}/{below}/{name}"
            for directory in self.directories
            for first in wanted.keys() & ("", ".", "..", *listing(f"{directory}/"))
            for below, names in wanted[first].items()
            for name in names.intersection(listing(f"{directory}/{below}"))
        }


def _subdirectories(directory: str, starts: Set[str]) -> Iterator[str]:
    """What leads to `directory` from each of `starts` that it lies in, with a final slash."""
    parts = directory.split("/") if directory else []
    for count in range(directory.startswith("/"), len(parts) + 1):
        if ("/".join(parts[:count]) or ".") in starts:
            yield "".join(f"{part}/" for part in parts[count:])


def _entries(directory: str) -> Iterable[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return ()
