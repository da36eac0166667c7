"""A project's paths, which have / on every system, and the patterns that list and filter them."""

import glob
import os
from collections.abc import Callable, Sequence
from pathlib import Path


def slashed(path: str | Path) -> str:
    """Return a path as text with / between its parts, also on Windows."""
    return str(path).replace(os.sep, "/")


def normal(path: str | Path) -> str:
    """Return a path with / between its parts, and with needless `.` and `..` taken out."""
    return slashed(os.path.normpath(path))


def relative(root: Path, path: str | Path) -> str:
    """Return a path relative to `root`, with / between its parts.

    `path` is absolute, or starts from `root`. On another drive of Windows, it stays absolute.
    """
    absolute = root / path
    if absolute.drive.lower() != root.drive.lower():
        return slashed(absolute)
    return slashed(os.path.relpath(absolute, root))


def expand(root: Path, pattern: str) -> list[str]:
    """Return the files that a glob matches, sorted and relative to `root`.

    `**` crosses directories.
    """
    if pattern != slashed(pattern):
        # Windows' backslashes would match nothing on Linux, where the build runs.
        return []
    # A file's own name wins, so that `table[0].c` needs no escaping.
    if os.path.isfile(os.path.join(root, pattern)):
        return [normal(pattern)]
    files = []
    for path in glob.iglob(pattern, root_dir=root, recursive=True):
        if os.path.isfile(os.path.join(root, path)):
            files.append(normal(path))
    return sorted(files)


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Return a function that says whether a relative path matches these patterns.

    They work as in .gitignore, so one with no slash matches at any depth.
    """
    if not patterns:
        return lambda _path: False
    from pathspec import GitIgnoreSpec

    lines = [pattern.removeprefix("./") for pattern in patterns]
    return GitIgnoreSpec.from_lines(lines).match_file
