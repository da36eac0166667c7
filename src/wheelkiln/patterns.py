"""File patterns: globs that list files, and .gitignore-style patterns that filter them."""

import glob
import os
from collections.abc import Callable, Sequence
from pathlib import Path


def expand(root: Path, pattern: str) -> list[str]:
    """The files that a glob names, sorted and relative to `root`. `**` crosses folders."""
    # A file's own name wins, so that `table[0].c` needs no escaping.
    if os.path.isfile(os.path.join(root, pattern)):
        return [os.path.normpath(pattern)]
    found = glob.iglob(pattern, root_dir=root, recursive=True)
    return sorted(os.path.normpath(p) for p in found if os.path.isfile(os.path.join(root, p)))


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Tests relative paths. As in .gitignore, a pattern with no slash matches at any depth."""
    if not patterns:
        return lambda _path: False
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(p.removeprefix("./") for p in patterns).match_file
