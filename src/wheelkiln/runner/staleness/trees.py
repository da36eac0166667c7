"""Notices any file that enters or leaves the directories in which a compiler looks for headers.

That is needed for a source whose __has_include gets its name from a macro. Nothing tells which
names such a source asked for, so it may depend on any of them.
"""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from wheelkiln.cache import digest
from wheelkiln.runner.staleness.contents import ABSENT, Stamps, full_path, settled_stamp


class Trees(NamedTuple):
    """The names at any depth below some directories."""

    digests: Mapping[str, str] = {}  # of the names, by the directory at the top
    stamps: Stamps = {}  # noqa: RUF012  # While these hold, so do the digests.


class TreeWalk:
    """Lists directories at any depth, each of them once. It follows links.

    It does not enter what holds no sources: hidden directories, bytecode, Python environments, and
    the project's build directories and wheels. Any of those can be the top of a tree, though.
    """

    def __init__(self, root: str, builds: str) -> None:
        """`builds` is the directory that holds the project's build directories."""
        self._root = root
        self._left_out = {os.path.abspath(full_path(root, path)) for path in (builds, "dist")}
        self._digests: dict[tuple[int, int], str] = {}  # by device and inode
        self.stamps: Stamps = {}  # of the directories and links that it has met
        self.directories: list[str] = []
        self.files: list[str] = []

    def trees(self, tops: Iterable[str]) -> Trees:
        """Walk through these directories, and return what is there."""
        digests = {top: self._digest_names(top) for top in sorted(tops)}
        return Trees(digests, self.stamps)

    def _digest_names(self, directory: str) -> str:
        """Return a digest of all the names below a directory, or `ABSENT` if there is none."""
        absolute = full_path(self._root, directory)
        self.stamps[directory] = settled_stamp(absolute)
        self.directories.append(directory)
        try:
            status = os.stat(absolute)
            identity = (status.st_dev, status.st_ino)
            if identity in self._digests:
                return self._digests[identity]
            entries = sorted(os.scandir(absolute), key=lambda entry: entry.name)
        except OSError:
            return ABSENT

        self._digests[identity] = ABSENT  # This ends a loop of links.
        names = []
        for entry in entries:
            if entry.name.startswith("."):
                continue
            path = f"{directory}/{entry.name}"
            if entry.is_symlink():  # What it points to can come or go while this directory rests.
                self.stamps[path] = settled_stamp(entry.path)
                if not os.path.exists(entry.path):
                    continue
            if not entry.is_dir():
                names.append(entry.name)
                self.files.append(path)
            elif self._may_hold_sources(entry):
                names.append(f"{entry.name}/{self._digest_names(path)}")
        self._digests[identity] = digest(names)
        return self._digests[identity]

    def _may_hold_sources(self, directory: os.DirEntry[str]) -> bool:
        if directory.name == "__pycache__" or os.path.abspath(directory.path) in self._left_out:
            return False
        return not os.path.exists(f"{directory.path}/pyvenv.cfg")
