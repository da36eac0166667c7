"""Walks a project as git sees it, without git, and never beyond the project's folder."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from wheelkiln.errors import Location, Problems

# Control characters, a backslash, and the surrogates that stand for bytes that are not UTF-8.
_UNPORTABLE = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029\\\\\ud800-\udfff]")


class Entry(NamedTuple):
    path: str  # relative to the project, through any symlinks
    is_folder: bool
    ignored: bool

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class _IgnoreFile(NamedTuple):
    prefix: str
    patterns: list[tuple[re.Pattern[str], bool]]  # last line first; True ignores


def file_fault(root: Path, path: str) -> str | None:
    """Why `path` cannot go into an archive, as the end of a sentence about it."""
    if _UNPORTABLE.search(path):
        return "has a control character, a backslash or non-UTF-8 bytes in its name: rename it."
    if fault := location_fault(root, path):
        return fault
    return None if os.path.isfile(root / path) else "is not a regular file."


def location_fault(root: Path, path: str) -> str | None:
    if os.path.relpath(root / path, root).partition("/")[0] == "..":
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
    normalised = sorted({os.path.relpath(root / path, root) for path in paths})
    for path in normalised:
        if fault := file_fault(root, path):
            problems.add(fault, at=_location(path))
    problems.raise_any()
    return normalised


def _location(path: str) -> Location:
    return Location(path if path.isprintable() else ascii(path))


class Walk:
    """Lists the files that `wanted` accepts, in the folders that it accepts."""

    def __init__(self, root: Path, wanted: Callable[[Entry], bool], problems: Problems) -> None:
        self._root, self._wanted, self._problems = root, wanted, problems

    def files(self, start: str = "") -> Iterator[str]:
        """Everything at or below `start`, under the .gitignore files above it too."""
        entry, rules = Entry("", True, False), list[_IgnoreFile]()
        for name in filter(None, start.split("/")):
            rules = self._rules_in(entry, rules)
            entry = _child(entry, name, os.path.isdir(self._root / entry.path / name), rules)
        if entry.is_folder:
            yield from self._folder(entry, rules, ())
        elif self._wanted(entry) and self._sound(entry, file_fault(self._root, entry.path)):
            yield entry.path

    def _folder(
        self, folder: Entry, rules: list[_IgnoreFile], above: tuple[str, ...]
    ) -> Iterator[str]:
        real = os.path.realpath(self._root / folder.path)
        if real in above:
            self._sound(folder, "is a symlink that leads back to a folder above it.")
            return
        rules = self._rules_in(folder, rules)
        for item in self._listing(folder):
            entry = _child(folder, item.name, os.path.isdir(item), rules)
            if not self._wanted(entry) or not self._sound(entry, self._fault(entry, item)):
                continue
            if entry.is_folder:
                yield from self._folder(entry, rules, (*above, real))
            else:
                yield entry.path

    def _listing(self, folder: Entry) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(self._root / folder.path) as items:
                return sorted(items, key=lambda item: item.name)
        except OSError as error:
            self._sound(folder, f"cannot be read: {error.strerror}.")
            return []

    def _fault(self, entry: Entry, item: os.DirEntry[str]) -> str | None:
        if entry.is_folder:
            return location_fault(self._root, entry.path) if item.is_symlink() else None
        ordinary = item.is_file(follow_symlinks=False) and not _UNPORTABLE.search(entry.path)
        return None if ordinary else file_fault(self._root, entry.path)

    def _sound(self, entry: Entry, fault: str | None) -> bool:
        # An ignored folder is only searched for included files: a .venv link there is no fault.
        if fault and not (entry.is_folder and entry.ignored):
            hint = "To leave it out, add it to .gitignore."
            self._problems.add(fault, hint, at=_location(entry.path))
        return not fault

    def _rules_in(self, folder: Entry, outer: list[_IgnoreFile]) -> list[_IgnoreFile]:
        """The rules that hold inside `folder`, innermost first."""
        file = self._root / folder.path / ".gitignore"
        if folder.ignored or not os.path.isfile(file):
            return outer
        lines = file.read_text("utf-8-sig", "surrogateescape").split("\n")
        if any("\0" in line for line in lines):
            location = _location(os.path.join(folder.path, file.name))
            self._problems.add("holds NUL bytes, as UTF-16 does: save it as UTF-8.", at=location)
        patterns = [pattern for line in reversed(lines) if (pattern := _compile(line))]
        return [_IgnoreFile(os.path.join(folder.path, ""), patterns), *outer]


def _compile(line: str) -> tuple[re.Pattern[str], bool] | None:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    # To pathspec, "data/**" matches the folder itself, which would defeat "!data/keep".
    line = re.sub(r"/\*\*(/?) *$", r"/**/*\1", line)
    try:
        regex, ignores = GitIgnoreSpecPattern.pattern_to_regex(line)
        return (re.compile(regex), bool(ignores)) if regex else None
    except (ValueError, re.error):
        return None  # git lets a malformed pattern match nothing


def _child(folder: Entry, name: str, is_folder: bool, rules: list[_IgnoreFile]) -> Entry:
    path = os.path.join(folder.path, name)
    return Entry(path, is_folder, folder.ignored or _ignores(rules, path, is_folder))


def _ignores(rules: list[_IgnoreFile], path: str, is_folder: bool) -> bool:
    """As in git, the last line that matches the path itself decides, not one for its parents."""
    for prefix, patterns in rules:
        relative = path.removeprefix(prefix) + "/" * is_folder
        for regex, ignores in patterns:
            if any(found.end() == len(relative) for found in regex.finditer(relative)):
                return ignores
    return False
