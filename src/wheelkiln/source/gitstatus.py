"""Says whether a path in a project's directory is tracked, untracked or ignored."""

import os
from collections.abc import Sequence, Set
from enum import Enum, auto
from pathlib import Path
from typing import Any

from wheelkiln.config.pyproject import load_pyproject
from wheelkiln.source.gitignore import Gitignores
from wheelkiln.source.repository import Repository

# The key of [tool.wheelkiln] under which an sdist lists its package files that no wheel takes.
SDIST_ONLY = "sdist-only"


class GitStatus(Enum):
    """What git says about a file or directory."""

    TRACKED = auto()
    UNTRACKED = auto()  # and not ignored
    IGNORED = auto()
    EXPORT_IGNORED = auto()  # by .gitattributes, which keeps it out of `git archive`
    LINK_TO_IGNORED = auto()

    @property
    def is_ignored(self) -> bool:
        """Whether git's rules keep the path out of an archive, in any of the three ways."""
        return self not in (GitStatus.TRACKED, GitStatus.UNTRACKED)


class WorkingTree:
    """A project's directory, which is in a git repository, an unpacked sdist, or neither.

    `scopes` are the directories and files that an archive may take from, with "" for everything.
    """

    def __init__(self, root: Path, scopes: Sequence[str]) -> None:
        table = _read_table_of_unpacked_sdist(root)
        self.root = root
        self.is_sdist = "sdist" in table
        self._sdist_only = set(table.get(SDIST_ONLY, ()))
        # An unpacked sdist is not part of whatever repository it happens to lie in.
        self.repository = None if self.is_sdist else Repository.around(root, scopes)
        # The files of an sdist were chosen when it was made, whichever backend made it.
        reads_gitignores = not self.repository and not is_unpacked_sdist(root)
        self.gitignores = Gitignores(root) if reads_gitignores else None

    def git_status(self, path: str) -> GitStatus:
        """Return the status of a path that is relative to the project, and through no symlink."""
        repository = self.repository
        if not repository:
            return self._status_without_git(path)
        repository.read_submodules_above(path)
        if path not in repository.not_ignored:
            return GitStatus.IGNORED
        if repository.export_ignored and _is_at_or_below(path, repository.export_ignored):
            return GitStatus.EXPORT_IGNORED
        if path in repository.tracked:
            return GitStatus.TRACKED
        return GitStatus.UNTRACKED

    def _status_without_git(self, path: str) -> GitStatus:
        """Return the status that stands in for git's where there is no repository.

        Every file that is there belongs to the project, except those that a .gitignore matches,
        or that an sdist lists as ignored by the repository that it came from.
        """
        if self.gitignores and self.gitignores.ignores(path):
            return GitStatus.IGNORED
        if path in self._sdist_only:
            return GitStatus.IGNORED
        # All of an sdist was chosen, but tools leave their own directories at its top.
        if self.is_sdist and "/" in path:
            return GitStatus.TRACKED
        return GitStatus.UNTRACKED


def is_unpacked_sdist(root: Path) -> bool:
    """Return whether a directory is an unpacked sdist, of any backend."""
    return os.path.exists(root / "PKG-INFO") and not os.path.lexists(root / ".git")


def _read_table_of_unpacked_sdist(root: Path) -> dict[str, Any]:
    """Return [tool.wheelkiln] of pyproject.toml if `root` is an unpacked sdist, or else {}."""
    if not is_unpacked_sdist(root):
        return {}
    tool = load_pyproject(root).get("tool")
    if not isinstance(tool, dict):
        return {}
    table = tool.get("wheelkiln")
    return table if isinstance(table, dict) else {}


def _is_at_or_below(path: str, others: Set[str]) -> bool:
    """Return whether `path`, or any directory above it, is among `others`."""
    while path:
        if path in others:
            return True
        path = path.rpartition("/")[0]
    return False
