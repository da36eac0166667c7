"""Finds a library's containers by their wrappers, which its constructors hand to CUDA's runtime.

A wrapper has 24 bytes: a magic number, a version, its container's address, and an address that
only relocatable code uses.
"""

import hashlib
from typing import IO, NamedTuple

from wheelkiln.binary.elf import SectionHeader
from wheelkiln.binary.elf.editing import EditableElf
from wheelkiln.binary.sections import blocks
from wheelkiln.gpu.nvidia import fatbin

CONTAINERS_SECTION = ".nv_fatbin"
WRAPPERS_SECTION = ".nvFatBinSegment"
MAGIC = 0x466243B1

_LAYOUT = "IIQQ"
_POINTER_OFFSET = 8
_PLAIN_VERSION = 1


class Immovable(Exception):
    """A library's containers must stay in it. The message is a clause that says why."""


class Container(NamedTuple):
    """One container in a library, and the wrapper that points at it."""

    wrapper: int  # its address, from where the library is loaded
    start: int  # These two are offsets in the file.
    end: int
    sha256: str

    @property
    def size(self) -> int:
        """How many bytes it has, with its header."""
        return self.end - self.start


def read_containers(file: IO[bytes]) -> list[Container]:
    """Return the containers of a 64-bit ELF library, in the order of their wrappers.

    Raise Immovable unless each is reached through a wrapper, and no other pointer or symbol.
    """
    elf = EditableElf(file)
    if any(map(elf.headers_named, fatbin.RELOCATABLE_SECTIONS)):
        raise Immovable("it has relocatable device code (-rdc)")
    holding = elf.headers_named(CONTAINERS_SECTION)
    wrapping = elf.headers_named(WRAPPERS_SECTION)
    if not holding:
        return []
    if len(holding) != 1 or len(wrapping) != 1 or not elf.stays_writable(wrapping[0]):
        raise Immovable("its linker laid out CUDA's sections in an unusual way")
    section = holding[0]

    addresses = range(section.address, section.address + section.size)
    pointers = {place: addend for place, addend in elf.addends() if addend in addresses}
    ends = dict(fatbin.extents(file, section.offset, section.end))
    containers = []
    for wrapper, stored_pointer in _read_wrappers(elf, wrapping[0]):
        # A packed relocation has no addend, and leaves the address in its place.
        address = pointers.pop(wrapper + _POINTER_OFFSET, stored_pointer)
        start = address - section.address + section.offset
        if start not in ends:
            raise Immovable("one of its wrappers points at no container")
        containers.append(Container(wrapper, start, ends[start], _digest(file, start, ends[start])))

    is_exported = any(address in addresses for address in elf.exported_addresses())
    if pointers or is_exported or ends.keys() != {container.start for container in containers}:
        raise Immovable("its own code may read its containers")
    return containers


def _read_wrappers(elf: EditableElf, section: SectionHeader) -> list[tuple[int, int]]:
    """Return the address of each wrapper in a section, and the pointer that the file has in it."""
    layout = elf.layout(_LAYOUT)
    content = elf.read(section.offset, section.size)
    wrappers = []
    offset = 0
    while offset < len(content):
        fields = content[offset : offset + layout.size].ljust(layout.size, b"\0")
        magic, version, pointer, _parts = layout.unpack(fields)
        if not magic:  # The linker may pad between two objects.
            offset += _POINTER_OFFSET
            continue
        if magic != MAGIC or version != _PLAIN_VERSION:
            raise Immovable("it has device-linked code (-rdc), or a wrapper of an unknown kind")
        wrappers.append((section.address + offset, pointer))
        offset += layout.size
    return wrappers


def _digest(file: IO[bytes], start: int, end: int) -> str:
    """Return the SHA-256 of the bytes between two offsets."""
    digest = hashlib.sha256()
    for block in blocks(file, start, end):
        digest.update(block)
    return digest.hexdigest()
