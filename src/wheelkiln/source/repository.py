"""Asks git which files belong to a project, through all of its submodules."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from wheelkiln import process
from wheelkiln.errors import ConfigError

_EXECUTABLE_MODE, _LINK_MODE = "100755", "120000"
_SUBMODULE_MODE, _SKIPPED_BY_SPARSE_CHECKOUT, _UNTRACKED = "160000", "S", "?"
# A hook's variables name one repository, which would then answer for each submodule too.
_VARIABLES: process.Changes = {
    **dict.fromkeys(("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")),
    "LC_ALL": "C",
    "GIT_FLUSH": "0",
}
_WITHOUT_GIT = "To take every file that is there, build from an sdist or a copy without .git."


class _NoRepositoryError(ConfigError):
    """A .git that leads nowhere, as in a submodule that was copied by itself."""


class Repository:
    """Paths are relative to the project. Each set also has the directories above its files."""

    def __init__(self, root: Path, scopes: Sequence[str]) -> None:
        self._root, self._scopes = root, tuple(posixpath.join(scope, "") for scope in scopes)
        self.unasked = set[str]()  # submodules that `reach` has not come to
        self.tracked, self.listed = set[str](), set[str]()  # The latter is all that is not ignored.
        self.export_ignored, self.unfetched, self.sparse = set[str](), set[str](), set[str]()
        self.files = list[str]()  # the tracked ones that lie in the scopes
        self.executables, self.links = set[str](), dict[str, str]()  # A link has its object's id.

    @classmethod
    def around(cls, root: Path, scopes: Sequence[str]) -> Self | None:
        """None outside a repository, and in a directory that an enclosing one ignores as a whole.

        Attributes are read only in `scopes`, since a wheel needs few of a project's files.
        """
        real = root.resolve()
        home = next((f for f in (real, *real.parents) if os.path.lexists(f / ".git")), None)
        if not home:
            return None
        repository = cls(root, scopes)
        try:
            repository._ask("")
        except _NoRepositoryError:
            return None
        return repository if repository.listed or home == real else None

    def reach(self, path: str) -> None:
        """A submodule costs processes, so it is asked only once a path in it matters."""
        while inner := next((f for f in self.unasked if path.startswith(f"{f}/")), None):
            self.unasked.remove(inner)
            self._ask(inner)

    def _ask(self, directory: str) -> None:
        listing = ("ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard")
        prefix, tracked, untracked = posixpath.join(directory, ""), list[str](), list[str]()
        for row in self._git(directory, listing):
            if row.startswith(_UNTRACKED):
                untracked.append(prefix + row[2:].removesuffix("/"))
                if row.endswith("/"):  # a clone that is no submodule
                    self.unasked.add(untracked[-1])
                continue
            tracked.append(path := prefix + row.partition("\t")[2])
            if row.startswith(_SKIPPED_BY_SPARSE_CHECKOUT):
                self.sparse.add(path)
            elif row.startswith(_SUBMODULE_MODE, 2):
                is_fetched = os.path.exists(self._root / path / ".git")
                (self.unasked if is_fetched else self.unfetched).add(path)
            elif row.startswith(_EXECUTABLE_MODE, 2):
                self.executables.add(path)
            elif row.startswith(_LINK_MODE, 2):
                self.links[path] = row.split()[2]
        self.tracked.update(tracked, _directories_above(tracked))
        self.listed.update(self.tracked, untracked, _directories_above(untracked))
        self.files += (scoped := self._in_scope(tracked))
        self._ask_attributes(directory, [*scoped, *self._in_scope(untracked)])

    def _in_scope(self, paths: list[str]) -> list[str]:
        return [path for path in paths if f"{path}/".startswith(self._scopes)]

    def _ask_attributes(self, directory: str, paths: list[str]) -> None:
        prefix, inner = posixpath.join(directory, ""), self.unasked | self.unfetched
        # To git, a directory's attribute is its own, and it knows a directory by the slash.
        asked = [f"{path}/" if path in inner else path for path in paths]
        asked += (f"{above}/" for above in _directories_above(paths) if above.startswith(prefix))
        if asked:
            names = "".join(f"{path.removeprefix(prefix)}\0" for path in asked)
            values = self._git(directory, ("check-attr", "-z", "--stdin", "export-ignore"), names)
            self.export_ignored.update(
                path.removesuffix("/")
                for path, value in zip(asked, values[2::3], strict=True)
                if value == "set"
            )

    def _git(self, directory: str, arguments: Sequence[str], text: str = "") -> list[str]:
        place = self._root / directory
        try:
            answer = process.exchange(("git", *arguments), text, cwd=place, env=_VARIABLES)
        except ConfigError as error:
            message = f"{error} The project is in a repository, so git decides which files go in."
            raise ConfigError(message, "Install git.", _WITHOUT_GIT) from None
        if answer.status:
            kind = _NoRepositoryError if "not a git repository" in answer.stderr else ConfigError
            message = f"git cannot say which files belong to {place}:"
            raise kind(message, *answer.stderr.splitlines(), _WITHOUT_GIT)
        return answer.stdout.split("\0")[:-1]


def _directories_above(paths: Iterable[str]) -> set[str]:
    directories = set[str]()
    for directory in {path.rpartition("/")[0] for path in paths}:
        while directory and directory not in directories:
            directories.add(directory)
            directory = directory.rpartition("/")[0]
    return directories
