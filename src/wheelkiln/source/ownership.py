"""Decides which of the files in a project's directory are the project."""

import os
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Any

from wheelkiln.config.pyproject import load_pyproject
from wheelkiln.source.repository import Repository

# The key of [tool.wheelkiln] under which an sdist lists its package files that no wheel takes.
SDIST_ONLY = "sdist-only"


class Standing(Enum):
    TRACKED = auto()  # Somebody chose it.
    PRESENT = auto()  # It lies there, and nothing speaks against it.
    IGNORED = auto()
    EXPORT_IGNORED = auto()
    LINK_TO_IGNORED = auto()

    @property
    def is_ignored(self) -> bool:
        return self not in (Standing.TRACKED, Standing.PRESENT)


class Ownership:
    """git decides. Outside a repository, the files that are there are the project."""

    def __init__(self, root: Path, scopes: Sequence[str]) -> None:
        self.root, table = root, _sdist_table(root)
        self.is_sdist = "sdist" in table
        self._sdist_only = set(table.get(SDIST_ONLY, ()))
        self.repository = None if self.is_sdist else Repository.around(root, scopes)

    def standing(self, path: str) -> Standing:
        """`path` leads through no symlink."""
        if not (repository := self.repository):
            if path in self._sdist_only:
                return Standing.IGNORED
            # All of an sdist was chosen, but tools leave their own directories at its top.
            return Standing.TRACKED if self.is_sdist and "/" in path else Standing.PRESENT
        repository.reach(path)
        if path not in repository.listed:
            return Standing.IGNORED
        if repository.export_ignored and repository.export_ignored.intersection(_lineage(path)):
            return Standing.EXPORT_IGNORED
        return Standing.TRACKED if path in repository.tracked else Standing.PRESENT


def _sdist_table(root: Path) -> dict[str, Any]:
    """An unpacked sdist is not part of whatever repository it happens to lie in."""
    if not os.path.exists(root / "PKG-INFO") or os.path.lexists(root / ".git"):
        return {}
    tool = load_pyproject(root).get("tool")
    table = tool.get("wheelkiln") if isinstance(tool, dict) else None
    return table if isinstance(table, dict) else {}


def _lineage(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
