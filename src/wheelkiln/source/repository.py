"""Asks git which files belong to a project, through all of its submodules."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from wheelkiln import process
from wheelkiln.errors import ConfigError

# This prints "TAG MODE OBJECT STAGE<tab>PATH" for a tracked file, and "? PATH" for an untracked
# one. It does not print what is ignored.
_LIST_FILES = ("ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard")
_UNTRACKED_PREFIX = "? "
_SKIPPED_BY_SPARSE_CHECKOUT = "S"
_EXECUTABLE_MODE = "100755"
_SYMLINK_MODE = "120000"
_SUBMODULE_MODE = "160000"

_GIT_ENVIRONMENT: process.Changes = {
    # In a git hook these name one repository, which would then answer for each submodule too.
    "GIT_DIR": None,
    "GIT_WORK_TREE": None,
    "GIT_INDEX_FILE": None,
    "GIT_COMMON_DIR": None,
    "LC_ALL": "C",  # One of git's messages is matched, so it must not be translated.
    "GIT_FLUSH": "0",  # Otherwise check-attr flushes its output after every path.
}
_WITHOUT_GIT = "To take every file that is there, build from an sdist or a copy without .git."


class _NoRepositoryError(ConfigError):
    """A .git leads to no repository, as in a submodule that was copied by itself."""


class Repository:
    """What git knows about a project's files. All paths are relative to the project's `root`.

    `scopes` are the directories and files that an archive may take from, with "" for everything.
    Attributes are read only there, since a wheel needs few of a project's files. A submodule's
    files are known only after `read_submodules_above` has come to it.
    """

    def __init__(self, root: Path, scopes: Sequence[str]) -> None:
        self._root = root
        self._scope_prefixes = tuple(_as_prefix(scope) for scope in scopes)

        # These two hold files, and also every directory above them.
        self.tracked: set[str] = set()
        self.not_ignored: set[str] = set()

        self.tracked_files_in_scope: list[str] = []
        self.export_ignored: set[str] = set()  # marked export-ignore in .gitattributes
        self.skipped_by_sparse_checkout: set[str] = set()
        self.executables: set[str] = set()
        self.symlink_object_ids: dict[str, str] = {}
        self.unfetched_submodules: set[str] = set()
        self.unread_submodules: set[str] = set()  # and other clones inside the project

    @classmethod
    def around(cls, root: Path, scopes: Sequence[str]) -> Self | None:
        """Read the repository that the directory `root` lies in.

        Return None if there is none, or if the repository ignores that directory as a whole.
        """
        real_root = root.resolve()
        top_level = _find_top_level(real_root)
        if not top_level:
            return None
        repository = cls(root, scopes)
        try:
            repository._read_files("")
        except _NoRepositoryError:
            return None
        if repository.not_ignored or top_level == real_root:
            return repository
        return None

    def read_submodules_above(self, path: str) -> None:
        """Read the files of each submodule that `path` lies in, unless that was done before.

        Each costs a run of git or two, so it is read only once a path in it matters.
        """
        for submodule in self.unread_submodules:
            if path.startswith(f"{submodule}/"):
                self.unread_submodules.remove(submodule)
                self._read_files(submodule)
                self.read_submodules_above(path)  # It may have submodules of its own.
                return

    def _read_files(self, directory: str) -> None:
        """Add what git says about the files of the project ("") or of a submodule's directory."""
        prefix = _as_prefix(directory)
        tracked = []
        untracked = []
        for row in self._run_git(directory, _LIST_FILES):
            if row.startswith(_UNTRACKED_PREFIX):
                path = prefix + row.removeprefix(_UNTRACKED_PREFIX).removesuffix("/")
                untracked.append(path)
                if row.endswith("/"):  # This is how git lists a clone that is no submodule.
                    self.unread_submodules.add(path)
            else:
                details, _, name = row.partition("\t")
                path = prefix + name
                tracked.append(path)
                self._record_kind(path, details)

        self.tracked.update(tracked, _directories_above(tracked))
        self.not_ignored.update(self.tracked, untracked, _directories_above(untracked))
        tracked_in_scope = self._keep_in_scope(tracked)
        self.tracked_files_in_scope += tracked_in_scope
        self._read_export_ignored(directory, tracked_in_scope + self._keep_in_scope(untracked))

    def _record_kind(self, path: str, details: str) -> None:
        """Record a tracked path that is no ordinary file. `details` is "TAG MODE OBJECT STAGE"."""
        tag, mode, object_id, _stage = details.split()
        if tag == _SKIPPED_BY_SPARSE_CHECKOUT:
            self.skipped_by_sparse_checkout.add(path)
        elif mode == _SUBMODULE_MODE:
            if os.path.exists(self._root / path / ".git"):
                self.unread_submodules.add(path)
            else:
                self.unfetched_submodules.add(path)
        elif mode == _EXECUTABLE_MODE:
            self.executables.add(path)
        elif mode == _SYMLINK_MODE:
            self.symlink_object_ids[path] = object_id

    def _keep_in_scope(self, paths: list[str]) -> list[str]:
        """Return the paths that an archive may take: each is a scope, or lies in one."""
        return [path for path in paths if f"{path}/".startswith(self._scope_prefixes)]

    def _read_export_ignored(self, directory: str, paths: list[str]) -> None:
        """Record which of `paths`, and of the directories above them, are marked export-ignore.

        `directory` is that of the submodule that holds them, or "" for the project's repository.
        """
        prefix = _as_prefix(directory)
        submodules = self.unread_submodules | self.unfetched_submodules
        # To git, a directory's attribute is its own, and it knows a directory by the slash.
        queries = [f"{path}/" if path in submodules else path for path in paths]
        for parent in _directories_above(paths):
            if parent.startswith(prefix):
                queries.append(f"{parent}/")
        if not queries:
            return

        stdin = "".join(f"{query.removeprefix(prefix)}\0" for query in queries)
        fields = self._run_git(directory, ("check-attr", "-z", "--stdin", "export-ignore"), stdin)
        values = fields[2::3]  # Each answer has three fields: path, attribute and value.
        for query, value in zip(queries, values, strict=True):
            if value == "set":
                self.export_ignored.add(query.removesuffix("/"))

    def _run_git(self, directory: str, arguments: Sequence[str], stdin: str = "") -> list[str]:
        """Run git in a directory of the project, and return its output split at the NULs."""
        cwd = self._root / directory
        try:
            result = process.exchange(("git", *arguments), stdin, cwd=cwd, env=_GIT_ENVIRONMENT)
        except ConfigError as error:
            message = f"{error} The project is in a repository, so git decides which files go in."
            raise ConfigError(message, "Install git.", _WITHOUT_GIT) from None
        if result.status:
            message = f"git cannot say which files belong to {cwd}:"
            hints = [*result.stderr.splitlines(), _WITHOUT_GIT]
            if "not a git repository" in result.stderr:
                raise _NoRepositoryError(message, *hints)
            raise ConfigError(message, *hints)
        return result.stdout.split("\0")[:-1]  # The last field ends with a NUL too.


def _find_top_level(directory: Path) -> Path | None:
    """Return the nearest directory that has a .git, from `directory` upwards."""
    for candidate in (directory, *directory.parents):
        if os.path.lexists(candidate / ".git"):
            return candidate
    return None


def _as_prefix(directory: str) -> str:
    """Return what the paths in a directory start with: "src/" for "src", and "" for ""."""
    return posixpath.join(directory, "")


def _directories_above(paths: Iterable[str]) -> set[str]:
    """Return every directory that holds one of the paths: a and a/b for a/b/c.py."""
    parents = {path.rpartition("/")[0] for path in paths}
    directories: set[str] = set()
    for directory in parents:
        while directory and directory not in directories:
            directories.add(directory)
            directory = directory.rpartition("/")[0]
    return directories
