"""Checks that a path names a file inside the project, and one that an archive can hold."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from wheelkiln.errors import Location, Problems
from wheelkiln.patterns import relative

# Control characters, a backslash, and the surrogates that stand for bytes that are not UTF-8.
UNPORTABLE_CHARACTER = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029\\\\\ud800-\udfff]")


def find_file_fault(root: Path, path: str) -> str | None:
    """Return why a file of the project in `root` cannot go into an archive, or None if it can.

    The reason is the end of a sentence about the file, such as "does not exist.".
    """
    if UNPORTABLE_CHARACTER.search(path):
        return "has a control character, a backslash or non-UTF-8 bytes in its name: rename it."
    fault = find_location_fault(root, path)
    if fault:
        return fault
    if not os.path.isfile(root / path):
        return "is not a regular file."
    return None


def is_outside(path: str) -> bool:
    """Return whether a normalised path that starts from the project leads out of it.

    An absolute path does. On Windows, that is the only way to name another drive.
    """
    return path == ".." or path.startswith("../") or os.path.isabs(path)


def find_location_fault(root: Path, path: str) -> str | None:
    """Return why `path` leads to nothing inside the project in `root`, or None if it does.

    Symlinks are followed. The reason is the end of a sentence about the path.
    """
    if is_outside(relative(root, path)):
        return "is outside the project: move or copy it in."
    target = os.path.realpath(root / path)
    if not os.path.exists(target):
        if os.path.islink(root / path):
            return "is a broken symlink: repair or remove it."
        return "does not exist."
    if not Path(target).is_relative_to(os.path.realpath(root)):
        return f"is a symlink to {target}, outside the project: put a copy in its place."
    return None


def require_files(root: Path, paths: Iterable[str]) -> list[str]:
    """Return the paths relative to `root`, sorted and each once.

    Raise ConfigError about every one that is not a file of the project that can be packed.
    """
    problems = Problems()
    relative_paths = sorted({relative(root, path) for path in paths})
    for path in relative_paths:
        fault = find_file_fault(root, path)
        if fault:
            problems.add(fault, at=printable_location(path))
    problems.raise_any()
    return relative_paths


def printable_location(path: str) -> Location:
    """Return a path as the location of an error, escaped if it cannot be printed as it is."""
    return Location(path if path.isprintable() else ascii(path))
