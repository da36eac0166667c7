"""Walks a project through its symlinks, and never beyond the project's directory."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from wheelkiln.errors import Location, Problems
from wheelkiln.patterns import relative
from wheelkiln.source.ownership import Ownership, Standing

# Control characters, a backslash, and the surrogates that stand for bytes that are not UTF-8.
_UNPORTABLE = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029\\\\\ud800-\udfff]")


class Entry(NamedTuple):
    path: str  # relative to the project, through any symlinks
    is_directory: bool
    standing: Standing
    real: str  # where it is, once symlinks are resolved

    @property
    def ignored(self) -> bool:
        return self.standing.is_ignored

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def file_fault(root: Path, path: str) -> str | None:
    """Why `path` cannot go into an archive, as the end of a sentence about it."""
    if _UNPORTABLE.search(path):
        return "has a control character, a backslash or non-UTF-8 bytes in its name: rename it."
    if fault := location_fault(root, path):
        return fault
    return None if os.path.isfile(root / path) else "is not a regular file."


def location_fault(root: Path, path: str) -> str | None:
    if (inner := relative(root, path)).partition("/")[0] == ".." or os.path.isabs(inner):
        return "is outside the project: move or copy it in."
    target = os.path.realpath(root / path)
    if not os.path.exists(target):
        broken = os.path.islink(root / path)
        return "is a broken symlink: repair or remove it." if broken else "does not exist."
    if not Path(target).is_relative_to(os.path.realpath(root)):
        return f"is a symlink to {target}, outside the project: put a copy in its place."
    return None


def require_files(root: Path, paths: Iterable[str]) -> list[str]:
    """The paths, normalised and sorted, if every one is a file of the project."""
    problems = Problems()
    normalised = sorted({relative(root, path) for path in paths})
    for path in normalised:
        if fault := file_fault(root, path):
            problems.add(fault, at=location_of(path))
    problems.raise_any()
    return normalised


def location_of(path: str) -> Location:
    return Location(path if path.isprintable() else ascii(path))


class Walk:
    """Lists the files that `wanted` accepts, in the directories that it accepts."""

    def __init__(
        self, ownership: Ownership, wanted: Callable[[Entry], bool], problems: Problems
    ) -> None:
        self._root, self._ownership = ownership.root, ownership
        self._wanted, self._problems = wanted, problems

    def files(self, start: str = "") -> Iterator[str]:
        """Everything at or below `start`."""
        entry = Entry("", True, Standing.TRACKED, "")
        for name in filter(None, start.split("/")):
            path = self._root / entry.path / name
            entry = self._child(entry, name, os.path.isdir(path), os.path.islink(path))
        if entry.is_directory:
            yield from self._directory(entry, ())
        elif self._wanted(entry) and self._sound(entry, file_fault(self._root, entry.path)):
            yield entry.path

    def _directory(self, directory: Entry, above: tuple[str, ...]) -> Iterator[str]:
        if directory.real in above:
            self._sound(directory, "is a symlink that leads back to a directory above it.")
            return
        for item in self._listing(directory):
            is_link = item.is_symlink()
            is_directory = os.path.isdir(item) if is_link else item.is_dir()
            entry = self._child(directory, item.name, is_directory, is_link)
            if not self._wanted(entry) or not self._sound(entry, self._fault(entry, item)):
                continue
            if entry.is_directory:
                yield from self._directory(entry, (*above, directory.real))
            else:
                yield entry.path

    def _child(self, directory: Entry, name: str, is_directory: bool, is_link: bool) -> Entry:
        path, real = (
            f"{above}/{name}" if above else name for above in (directory.path, directory.real)
        )
        standing = directory.standing if directory.ignored else self._ownership.standing(real)
        entry = Entry(path, is_directory, standing, real)
        if not is_link or location_fault(self._root, path):
            return entry
        # What gets packed is the link's target, so that must be the project's too.
        target = relative(self._root.resolve(), os.path.realpath(self._root / path))
        if target == ".":
            return entry._replace(real="")
        if not entry.ignored and self._ownership.standing(target) is Standing.IGNORED:
            standing = Standing.LINK_TO_IGNORED
        return Entry(path, is_directory, standing, target)

    def _listing(self, directory: Entry) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(self._root / directory.path) as items:
                return sorted(items, key=lambda item: item.name)
        except OSError as error:
            self._sound(directory, f"cannot be read: {error.strerror}.")
            return []

    def _fault(self, entry: Entry, item: os.DirEntry[str]) -> str | None:
        if entry.is_directory:
            return location_fault(self._root, entry.path) if item.is_symlink() else None
        ordinary = item.is_file(follow_symlinks=False) and not _UNPORTABLE.search(entry.path)
        return None if ordinary else file_fault(self._root, entry.path)

    def _sound(self, entry: Entry, fault: str | None) -> bool:
        # An ignored directory is only searched for included files: a .venv link there is no fault.
        if fault and not (entry.is_directory and entry.ignored):
            hint = "To leave it out, list it under `exclude` in wheelkiln.yaml."
            self._problems.add(fault, hint, at=location_of(entry.path))
        return not fault
