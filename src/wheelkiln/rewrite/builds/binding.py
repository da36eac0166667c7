"""Reads from the binaries of one build which of them are bound to a framework's release."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from wheelkiln.binary.elf import ELF_MAGIC
from wheelkiln.binary.elf.dynamic import read_dynamic
from wheelkiln.binary.model import Binary
from wheelkiln.binary.sections import Unreadable
from wheelkiln.wheel.builds import TORCH, Build, BuiltBinary
from wheelkiln.wheel.frameworksigns import SIGNS, TORCH_CUDA
from wheelkiln.wheel.layout import installed_path
from wheelkiln.wheel.members import Packed, Source, opened
from wheelkiln.wheel.model import Wheel

_ORIGIN = re.compile(r"\$(ORIGIN\b|\{ORIGIN\})")


class PlainBuild(NamedTuple):
    """A wheel without launchers, and what it was built against."""

    wheel: Wheel
    build: Build  # It has no binaries yet.
    # The frameworks that a binary was compiled against, by member, where the backend knows that.
    # Inline code alone leaves no symbol to tell.
    declared: Mapping[str, Sequence[str]] = {}


class LinkedBinaries:
    """The ELF binaries of one build, and how they link each other and the frameworks."""

    def __init__(self, plain: PlainBuild) -> None:
        self._plain = plain
        self.binaries: dict[str, Binary] = {}  # by member
        for member, source in plain.wheel.members.items():
            binary = _read_binary(source)
            if binary:
                self.binaries[member] = binary

    def linked_by(self, member: str) -> dict[str, str]:
        """Return the members that a binary asks the loader for, by the names that it asks for.

        Of several with one name, that in the nearest directory is taken.
        """
        linked = {}
        for name in self.binaries[member].needed:
            namesakes = [other for other in self.binaries if posixpath.basename(other) == name]
            if namesakes:
                linked[name] = max(namesakes, key=lambda other: _shared_length(member, other))
        return linked

    def sought_by(self, member: str) -> dict[str, str]:
        """Return those of `linked_by` that the loader finds as files, through an rpath.

        Any other must have been opened by hand before, and is then known only by its soname.
        """
        directories = self._rpath_directories(member)
        for other, binary in self.binaries.items():
            # Unlike a RUNPATH, an RPATH also serves the libraries that a binary brings in.
            is_inherited = binary.runpath is None and self.binaries[member].runpath is None
            if is_inherited and member in self.reached_from(other):
                directories |= self._rpath_directories(other)
        return {
            name: library
            for name, library in self.linked_by(member).items()
            if _directory_of(library) in directories
        }

    def _rpath_directories(self, member: str) -> set[str]:
        """Return the directories that a binary's rpaths name, from site-packages."""
        directories = set()
        for rpath in self.binaries[member].rpaths:
            origin = _ORIGIN.match(rpath)
            if origin:
                directories.add(posixpath.normpath(_directory_of(member) + rpath[origin.end() :]))
        return directories

    def reached_from(self, member: str) -> list[str]:
        """Return a binary, and all of the wheel's that it links, however indirectly."""
        reached = [member]
        for each in reached:  # The list grows.
            reached += [other for other in self.linked_by(each).values() if other not in reached]
        return reached

    def describe(self, member: str) -> BuiltBinary:
        """Return what a binary needs of the frameworks, with all that it links."""
        reached = self.reached_from(member)
        libraries = {name for each in reached for name in self.binaries[each].needed}
        symbols = self._symbols_from_outside(reached)
        declared = {name for each in reached for name in self._plain.declared.get(each, ())}

        frameworks = []
        uses_torch_cuda = False
        for release in self._plain.build.releases:
            name = release.framework
            if name in declared or SIGNS[name].is_used(libraries, symbols):
                frameworks.append(name)
            # A build on the stable ABI has only a floor, and a torch for ROCm has no CUDA.
            if name == TORCH and release.cuda and not release.stable_floor:
                uses_torch_cuda = TORCH_CUDA.is_used(libraries, symbols)
        return BuiltBinary(self._plain.build.member_for(member), tuple(frameworks), uses_torch_cuda)

    def _symbols_from_outside(self, members: Iterable[str]) -> set[str]:
        """Return the symbols that these binaries must get, and that none of them defines."""
        imported: set[str] = set()
        exported: set[str] = set()
        for member in members:
            binary = self.binaries[member]
            imported.update(symbol.name for symbol in binary.imports if not symbol.is_weak)
            exported.update(binary.exports)
        return imported - exported


def _read_binary(source: Source) -> Binary | None:
    """Return a member as the loader sees it, or None if it is no sound ELF library or program."""
    with opened(source) as content:
        if content.stream.read(len(ELF_MAGIC)) != ELF_MAGIC:
            return None
        with suppress(Unreadable):  # `check` reports that.
            if isinstance(source, Packed):  # Seeking in a ZIP file's member would be slow.
                with source.archive.unpacked(source.entry) as file:
                    return read_dynamic(file)
            return read_dynamic(content.stream)
    return None


def _directory_of(member: str) -> str:
    return posixpath.dirname(installed_path(member)) or "."


def _shared_length(one: str, other: str) -> int:
    return len(posixpath.commonpath((one, other)))
