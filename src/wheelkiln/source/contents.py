"""Chooses the project's files that go into a wheel, and those that go into an sdist."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from wheelkiln import console
from wheelkiln.errors import ConfigError, Problems
from wheelkiln.patterns import matcher, relative
from wheelkiln.source import checkout
from wheelkiln.source.ownership import Ownership, Standing
from wheelkiln.source.rules import Rules
from wheelkiln.source.tree import Entry, Walk, location_fault, require_files
from wheelkiln.wheel.members import Marked, Members

_EXTENSION = re.compile(r"(.+?)(\.[\w-]+)?\.(so|pyd)")


class Contents:
    """For one archive. `scopes` are the directories and files that it may take from."""

    def __init__(self, root: Path, scopes: Sequence[str] = ("",)) -> None:
        self._root = root
        self._ownership = Ownership(root, scopes)
        self._held_back, self._taken = dict[str, str](), set[str]()
        self._forced = list[str]()

    @property
    def may_lack_files(self) -> bool:
        repository = self._ownership.repository
        return bool(
            repository and (repository.unfetched or repository.sparse or repository.unasked)
        )

    def is_ignored(self, path: str) -> bool:
        return self._ownership.standing(path).is_ignored

    def with_modes(self, files: Mapping[str, Path]) -> Members:
        """Windows keeps no executable bit, so there it is the one that git has recorded."""
        if os.name != "nt" or not (repository := self._ownership.repository):
            return files
        marked = {self._root / path for path in repository.executables}
        return {name: Marked(p, 0o755) if p in marked else p for name, p in files.items()}

    def require_checked_out(self, patterns: Iterable[str]) -> None:
        """All that these globs could match must be there, or they would match less in silence."""
        if not (repository := self._ownership.repository):
            return
        problems, globs = Problems(), list(patterns)

        def reached(paths: Iterable[str]) -> list[str]:
            return [path for path in paths if any(checkout.reaches(g, path) for g in globs)]

        while submodules := reached(repository.unasked):
            repository.reach(f"{submodules[0]}/")
        for path in reached(repository.unfetched | repository.sparse):
            if path in repository.unfetched or not os.path.lexists(self._root / path):
                checkout.report_absent(repository, path, problems)
        problems.raise_any()

    def package_files(
        self,
        places: Mapping[str, str],
        exclude: Sequence[str],
        include: Sequence[str],
        extensions: Collection[str] = (),
    ) -> dict[str, Path]:
        """Each wheel member and its file, which is `root / path` with no symlink resolved."""
        problems, members = Problems(), dict[str, str]()
        for package, place in places.items():
            rules = Rules(self._root, exclude, include, for_sdist=False)
            with problems.gathering():
                for member, path in self._package(package, place, rules, problems).items():
                    if _module_of(member) in extensions:
                        self._held_back[path] = "an older build of an extension"
                    elif members.setdefault(member, path) != path:
                        both = f"{members[member]} and {path}"
                        problems.add(f"packages: {both} would both be {member}.", "Exclude one.")
        problems.raise_any()
        self._taken.update(members.values())
        return {member: self._root / members[member] for member in sorted(members)}

    def source_files(
        self, needed: Iterable[str], exclude: Sequence[str], include: Sequence[str]
    ) -> list[str]:
        """The sdist's files, sorted. Those in `needed` are taken whatever the rules say."""
        problems, rules = Problems(), Rules(self._root, exclude, include, for_sdist=True)
        files = set(Walk(self._ownership, lambda e: rules.admit(e, e.path), problems).files())
        with problems.gathering():
            added = set(require_files(self._root, set(needed) - files)) - files - self._taken
            self._forced += filter(self.is_ignored, added)
            files |= added
        self._account("", "", files - self._taken, rules, problems)
        problems.raise_any()
        self._taken |= files
        return sorted(self._taken)

    def name_held_back(self) -> None:
        """Also names what goes in against the word of a .gitignore."""
        for path, reason in sorted(self._held_back.items()):
            is_below_another = os.path.dirname(path.rstrip("/")) + "/" in self._held_back
            if path not in self._taken and not is_below_another:
                console.note_once(f"Left out {console.printable(path)}: {reason}.")
        for path in sorted(self._forced):
            console.note(f"Took {path}, which git leaves out: a build may need it.")
        for path in self._taken_for_lack_of_git():
            console.warn(f"Took {path}: outside a git repository, .gitignore has no effect.")

    def _taken_for_lack_of_git(self) -> list[str]:
        if not (self._ownership.repository or self._ownership.is_sdist):
            with suppress(OSError, ValueError, re.error):
                lines = (self._root / ".gitignore").read_text("utf-8-sig").splitlines()
                return sorted(filter(matcher(lines), self._taken))
        return []

    def _package(
        self, package: str, place: str, rules: Rules, problems: Problems
    ) -> dict[str, str]:
        start, ignored = _package_path(self._root, package), False
        parent = start.removesuffix(place)

        def wanted(entry: Entry) -> bool:
            nonlocal ignored
            ignored |= entry.ignored and entry.name.endswith(".py")
            member = entry.path.removeprefix(parent)
            return entry.name != ".gitignore" and rules.admit(entry, entry.path, member)

        paths = list(Walk(self._ownership, wanted, problems).files(start))
        if ignored and not paths:
            hint = f"To ship it all the same, add `include: [{start}]` to wheelkiln.yaml."
            raise ConfigError(f"packages: git's rules leave nothing of {start}.", hint)
        self._account(f"{start}/", parent, set(paths), rules, problems)
        return {path.removeprefix(parent): path for path in paths}

    def _account(
        self, directory: str, parent: str, found: set[str], rules: Rules, problems: Problems
    ) -> None:
        """Compares what was found in `directory` with what git says should be there."""
        self._held_back |= rules.held_back
        if not self._ownership.is_sdist:
            unnamed = (path for path in found if path.rpartition("/")[2] not in rules.named)
            checkout.report_lfs_pointers(self._root, unnamed, problems)
        if not (repository := self._ownership.repository):
            return
        checkout.report_links_as_text(self._root, repository, found, problems)
        missed = set(repository.files) - found - self._taken
        for path in (path for path in missed if f"{path}/".startswith(directory)):
            is_submodule = path in repository.unfetched
            is_excluded = rules.excludes(is_submodule, path, path.removeprefix(parent))
            if is_excluded or self._ownership.standing(path) is Standing.EXPORT_IGNORED:
                continue
            if is_submodule or not os.path.lexists(self._root / path):
                if not checkout.report_absent(repository, path, problems):
                    self._held_back[path] = "tracked by git, but deleted"
            elif "__pycache__" in path.split("/"):
                self._held_back[path] = "made by a tool"


def present_files(root: Path) -> list[str]:
    """The project's own files as far as they are there, for looking at and not for packing."""
    rules = Rules(root, (), (), for_sdist=True)
    return sorted(Walk(Ownership(root, ()), lambda e: rules.admit(e, e.path), Problems()).files())


def _module_of(member: str) -> str | None:
    """demo._c for demo/_c.so and demo/_c.cpython-311-x86_64-linux-gnu.so."""
    found = _EXTENSION.fullmatch(member) if member.endswith((".so", ".pyd")) else None
    return found[1].replace("/", ".") if found else None


def _package_path(root: Path, package: str) -> str:
    path = relative(root, package)
    if fault := location_fault(root, path):
        raise ConfigError(f"packages: {package} {fault}")
    if path == "." or not (path.endswith(".py") or (root / path).is_dir()):
        hint = "Name a directory inside the project, such as src/NAME, or a .py file."
        raise ConfigError(f"packages: {package} is not a package or module.", hint)
    return path
