"""Finds a library's containers by their wrappers, which its constructors hand to CUDA's runtime.

A wrapper has 24 bytes: a magic number, a version, its container's address, and an address that
only relocatable code uses. Once containers have moved into a data library, each has a symbol there
that is named after its digest, and the wrappers import those.
"""

import hashlib
import struct
from collections.abc import Collection
from typing import IO, NamedTuple

from wheelkiln.binary.elf import SectionHeader
from wheelkiln.binary.elf.tables import SHN_UNDEF, ElfTables
from wheelkiln.binary.sections import Unreadable, blocks
from wheelkiln.gpu.nvidia import fatbin

CONTAINERS_SECTION = ".nv_fatbin"
RELOCATABLE_SECTION = "__nv_relfatbin"  # It has what device-linked code was linked from.
WRAPPERS_SECTION = ".nvFatBinSegment"
# cuobjdump fails on a library in which the sections have their usual names and no containers.
VACATED_NAMES = {
    CONTAINERS_SECTION: ".nv_vacant",
    RELOCATABLE_SECTION: "__nv_relvacant",
    WRAPPERS_SECTION: ".nvMovedWrappers",
}
POINTER_OFFSET = 8

_WRAPPER = struct.Struct("<IIQQ")
_MAGIC = 0x466243B1
_PLAIN_VERSION = 1
_DEVICE_LINKED_VERSION = 2
_SYMBOL_PREFIX = "wheelkiln_gpu_code_"
_RELOCATABLE_PREFIX = f"{_SYMBOL_PREFIX}relocatable_"
_DIGEST_LENGTH = 32
_READ_BY_OWN_CODE = "its own code may read its containers"

BLANK_WRAPPER = _WRAPPER.pack(_MAGIC, _PLAIN_VERSION, 0, 0)


class Immovable(Exception):
    """A library's containers must stay in it. The message is a clause that says why."""


class Container(NamedTuple):
    """One container in a library. Equal ones have the same symbol."""

    symbol: str
    start: int  # These two are offsets in the file.
    end: int

    @property
    def size(self) -> int:
        """How many bytes it has, with its header."""
        return self.end - self.start

    @property
    def section(self) -> str:
        """The section that the compiler put it into."""
        is_relocatable = self.symbol.startswith(_RELOCATABLE_PREFIX)
        return RELOCATABLE_SECTION if is_relocatable else CONTAINERS_SECTION


def read_wrapped(file: IO[bytes]) -> dict[int, Container]:
    """Return the containers of a library, by the address of the pointer in each one's wrapper.

    Raise Immovable unless each is reached through a wrapper, and no other pointer or symbol.
    """
    elf = ElfTables(file)
    containers: dict[int, Container] = {}
    for name in (CONTAINERS_SECTION, RELOCATABLE_SECTION):
        holding = elf.headers_named(name)
        if not holding:
            continue
        wrapping = elf.headers_named(WRAPPERS_SECTION)
        if len(holding) != 1 or len(wrapping) != 1:
            raise Immovable("its linker laid out CUDA's sections in an unusual way")
        prefix = _RELOCATABLE_PREFIX if name == RELOCATABLE_SECTION else _SYMBOL_PREFIX
        for place, (start, end) in _follow_pointers(elf, file, holding[0], wrapping[0]).items():
            containers[place] = Container(prefix + _digest(file, start, end), start, end)
    return containers


def read_exported(file: IO[bytes], section_names: Collection[str]) -> list[Container]:
    """Return the containers of a data library. Any other ELF file with these sections has none."""
    if CONTAINERS_SECTION not in section_names or ".text" in section_names:
        return []
    elf = ElfTables(file)
    exported = elf.symbols_starting(_SYMBOL_PREFIX).values()
    if not exported:
        return []
    section = elf.headers_named(CONTAINERS_SECTION)[0]
    ends = dict(fatbin.extents(file, section.offset, section.end))  # `shrink` makes them shorter.
    containers = []
    for name, symbol in exported:
        start = symbol.address - section.address + section.offset
        if start not in ends:
            raise Unreadable("has a symbol for GPU code that points at no container")
        containers.append(Container(name, start, ends[start]))
    return containers


def read_imported(file: IO[bytes], section_names: Collection[str]) -> list[str]:
    """Return the symbol that each wrapper imports, if a library's containers have moved out."""
    if VACATED_NAMES[WRAPPERS_SECTION] not in section_names:
        return []
    elf = ElfTables(file)
    imported = elf.symbols_starting(_SYMBOL_PREFIX)
    return [imported[number][0] for _, _, number, _ in elf.relocations() if number in imported]


def _follow_pointers(
    elf: ElfTables, file: IO[bytes], section: SectionHeader, wrapping: SectionHeader
) -> dict[int, tuple[int, int]]:
    """Return where each container of a section starts and ends, by the address of its pointer."""
    addresses = range(section.address, section.address + section.size)
    # A packed relocation has no addend, and leaves the address in the pointer's place.
    pointers = _read_pointers(elf, wrapping)
    for place, _kind, symbol_number, addend in elf.relocations():
        if place in pointers:
            pointers[place] = 0 if symbol_number else addend
        elif not symbol_number and addend in addresses:
            raise Immovable(_READ_BY_OWN_CODE)
    for symbol in elf.symbols():
        if symbol.name_offset and symbol.section != SHN_UNDEF and symbol.address in addresses:
            raise Immovable(_READ_BY_OWN_CODE)

    ends = dict(fatbin.extents(file, section.offset, section.end))
    starts = {
        place: address - section.address + section.offset
        for place, address in pointers.items()
        if address in addresses
    }
    if set(starts.values()) != ends.keys():
        raise Immovable(_READ_BY_OWN_CODE)
    return {place: (start, ends[start]) for place, start in starts.items()}


def _read_pointers(elf: ElfTables, section: SectionHeader) -> dict[int, int]:
    """Return what the file has for the pointer of each wrapper in a section, by its address."""
    content = elf.content_of(section)
    pointers = {}
    offset = 0
    while offset < len(content):
        fields = content[offset : offset + _WRAPPER.size].ljust(_WRAPPER.size, b"\0")
        magic, version, pointer, _parts = _WRAPPER.unpack(fields)
        if not magic:  # The linker may pad between two objects.
            offset += POINTER_OFFSET
            continue
        if magic != _MAGIC or version not in (_PLAIN_VERSION, _DEVICE_LINKED_VERSION):
            raise Immovable("it has a wrapper of an unknown kind")
        pointers[section.address + offset + POINTER_OFFSET] = pointer
        offset += _WRAPPER.size
    return pointers


def _digest(file: IO[bytes], start: int, end: int) -> str:
    """Return the start of the SHA-256 of the bytes between two offsets."""
    digest = hashlib.sha256()
    for block in blocks(file, start, end):
        digest.update(block)
    return digest.hexdigest()[:_DIGEST_LENGTH]
