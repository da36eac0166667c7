"""Decides whether an archive takes a file or directory, and records why one is excluded."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelkiln.credentials import is_credential_name, is_suspicious_name
from wheelkiln.errors import ConfigError
from wheelkiln.files import OWNER_MARKER
from wheelkiln.patterns import matcher
from wheelkiln.source.gitstatus import GitStatus

MADE_BY_A_TOOL = "made by a tool"

# No pattern brings these back, and no note mentions them.
_NEVER_PACKED = frozenset({".git", ".hg", ".svn", ".bzr", ".jj", "__pycache__"})
_TOOL_STATE_NAMES = frozenset(
    {
        ".cache",
        ".coverage",
        ".DS_Store",
        ".eggs",
        ".hypothesis",
        ".import_linter_cache",
        ".ipynb_checkpoints",
        ".mypy_cache",
        ".nox",
        ".pixi",
        ".pytest_cache",
        ".ruff_cache",
        ".tox",
        ".venv",
    }
)
_TOOL_STATE_SUFFIXES = (".pyc", ".pyo", ".egg-info")
# A directory with one of these in it is a virtual environment, a conda environment, a cache, or a
# build directory, wherever `build_dir` has put it.
_TOOL_STATE_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", OWNER_MARKER)
_COMPILED_SUFFIXES = (".o", ".a", ".so", ".dylib", ".dll", ".pyd", ".cubin", ".fatbin", ".whl")
# What a .gitignore keeps out needs no explanation, so it has none here.
_REASON_BY_STATUS = {
    GitStatus.EXPORT_IGNORED: "marked export-ignore",
    GitStatus.LINK_TO_IGNORED: "a link to what git ignores",
}


class Entry(NamedTuple):
    """A file or directory of the project. Both of its paths are relative to the project."""

    path: str  # as it was reached, through any symlinks
    is_directory: bool
    status: GitStatus
    real_path: str  # once symlinks are resolved

    @property
    def is_ignored(self) -> bool:
        """Whether git's rules keep it out of an archive."""
        return self.status.is_ignored

    @property
    def name(self) -> str:
        """The last part of its path."""
        return self.path.rpartition("/")[2]


class Rules:
    """The rules for what goes into one archive: `exclude` wins over `include`, and that over git.

    Secrets and the state of tools are excluded too, and from an sdist untracked compiled files.
    """

    def __init__(
        self, root: Path, exclude: Sequence[str], include: Sequence[str], *, for_sdist: bool
    ) -> None:
        self._root = root
        self._for_sdist = for_sdist
        self._matches_exclude = _compile_patterns("exclude", exclude)
        self._matches_include = _compile_patterns("include", include)
        # A pattern with ! may bring back a file of an excluded directory, so none can be skipped.
        self._can_skip_directories = not any(pattern.startswith("!") for pattern in exclude)
        # Directories of a tool's state that are entered only for the tracked files in them.
        self._tracked_state_directories: set[str] = set()

        # The last part of each `include` pattern, such as .env for config/.env.
        self.included_names = {pattern.rstrip("/").rpartition("/")[2] for pattern in include}
        # The reason for each path that is excluded although the user did not ask for that.
        # A directory's path ends with a slash.
        self.exclusion_reasons: dict[str, str] = {}

    def admit(self, entry: Entry, *paths: str) -> bool:
        """Return whether to pack a file, or to look inside a directory.

        `paths` are those that patterns are matched against: the entry's path in the project, and
        perhaps its path in the wheel. A refusal that the user might not expect is recorded in
        `exclusion_reasons`.
        """
        if self.is_excluded_by_pattern(*paths, is_directory=entry.is_directory):
            return False
        if entry.name in _NEVER_PACKED:
            return False
        is_included = not entry.is_directory and self._matches_include(*paths)

        if entry.is_ignored and not is_included:
            if entry.status in _REASON_BY_STATUS:
                self._record_exclusion(entry, _REASON_BY_STATUS[entry.status])
            # An ignored directory is still searched, for the files that `include` may match.
            if entry.is_directory and self.included_names:
                return self._find_reason_to_exclude(entry, is_included=False) is None
            return False

        reason = self._find_reason_to_exclude(entry, is_included=is_included)
        if reason:
            self._record_exclusion(entry, reason)
            return False
        return True

    def is_excluded_by_pattern(self, *paths: str, is_directory: bool) -> bool:
        """Return whether `exclude` matches a file, or all of a directory, by any of its paths."""
        if not is_directory:
            return self._matches_exclude(*paths)
        if not self._can_skip_directories:
            return False
        return any(self._matches_exclude(f"{path}/") for path in paths)

    def _record_exclusion(self, entry: Entry, reason: str) -> None:
        path = f"{entry.path}/" if entry.is_directory else entry.path
        self.exclusion_reasons[path] = reason

    def _find_reason_to_exclude(self, entry: Entry, *, is_included: bool) -> str | None:
        """Return why an entry is not packed as a secret, a tool's state or a compiled file.

        Return None if it is none of these, or if git or `include` shows that it is wanted.
        `is_included` says that it is a file that an `include` pattern matches.
        """
        name = entry.name
        # A wildcard never brings a secret or a tool's state back: `include` has to name it.
        if name in self.included_names:
            return None
        real_name = entry.real_path.rpartition("/")[2]
        if is_credential_name(name) or is_credential_name(real_name):
            return "may hold a secret"

        is_tracked = entry.status is GitStatus.TRACKED
        if is_tracked and not entry.is_directory:
            return None
        if self._is_tool_state(entry):
            if not is_tracked:
                return MADE_BY_A_TOOL
            self._tracked_state_directories.add(entry.path)

        if entry.is_directory or is_included:
            return None
        if is_suspicious_name(name):
            return "may hold a secret, and is not tracked by git"
        if self._for_sdist and _is_compiled(name):
            return "compiled, and not tracked by git"
        return None

    def _is_tool_state(self, entry: Entry) -> bool:
        """Return whether an entry is a cache, an environment or build output, or lies in one."""
        if entry.name in _TOOL_STATE_NAMES or entry.name.endswith(_TOOL_STATE_SUFFIXES):
            return True
        parent = entry.path.rpartition("/")[0]
        if parent in self._tracked_state_directories:
            return True
        if not entry.is_directory:
            return False
        if self._for_sdist and entry.path in ("build", "dist"):
            return True
        directory = self._root / entry.path
        return any(os.path.exists(directory / marker) for marker in _TOOL_STATE_MARKERS)


def _compile_patterns(key: str, patterns: Sequence[str]) -> Callable[..., bool]:
    """Return a test of whether a path matches the patterns. `key` names them in an error."""
    try:
        return matcher(patterns)
    except ValueError as error:
        raise ConfigError(f"{key}: {error}.", "Write patterns as in .gitignore.") from None


def _is_compiled(name: str) -> bool:
    """Return whether a file's name is that of a build's output, such as a.o or libz.so.1.3."""
    without_version = name.rstrip("0123456789.")
    return without_version.endswith(".so") or name.endswith(_COMPILED_SUFFIXES)
