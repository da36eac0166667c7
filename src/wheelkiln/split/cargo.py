"""Finds what in a wheel can move into a part, and how many bytes each such item takes."""

import hashlib
import posixpath
import re
from collections.abc import Iterator, Sequence
from enum import Enum
from pathlib import Path
from typing import IO, NamedTuple
from zipfile import ZIP_STORED

from wheelkiln.binary import formats
from wheelkiln.binary.elf import ELF_MAGIC, ElfFile
from wheelkiln.binary.elf.dynamic import read_dynamic
from wheelkiln.binary.elf.tables import ElfTables
from wheelkiln.binary.elf.writing import Exports, Machine
from wheelkiln.binary.model import PYTHON_API_SYMBOL, Binary
from wheelkiln.binary.sections import Unreadable
from wheelkiln.files import open_for_writing
from wheelkiln.gpu.nvidia import wrappers
from wheelkiln.gpu.nvidia.wrappers import Container, Immovable
from wheelkiln.rewrite.containers import find_movable, name_data_library, vacate
from wheelkiln.split.store import Store
from wheelkiln.split.stubs import Stub, find_order_sensitive
from wheelkiln.wheel import checksums
from wheelkiln.wheel.layout import find_outermost_packages, is_in_site_packages
from wheelkiln.wheel.members import Marked, Packed
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.policies import is_musl

_NAME_FOR_ONE_PYTHON = re.compile(r"\.(cpython-|pypy|abi3|cp3\d)[^/]*$|\.py[dc]$")
_HEADER = re.compile(r"[^/]+\.data/headers/")
_WORTH_DEFLATING = 4096  # bytes of a member that its wheel stores as it is


class Kind(Enum):
    """How an item moves."""

    CONTAINER = "container"  # into a data library, which the one that had it then needs
    LIBRARY = "library"  # under a name of its own, with a stub in its place
    FILE = "file"  # as it is


class Item(NamedTuple):
    """A member or a container that can lie in the wheel or in a part."""

    kind: Kind
    member: str  # For a container, this is the data library that leads to it.
    size: int  # deflated
    symbol: str = ""  # a container's
    is_for_one_python: bool = False


class DataLibrary(NamedTuple):
    """The containers that one data library leads to, each deflated by itself in the store."""

    machine: Machine
    containers: dict[str, Container]  # by symbol
    holder: str  # the member that they came from


