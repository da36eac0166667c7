"""Which of a project's files an archive takes, and why it holds one back."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from wheelkiln.errors import ConfigError
from wheelkiln.patterns import matcher
from wheelkiln.source.ownership import Standing
from wheelkiln.source.tree import Entry

_NEVER_MEANT = frozenset({".git", ".hg", ".svn", ".bzr", ".jj", "__pycache__"})
_TOOL_STATE = frozenset(
    {".nox", ".tox", ".pixi", ".eggs", ".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
    | {".import_linter_cache", ".hypothesis", ".ipynb_checkpoints", ".DS_Store", ".coverage"}
    | {".venv"}
)
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_SECRETS = frozenset(
    {".env", ".envrc", ".pypirc", ".netrc", ".npmrc", ".git-credentials", ".pgpass"}
    | {".ssh", ".aws", ".gnupg", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}
)
_TEMPLATES = (".example", ".sample", ".template", ".dist")
_COMPILED = (".o", ".a", ".so", ".dylib", ".dll", ".pyd", ".cubin", ".fatbin", ".whl")
_BY_STANDING = {
    Standing.EXPORT_IGNORED: "marked export-ignore",
    Standing.LINK_TO_IGNORED: "a link to what git ignores",
}


class Rules:
    """`exclude` wins over `include`, and `include` over git."""

    def __init__(
        self, root: Path, exclude: Sequence[str], include: Sequence[str], *, for_sdist: bool
    ) -> None:
        self._root, self._for_sdist = root, for_sdist
        self._excluded, self._included = _matcher("exclude", exclude), _matcher("include", include)
        self._excludes_directories = not any(pattern.startswith("!") for pattern in exclude)
        self._state_directories = set[str]()  # entered only for the tracked files in them
        self.named = {pattern.rstrip("/").rpartition("/")[2] for pattern in include}
        self.held_back = dict[str, str]()  # what nobody asked to leave out, with the reason

    def admit(self, entry: Entry, *paths: str) -> bool:
        """`paths` are the names by which a pattern may know it."""
        if self.excludes(entry.is_directory, *paths):
            return False
        if entry.name in _NEVER_MEANT:
            return False
        is_included = not entry.is_directory and any(map(self._included, paths))
        if entry.ignored and not is_included:
            if reason := _BY_STANDING.get(entry.standing):
                self._hold_back(entry, reason)
            return entry.is_directory and bool(self.named) and not self._objection(entry, False)
        if reason := self._objection(entry, is_included):
            self._hold_back(entry, reason)
        return not reason

    def excludes(self, is_directory: bool, *paths: str) -> bool:
        if is_directory:
            return self._excludes_directories and any(self._excluded(f"{path}/") for path in paths)
        return any(map(self._excluded, paths))

    def _hold_back(self, entry: Entry, reason: str) -> None:
        self.held_back[entry.path + "/" * entry.is_directory] = reason

    def _objection(self, entry: Entry, is_included: bool) -> str | None:
        name, is_tracked = entry.name, entry.standing is Standing.TRACKED
        # A wildcard never brings a secret or a tool's state back: `include` has to name it.
        if name in self.named:
            return None
        if _is_secret(name) or _is_secret(entry.real.rpartition("/")[2]):
            return "may hold a secret"
        if is_tracked and not entry.is_directory:
            return None
        if self._is_state(entry):
            if not is_tracked:
                return "made by a tool"
            self._state_directories.add(entry.path)
        is_stray = (
            self._for_sdist and not (entry.is_directory or is_included) and _is_compiled(name)
        )
        return "compiled, and not tracked by git" if is_stray else None

    def _is_state(self, entry: Entry) -> bool:
        if entry.name in _TOOL_STATE or entry.name.endswith((".pyc", ".pyo", ".egg-info")):
            return True
        if entry.path.rpartition("/")[0] in self._state_directories:
            return True
        if not entry.is_directory:
            return False
        markers = (self._root / entry.path / marker for marker in _ENVIRONMENT_MARKERS)
        is_output = self._for_sdist and entry.path in ("build", "dist")
        return is_output or any(map(os.path.exists, markers))


def _matcher(key: str, patterns: Sequence[str]) -> Callable[[str], bool]:
    try:
        return matcher(patterns)
    except ValueError as error:
        raise ConfigError(f"{key}: {error}.", "Write patterns as in .gitignore.") from None


def _is_secret(name: str) -> bool:
    return name in _SECRETS or (name.startswith(".env.") and not name.endswith(_TEMPLATES))


def _is_compiled(name: str) -> bool:
    return name.rstrip("0123456789.").endswith(".so") or name.endswith(_COMPILED)
