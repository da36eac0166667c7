"""Notices a header or library that appears on a search path, where it may shadow another."""

import os
from collections.abc import Set
from functools import cache
from typing import NamedTuple

from wheelkiln.runner.staleness.contents import Stamps, full_path, list_directory, settled_stamp


class SearchPath(NamedTuple):
    """Where the steps of a build directory looked for files, under which names, and what is there.

    It covers all steps together. That is more than each needs, and little enough to look at in
    every build.
    """

    directories: Set[str] = frozenset()
    names: Set[str] = frozenset()  # as a source would write them, such as sys/types.h
    existing: Set[str] = frozenset()  # each of the names in each of the directories that has it
    stamps: Stamps = {}  # noqa: RUF012  # While these hold, so does `existing`.

    def extended(
        self, root: str, directories: Set[str], files: Set[str], sought: Set[str]
    ) -> "SearchPath":
        """Return a copy that also covers more steps, and has yet to look at the disk for them.

        Those steps searched `directories`, found `files` there, and asked for the names `sought`.
        """
        names = set(self.names)
        names.update(_guess_include_names(root, directories, files))
        names.update(name for name in sought if not name.startswith("/"))
        return self._replace(directories=self.directories | directories, names=names)

    def refreshed(self, root: str) -> "SearchPath":
        """Return a copy with the files that exist now."""
        # For sys/net/if.h, wanted["sys"]["sys/net"] holds if.h. So one listing of a directory
        # that has no sys/ rules out every name below that.
        wanted: dict[str, dict[str, set[str]]] = {}
        for name in self.names:
            subdirectory, _, file_name = name.rpartition("/")
            top = subdirectory.partition("/")[0]
            wanted.setdefault(top, {}).setdefault(subdirectory, set()).add(file_name)

        stamps: Stamps = {}

        @cache
        def names_in(directory: str) -> list[str]:
            stamps[directory] = settled_stamp(full_path(root, directory))
            return list_directory(full_path(root, directory))

        existing = set()
        for directory in self.directories:
            tops = ("", ".", "..", *names_in(f"{directory}/"))
            for top in wanted.keys() & tops:
                for subdirectory, file_names in wanted[top].items():
                    parent = f"{directory}/{subdirectory}"
                    for file_name in file_names.intersection(names_in(parent)):
                        existing.add(f"{parent}/{file_name}")

        for path in list(existing):
            absolute = full_path(root, path)
            if os.path.islink(absolute):  # What it points to can come or go unseen in the listing.
                stamps[path] = settled_stamp(absolute)
            if not os.path.isfile(absolute):
                existing.remove(path)
        return self._replace(existing=existing, stamps=stamps)


def _guess_include_names(root: str, directories: Set[str], files: Set[str]) -> set[str]:
    """Return every name under which one of `files` may have been found in one of `directories`.

    A compiler lists /usr/include/sys/types.h, and does not say that sys/types.h was asked for.
    """

    @cache
    def resolve(directory: str) -> str:
        return os.path.realpath(full_path(root, directory))

    # A tool may report a directory as it was spelled, tidied, or with its links resolved.
    searched = set()
    for directory in directories:
        searched.add(directory.rstrip("/"))
        searched.add(os.path.normpath(directory))
        searched.add(resolve(directory))

    prefixes_by_parent: dict[str, set[str]] = {}
    names = set()
    for path in files:
        parent, _, file_name = path.removeprefix("./").rpartition("/")
        if parent not in prefixes_by_parent:
            as_spelled = _relative_prefixes(parent, searched)
            as_resolved = _relative_prefixes(resolve(parent), searched)
            prefixes_by_parent[parent] = as_spelled | as_resolved
        for prefix in prefixes_by_parent[parent]:
            names.add(prefix + file_name)
    return names


def _relative_prefixes(directory: str, ancestors: Set[str]) -> set[str]:
    """Return the way to `directory` from each of `ancestors` that it lies in, with a final slash.

    For /usr/include/sys that is "sys/" from /usr/include, and "" from /usr/include/sys itself.
    """
    parts = directory.split("/") if directory else []
    first_cut = 1 if directory.startswith("/") else 0  # A prefix never starts with a slash.
    prefixes = set()
    for cut in range(first_cut, len(parts) + 1):
        ancestor = "/".join(parts[:cut]) or "."
        if ancestor in ancestors:
            prefixes.add("".join(f"{part}/" for part in parts[cut:]))
    return prefixes