class Cargo:
    """The members of a wheel, after the containers have left each library that is too large.

    `members` has no data library, since what those hold depends on the split.
    """

    def __init__(self, wheel: Wheel, room: int, store: Store, work: Path) -> None:
        """Read every member once. `room` is the most deflated bytes that one of them may have."""
        self.members: dict[str, Packed] = {}  # each with its digest
        self.stubs: dict[str, Stub] = {}  # for the members that can be replaced by one
        self.data_libraries: dict[str, DataLibrary] = {}  # by member
        self.obstacles: dict[str, str] = {}  # why a large library keeps its containers
        self._for_one_python: set[str] = set()
        self._wheel = wheel
        self._room = room
        self._store = store
        self._work = work
        self._pinned = _list_pinned(wheel)
        self._needed: dict[str, Sequence[str]] = {}  # the libraries that each binary asks for
        for name, source in wheel.members.items():
            assert isinstance(source, Packed)
            if (
                source.entry.compress_type == ZIP_STORED
                and source.entry.file_size > _WORTH_DEFLATING
            ):
                source.archive.digest(source.entry)  # This raises BadArchive if it is damaged.
                source = store.deflate(source)
            if source.archive.head(source.entry, len(ELF_MAGIC)) == ELF_MAGIC:
                self._add_binary(name, source)
            else:
                self.members[name] = source._replace(sha256=source.archive.digest(source.entry))
        for name in find_order_sensitive(self.stubs, self._needed):
            del self.stubs[name]

    def items(self) -> Iterator[Item]:
        """Yield each container, and each member that can move."""
        for member, library in self.data_libraries.items():
            for symbol in library.containers:
                yield Item(Kind.CONTAINER, member, self._store.size_of(symbol), symbol)
        for name, source in self.members.items():
            kind = Kind.LIBRARY if name in self.stubs else Kind.FILE
            # The import check cannot find a file outside site-packages, which pip might remove.
            is_unchecked = kind is Kind.FILE and not is_in_site_packages(name)
            if is_unchecked or name in self._pinned:
                continue
            is_for_one = name in self._for_one_python or bool(_NAME_FOR_ONE_PYTHON.search(name))
            yield Item(kind, name, source.entry.compress_size, is_for_one_python=is_for_one)

    def _add_binary(self, name: str, source: Packed) -> None:
        """Add an ELF file as a data library, as a library, or else as a file like any other."""
        path = self._work / "unpacked"
        with open_for_writing(path, "wb") as file:
            source.archive.unpack(source.entry, file)
        with path.open("rb") as file:
            try:
                vacated = self._examine(name, source, path, file)
            except Unreadable as fault:
                vacated = None
                self.obstacles[name] = f"it {fault}"
            if vacated:
                self.members[name] = vacated
            elif name not in self.data_libraries:
                file.seek(0)
                sha256 = hashlib.file_digest(file, "sha256").digest()
                self.members[name] = source._replace(sha256=sha256)

    def _examine(self, name: str, source: Packed, path: Path, file: IO[bytes]) -> Packed | None:
        """Note how a binary can move. Return it without its containers, if those had to go."""
        binary = read_dynamic(file)
        elf = ElfFile(file)
        if not binary:
            return None
        self._needed[name] = binary.needed
        # Older linkers do not mark a position-independent program as one.
        is_program = binary.is_program or (binary.interpreter and not binary.soname)
        if is_program or not elf.is_64_bit or elf.byte_order != "<":
            return None
        if checksums.find_beside(name, self._wheel.members):
            self.obstacles[name] = "it has a checksum file, so it cannot be changed"
            return None
        tables = ElfTables(file)
        section_names = [section.name for section in formats.sections(file, formats.ELF)]
        stored = wrappers.read_exported(file, section_names)
        if stored:  # It has the GPU code of several builds.
            self._add_data_library(name, Machine.of(tables), stored, path, holder=name)
            return None

        is_for_musl = any(map(is_musl, binary.needed))
        self.stubs[name] = Stub(Exports.of(tables), binary.soname, is_for_musl)
        if _uses_python(binary):
            self._for_one_python.add(name)
        if source.entry.compress_size <= self._room:
            return None
        return self._vacate(name, Marked(path, source.mode), Machine.of(tables))

    def _vacate(self, name: str, library: Marked, machine: Machine) -> Packed | None:
        """Return a library without its containers, or None if it has none that can move."""
        try:
            holder = find_movable(library.path)
        except Immovable as obstacle:
            self.obstacles[name] = str(obstacle)
            return None
        containers = list(holder.containers.values())
        if not containers:
            return None
        library_name = name_data_library(container.symbol for container in containers)
        member = posixpath.join(posixpath.dirname(name), library_name)
        self._add_data_library(member, machine, containers, library.path, holder=name)
        vacated = library._replace(path=self._work / "vacated")
        vacate(holder, library_name, vacated.path)
        return self._store.deflate(vacated)

    def _add_data_library(
        self, member: str, machine: Machine, containers: list[Container], path: Path, holder: str
    ) -> None:
        by_symbol = {container.symbol: container for container in containers}
        self._store.add_containers(path, by_symbol.values())
        self.data_libraries[member] = DataLibrary(machine, by_symbol, holder)


def _list_pinned(wheel: Wheel) -> set[str]:
    """Return the members that must stay in the wheel.

    They are its metadata, the modules that check the parts, what runs before those, and the
    headers, which installers put under the name of their wheel.
    """
    pinned = {*wheel.dist_info_members, *find_outermost_packages(wheel.members).values()}
    for name in wheel.members:
        if name.endswith(".pth") or _HEADER.match(name):
            pinned.add(name)
    return pinned


def _uses_python(binary: Binary) -> bool:
    return any(PYTHON_API_SYMBOL.match(symbol.name) for symbol in binary.imports)
