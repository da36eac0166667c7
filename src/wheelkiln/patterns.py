"""A project's paths, which have / on every system, and the patterns that list and filter them."""

import glob
import os
from collections.abc import Callable, Sequence
from pathlib import Path


def slashed(path: str | Path) -> str:
    return str(path).replace(os.sep, "/")


def normal(path: str | Path) -> str:
    return slashed(os.path.normpath(path))


def relative(root: Path, path: str | Path) -> str:
    """`path` is absolute, or starts from `root`. On another drive, it stays absolute."""
    full = root / path
    return slashed(
        os.path.relpath(full, root) if full.drive.lower() == root.drive.lower() else full
    )


def expand(root: Path, pattern: str) -> list[str]:
    """The files that a glob names, sorted and relative to `root`. `**` crosses directories."""
    if pattern != slashed(pattern):  # It would match nothing on Linux, where the build runs.
        return []
    # A file's own name wins, so that `table[0].c` needs no escaping.
    if os.path.isfile(os.path.join(root, pattern)):
        return [normal(pattern)]
    found = glob.iglob(pattern, root_dir=root, recursive=True)
    return sorted(normal(p) for p in found if os.path.isfile(os.path.join(root, p)))


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Tests relative paths. As in .gitignore, a pattern with no slash matches at any depth."""
    if not patterns:
        return lambda _path: False
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(p.removeprefix("./") for p in patterns).match_file
