"""Checks that a wheel or an sdist holds only files that git tracks, or that `include` names."""

import os
import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from wheelkiln.audit.rules.findings import Finding, Rule
from wheelkiln.config import Project, texts
from wheelkiln.errors import Problems
from wheelkiln.patterns import matcher, normal, relative
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.check import ArchiveContents, BinaryMember
from wheelkiln.planner.prebuilt import checksum_files_near
from wheelkiln.planner.sources import files_of_any_build
from wheelkiln.source import git
from wheelkiln.source.includes import find_included_files
from wheelkiln.source.paths import is_outside
from wheelkiln.wheel import checksums

UNTRACKED = Rule("untracked")

# Where the tools that take a version from git's tags are told which file to write it to.
_VERSION_FILE_KEYS = (
    ("tool", "setuptools_scm", "version_file"),
    ("tool", "setuptools_scm", "write_to"),
    ("tool", "hatch", "build", "hooks", "vcs", "version-file"),
    ("tool", "pdm", "version", "write_to"),
    ("tool", "versioningit", "write", "file"),
)
_CHUNK_BYTES = 1 << 20


class Provenance:
    """Knows which of a project's files may be published. Paths are relative to the project."""

    def __init__(self, project: Project, tracked: set[str]) -> None:
        self._project = project
        self._root = project.root.resolve()
        self._tracked = tracked
        backend = backend_of(project)
        self._is_own_backend = backend.is_own
        has_packages = project.declared_packages() and backend.package_paths()
        self._places = project.package_places() if has_packages or project.files else {}
        self._matches_include = matcher(texts(project.include))
        self._matches_sdist_include = matcher(texts(project.sdist.get("include", ())))
        self._version_files = _list_version_files(project.pyproject)

    @classmethod
    def of(cls, project: Project) -> Self | None:
        """Ask git about a project. Return None if it is in no repository, or is no project."""
        if not project.exists:
            return None
        tracked = git.tracked_files(project.root)
        return None if tracked is None else cls(project, tracked)

    def check(self, artifact: Artifact, contents: ArchiveContents) -> Iterator[Finding]:
        """Report each member that is a stray file, and each stray file that was compiled in."""
        if not artifact.is_wheel:
            for member in contents.members:
                if self._is_stray_in_sdist(member):
                    yield self._report(f"{member} is not tracked by git.", member, "sdist.include")
            return
        for member in self._find_strays_in_wheel(contents):
            yield self._report(f"{member} is not tracked by git.", member, "include")
        if self._is_own_backend and contents.binaries:
            for path in self._compiled_files:
                if not self._may_be_published(path):
                    message = f"It is built from {path}, which is not tracked by git."
                    yield self._report(message, path, "sdist.include")

    def _report(self, message: str, member: str, include_key: str) -> Finding:
        """Return the error for one file, with the key under which the project could name it."""
        key = include_key if self._is_own_backend else "release.allow"
        hint = f"Commit it, remove it and build again, or name it under {key}."
        return Finding(UNTRACKED, f"{message} {hint}", member=member)

    def _is_stray_in_sdist(self, member: str) -> bool:
        """Return whether a member of an sdist is neither the project's nor made by its backend."""
        if member == "PKG-INFO" or self._may_be_published(member):
            return False
        if self._is_own_backend:
            return True
        # setuptools writes its .egg-info into the project. What is not there, the backend made.
        return ".egg-info/" not in member and (self._root / member).exists()

    def _find_strays_in_wheel(self, contents: ArchiveContents) -> list[str]:
        """Return the members of a wheel that come from files which may not be published."""
        prefixes = self._find_source_prefixes(contents.members)
        checksum_files = {name for each in contents.binaries for name in checksums.names_for(each)}
        strays = []
        for member in contents.members:
            sources = self._list_possible_sources(member, prefixes)
            if any(
                self._project.is_generated(path) or self._may_be_published(path) for path in sources
            ):
                continue
            present = [self._root / path for path in sources if (self._root / path).is_file()]
            if member in contents.binaries:
                is_stray = self._is_copied_binary(contents.binaries[member], present)
            elif not present and member in checksum_files:
                is_stray = False  # It came with a prebuilt library, and is judged with that.
            elif self._is_own_backend:
                # It invents no files, so this one was in a package when the wheel was built.
                is_stray = bool(present) or bool(self._path_in_package(member))
            else:
                is_stray = bool(present)
            if is_stray:
                strays.append(member)
        return strays

    def _is_copied_binary(self, binary: BinaryMember, files: Iterable[Path]) -> bool:
        """Return whether a binary in a wheel is a copy of one of the files, and was not built."""
        # An earlier build in place may have left the very same bytes of an extension in the tree.
        targets = [target.name.text for target in self._project.targets]
        if binary.module and (binary.module in targets or not self._is_own_backend):
            return False
        return any(_crc32_of(file) in binary.crcs for file in files)

    def _find_source_prefixes(self, members: Iterable[str]) -> set[str]:
        """Return the directories, such as "src/" or "", whose tracked files the wheel holds.

        Another backend's layout is its own business, so this goes by what it has packed.
        """
        in_packages = {member for member in members if "/" in member}
        prefixes = {""}
        for path in self._tracked:
            parts = path.split("/")
            for depth in range(1, len(parts) - 1):
                if "/".join(parts[depth:]) in in_packages:
                    prefixes.add("/".join(parts[:depth]) + "/")
        return prefixes

    def _list_possible_sources(self, member: str, prefixes: Iterable[str]) -> list[str]:
        """Return the paths in the project that a member of a wheel may have been copied from."""
        in_package = self._path_in_package(member)
        if in_package:
            return [in_package]
        directory, _, rest = member.partition("/")
        if directory.endswith(".dist-info"):
            return [rest.removeprefix("licenses/")] if rest.startswith("licenses/") else []
        return [prefix + member for prefix in prefixes]

    def _path_in_package(self, member: str) -> str | None:
        """Return src/demo/a.py for the member demo/a.py, or None if it is in no known package."""
        paths = []
        for package, place in self._places.items():
            if member == place or member.startswith(f"{place}/"):
                paths.append(package + member.removeprefix(place))
        # Several directories may make up one package.
        for path in paths:
            if path in self._tracked or (self._root / path).exists():
                return path
        return paths[0] if paths else None

    @cached_property
    def _compiled_files(self) -> list[str]:
        """The project's sources, the headers that they include, and its prebuilt files."""
        sources = self._present_files_under("sources")
        prebuilt = self._present_files_under("prebuilt")
        include_dirs: list[str] = []
        for declared in self._project.targets:
            include_dirs += map(normal, texts(declared.under_any_build().include_dirs))
        for path in list(prebuilt):
            prebuilt.update(checksum_files_near(self._root, path))
        headers = find_included_files(self._root, sources, include_dirs)
        files = sources | headers | prebuilt
        # A path that leaves the project names a file of the machine, such as a system library.
        return sorted(path for path in files if not is_outside(path))

    def _present_files_under(self, key: str) -> set[str]:
        """Return the files that some build has under `sources` or `prebuilt`, unless generated."""
        names = files_of_any_build(self._project, key, Problems())
        return {name for name in names if (self._root / name).is_file()}

    def _may_be_published(self, path: str) -> bool:
        """Return whether git tracks a file, or the project names it as one to publish."""
        return self._is_tracked(path) or self._is_included(path) or path in self._version_files

    def _is_tracked(self, path: str) -> bool:
        """Return whether git tracks a file. Of a symlink, the target is what gets packed."""
        target = relative(self._root, os.path.realpath(self._root / path))
        if not is_outside(target):
            return target in self._tracked
        # Then the commit holds only the link, which may be a directory above the file.
        return any(link.as_posix() in self._tracked for link in (Path(path), *Path(path).parents))

    def _is_included(self, path: str) -> bool:
        """Return whether `include` or `sdist.include` names a file, by either of its paths."""
        paths = [path]
        for package, place in self._places.items():
            if f"{path}/".startswith(f"{package}/"):
                paths.append(place + path.removeprefix(package))
        return self._matches_sdist_include(path) or self._matches_include(*paths)


def _list_version_files(pyproject: dict[str, Any]) -> set[str]:
    """Return the files to which pyproject.toml has a build write the version."""
    files = set()
    for keys in _VERSION_FILE_KEYS:
        value: Any = pyproject
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, str):
            files.add(normal(value))
    return files


def _crc32_of(path: Path) -> int:
    """Return the checksum that a ZIP file would state for a file's content."""
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            crc = zlib.crc32(chunk, crc)
    return crc
