"""Finds a binary's libraries as the loader would, and then its versions and symbols."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from wheelkiln.audit.loading.packages import Package
from wheelkiln.binary.dynamic import Dynamic, Import

# The depth is that of a real environment, since rpaths may climb out of site-packages.
SITE = "/ENVIRONMENT/lib/python3/site-packages"
_ORIGIN = re.compile(r"\$(ORIGIN\b|\{ORIGIN\})")


class Layout:
    """Packages installed side by side. Of two files with one path, the earlier package's counts."""

    def __init__(self, packages: Iterable[Package]) -> None:
        self.files: dict[str, tuple[Package, str]] = {}
        for package in packages:
            for path, member in package.files.items():
                self.files.setdefault(path_of(path), (package, member))

    @cached_property
    def _directories(self) -> set[str]:
        directories, parents = set[str](), {*map(posixpath.dirname, self.files), SITE}
        while parents:
            directories |= parents
            parents = set(map(posixpath.dirname, parents)) - directories
        return directories

    def resolve(self, path: str) -> str | None:
        """Unlike normpath, the kernel does not climb out of a directory that is not there."""
        climbs = (path[: found.start()] for found in re.finditer(r"/\.\.(?=/)", path))
        normal = posixpath.normpath(path)
        is_there = normal in self.files and all(
            posixpath.normpath(c) in self._directories for c in climbs
        )
        return normal if is_there else None


def path_of(from_site: str) -> str:
    return posixpath.normpath(f"{SITE}/{from_site}")


class Loaded(NamedTuple):
    package: Package
    member: str
    path: str
    binary: Dynamic
    inherited: Sequence[str] = ()  # the RPATH of each binary on the way to this one

    def expanded(self, path: str) -> str:
        return _ORIGIN.sub(lambda _: posixpath.dirname(self.path), path)

    @property
    def handed_down(self) -> list[str]:
        own = self.binary.rpath if self.binary.runpath is None else ()
        return [*map(self.expanded, own), *self.inherited]

    @property
    def search_path(self) -> list[str]:
        runpath = self.binary.runpath
        return self.handed_down if runpath is None else list(map(self.expanded, runpath))


class Absent(NamedTuple):
    """A library that is in none of the packages, or not where the loader looks."""

    name: str
    asker: Loaded
    fault: str = ""  # of the file that the loader met under that name


class Scope:
    """All that loading `root` brings in, in the loader's order, which is breadth first."""

    def __init__(
        self, layout: Layout, root: Loaded, already_loaded: Callable[[str], Loaded | None]
    ) -> None:
        self.root, self.loaded = root, [root]
        self.by_name: dict[str, Loaded | Absent] = {root.binary.soname: root}
        by_path = {root.path: root}
        for asker in self.loaded:
            for name in (name for name in asker.binary.needed if name not in self.by_name):
                found = _search(layout, asker, name)
                if isinstance(found, Absent) and not found.fault:
                    found = already_loaded(name) or found
                if isinstance(found, Loaded):
                    if found.path not in by_path:
                        self.loaded.append(found)
                    found = by_path.setdefault(found.path, found)
                    self.by_name.setdefault(found.binary.soname, found)
                self.by_name[name] = found

    @property
    def absent(self) -> list[Absent]:
        return [found for found in self.by_name.values() if isinstance(found, Absent)]

    def missing_versions(self, asker: Loaded) -> Iterator[tuple[str, str]]:
        """A library without any versions only gets a warning."""
        for name, versions in asker.binary.versions_needed.items():
            if (
                isinstance(found := self.by_name.get(name), Loaded)
                and found.binary.versions_defined
            ):
                yield from ((name, v) for v in sorted(versions - found.binary.versions_defined))

    def unresolved(self, asker: Loaded) -> list[Import]:
        """Python binds all symbols at once, so a function that is never called counts too."""
        wanted = [symbol for symbol in asker.binary.imports if not symbol.is_weak]
        for each in self.loaded:
            wanted = [symbol for symbol in wanted if not defines(each.binary, symbol)]
        return wanted


def defines(binary: Dynamic, symbol: Import) -> bool:
    if not (exports := binary.exports.get(symbol.name)):
        return False
    if symbol.version:
        return any(export.version in (symbol.version, "") for export in exports)
    return any(export.is_default for export in exports)


def _search(layout: Layout, asker: Loaded, name: str) -> Loaded | Absent:
    paths = [asker.expanded(name)] if "/" in name else [f"{f}/{name}" for f in asker.search_path]
    for path in filter(None, map(layout.resolve, paths)):
        package, member = layout.files[path]
        if not isinstance(binary := package.binary(member), Dynamic):
            return Absent(name, asker, f"{member} {binary or 'is no shared library'}")
        if binary.cpu == asker.binary.cpu:  # The loader passes over another processor's.
            return Loaded(package, member, path, binary, asker.handed_down)
    return Absent(name, asker)
