"""Reads an ELF file by its segments, which say what the loader maps to which address."""

import math
import struct
from typing import IO, NamedTuple

from wheelkiln.binary.elf import ElfFile, corrupt, cut_off

PT_LOAD = 1
PT_DYNAMIC = 2
PT_INTERP = 3
PT_NOTE = 4
PT_GNU_STACK = 0x6474E551


class Segment(NamedTuple):
    """One row of an ELF file's program headers."""

    kind: int  # one of the PT_ constants
    flags: int
    offset: int  # in the file
    address: int  # in memory
    size: int  # in the file
    alignment: int


class MappedElf(ElfFile):
    """An ELF file that can also be read by the addresses that its bytes have once loaded."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.segments = self._read_segments()

    def segments_of_kind(self, kind: int) -> list[Segment]:
        """Return the segments of one type, such as PT_NOTE."""
        return [segment for segment in self.segments if segment.kind == kind]

    def find_largest_page(self) -> int:
        """Return the largest page size under which every glibc loads the file, or 0 if unknown.

        A segment must lie as far into a page in the file as in memory. Before 2.35, glibc also
        demands that its stated alignment is a multiple of the page size.
        """
        multiples = []
        for segment in self.segments_of_kind(PT_LOAD):
            multiples += [segment.alignment, segment.address - segment.offset]
        divisor = math.gcd(*multiples)
        return divisor & -divisor  # its largest factor that is a power of two

    def offset_of(self, address: int) -> int:
        """Return where in the file the byte lies that is loaded at `address`."""
        for segment in self.segments:
            if segment.kind == PT_LOAD and 0 <= address - segment.address < segment.size:
                return segment.offset + address - segment.address
        raise corrupt("dynamic section")

    def read_mapped(self, address: int, size: int) -> bytes:
        """Return the `size` bytes that are loaded at `address`. For none, any address will do."""
        if not size:
            return b""
        return self.read(self.offset_of(address), size)

    def read_numbers(self, address: int, count: int, number_format: str) -> tuple[int, ...]:
        """Return `count` numbers that are loaded at `address`, each in a format such as "I"."""
        table = self.read_mapped(address, count * struct.calcsize(number_format))
        return struct.unpack(f"{self.byte_order}{count}{number_format}", table)

    def _read_segments(self) -> list[Segment]:
        """Read the program headers. Raise Unreadable if a loaded segment is cut off."""
        # e_phoff, e_phentsize and e_phnum
        table_offset, row_size, count = self.unpack(16, "16xQ14xHH", "12xI10xHH")
        segments = []
        for row_offset in range(table_offset, table_offset + row_size * count, row_size or 1):
            if self.is_64_bit:
                kind, flags, offset, address, size, align = self.unpack(row_offset, "IIQQ8xQ8xQ")
            else:
                kind, offset, address, size, flags, align = self.unpack(row_offset, "III4xI4xII")
            if kind == PT_LOAD and size and offset + size > self.size:
                raise cut_off()
            segments.append(Segment(kind, flags, offset, address, size, align))
        return segments
