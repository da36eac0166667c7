"""Tells whether a path led to the same file all through a run of steps.

What a step read is known only once it has ended, so its files are hashed afterwards. Those digests
count only if nobody has written, replaced or moved anything on the way to them in the meantime.
"""

import os
import stat
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelkiln.runner.staleness.contents import full_path, list_directory

# A ctime that lies further ahead than this comes from a wrong clock, and not from a recent write.
_CLOCK_SKEW_NS = 60 * 10**9


class Run(NamedTuple):
    """Steps that were started together, and what their directories were like before that."""

    started: int  # in nanoseconds, by the file system's clock
    keys: Mapping[str, str]  # each step's key, by its output
    inodes: Mapping[str, int]  # of directories, by path
    listings: Mapping[str, Sequence[str]]  # the names in those that belong to the project


def start_run(
    root: str, build_directory: Path, keys: Mapping[str, str], directories: Iterable[str]
) -> Run:
    """Return a run that starts now. `directories` are those that it is known to read from.

    A directory's ctime does not tell a move from a file that an editor saved there. So for these
    directories, and the ones above them, the run notes enough to tell the two apart later.
    """
    started = _wait_for_clock_tick(build_directory)
    inodes = {}
    listings = {}
    for directory in (".", *directories):
        resolved = os.path.realpath(full_path(root, directory))
        for path in (*_with_ancestors(directory), *_with_ancestors(resolved)):
            if path not in inodes:
                inodes[path] = _inode_of(full_path(root, path))
                if not path.startswith("/"):
                    listings[path] = list_directory(full_path(root, path))
    return Run(started, keys, inodes, listings)


class ChangesDuringRun:
    """What has happened on the disk since a run began. It looks at each path only once."""

    def __init__(self, root: str, run: Run) -> None:
        self._root = root
        self._run = run
        self._answers: dict[str, bool] = {}

    def may_have_changed(self, path: str) -> bool:
        """Return whether a path may lead to something other than it did when the run began.

        That is so for a file that was written, for one that came or went, and for all that lies
        behind a directory that was moved or a link that was pointed elsewhere.
        """
        if path not in self._answers:
            self._answers[path] = False  # This ends a loop of links.
            self._answers[path] = self._examine(path)
        return self._answers[path]

    def may_have_other_names(self, directory: str) -> bool:
        """Return whether a name that is not hidden may have entered or left a directory."""
        if self.may_have_changed(directory):
            return True
        if not self._has_new_ctime(directory):
            return False
        names_before = self._run.listings.get(_without_dots(directory))
        if names_before is None:
            return True
        names_now = list_directory(full_path(self._root, directory))
        return any(not name.startswith(".") for name in set(names_before) ^ set(names_now))

    def _examine(self, path: str) -> bool:
        """Work out the answer of `may_have_changed`."""
        absolute = full_path(self._root, path)
        inode_before = self._run.inodes.get(_without_dots(path))
        if inode_before is not None:
            return _inode_of(absolute) != inode_before

        parent, name = _split(path)
        if self.may_have_changed(parent):
            return True
        if name in ("", ".", ".."):
            return False
        try:
            status = os.lstat(absolute)
        except OSError:
            names_before = self._run.listings.get(_without_dots(parent))
            return self._has_new_ctime(parent) and (names_before is None or name in names_before)

        is_new = self._is_during_run(status.st_ctime_ns)
        if stat.S_ISDIR(status.st_mode):
            # A move changes the ctimes of both the directory and its new parent.
            return is_new and self._has_new_ctime(parent)
        if stat.S_ISLNK(status.st_mode):
            return is_new or self.may_have_changed(os.path.join(parent, os.readlink(absolute)))
        return is_new

    def _has_new_ctime(self, directory: str) -> bool:
        """Return whether a directory exists, and was changed or moved during the run."""
        try:
            return self._is_during_run(os.stat(full_path(self._root, directory)).st_ctime_ns)
        except OSError:
            return False

    def _is_during_run(self, ctime: int) -> bool:
        return self._run.started <= ctime <= time.time_ns() + _CLOCK_SKEW_NS


def _split(path: str) -> tuple[str, str]:
    """Return the directory of a path and its last name. A bare name lies in the project's root."""
    parent, name = os.path.split(path)
    return parent or ".", name


def _without_dots(path: str) -> str:
    """Return csrc/a for ./csrc//a/. A .. stays, since it may follow a link."""
    names = [name for name in path.split("/") if name not in ("", ".")]
    if path.startswith("/"):
        return "/" + "/".join(names)
    return "/".join(names) or "."


def _with_ancestors(directory: str) -> list[str]:
    """Return a directory and those above it, up to the project's root or the file system's."""
    paths = [_without_dots(directory)]
    while paths[-1] not in (".", "/"):
        paths.append(_split(paths[-1])[0])
    return paths


def _inode_of(path: str) -> int:
    """Return the inode that a path leads to, or 0 if there is none."""
    try:
        return os.stat(path).st_ino
    except OSError:
        return 0


def _wait_for_clock_tick(directory: Path) -> int:
    """Return a ctime that is later than every change so far, and no later than any to come.

    The file system's clock is coarse. It is read by touching a file in `directory` until that
    file's ctime moves on.
    """
    clock = directory / "clock"
    clock.touch()
    before = clock.stat().st_ctime_ns
    while True:
        clock.touch()
        now = clock.stat().st_ctime_ns
        if now != before:
            return now
        time.sleep(0.0005)
