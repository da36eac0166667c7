"""Reads the tables by which a 64-bit ELF library is linked, for the code that rewrites them."""

import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

from wheelkiln.binary.elf import SECTION_HEADER, SectionHeader, corrupt
from wheelkiln.binary.elf.segments import MappedElf
from wheelkiln.binary.sections import decode_name

# The kinds of section.
SHT_PROGBITS = 1
SHT_STRTAB = 3
SHT_RELA = 4
SHT_HASH = 5
SHT_DYNAMIC = 6
SHT_DYNSYM = 11
SHT_VERDEF = 0x6FFFFFFD
SHT_VERSYM = 0x6FFFFFFF

SHF_WRITE = 1
SHF_ALLOC = 2
SHN_UNDEF = 0
PF_W = 2
PF_R = 4

# The tags of the entries in the dynamic section.
DT_NEEDED = 1
DT_HASH = 4
DT_STRTAB = 5
DT_SYMTAB = 6
DT_RELA = 7
DT_RELASZ = 8
DT_STRSZ = 10
DT_SYMENT = 11
DT_SONAME = 14
DT_RPATH = 15
DT_RUNPATH = 29
DT_VERSYM = 0x6FFFFFF0
DT_RELACOUNT = 0x6FFFFFF9
DT_VERDEF = 0x6FFFFFFC
DT_VERDEFNUM = 0x6FFFFFFD

# These layouts are little-endian, as are all the machines that such libraries are written for.
SECTION_ROW = struct.Struct("<" + SECTION_HEADER[0])
SEGMENT_ROW = struct.Struct("<IIQQQQQQ")
SYMBOL_ROW = struct.Struct("<IBBHQQ")
RELOCATION_ROW = struct.Struct("<QIIq")  # the place, the kind, the symbol's number and the addend
DYNAMIC_ROW = struct.Struct("<QQ")
FILE_HEADER_BYTES = 64
GLOBAL_OBJECT = 0x11  # as st_info


class ProgramHeader(NamedTuple):
    """One whole row of the table of segments."""

    kind: int
    flags: int
    offset: int
    address: int
    physical_address: int
    size: int  # in the file
    memory_size: int
    alignment: int


class Symbol(NamedTuple):
    """One row of a table of symbols."""

    name_offset: int = 0
    info: int = 0
    visibility: int = 0
    section: int = SHN_UNDEF
    address: int = 0
    size: int = 0


class Strings:
    """A table of names that grows at its end, so that the offsets into it stay valid."""

    def __init__(self, content: bytes = b"\0") -> None:
        self.content = bytearray(content)

    def add(self, name: str | bytes) -> int:
        """Append a name, and return its offset."""
        offset = len(self.content)
        self.content += (name.encode() if isinstance(name, str) else name) + b"\0"
        return offset

    def at(self, offset: int) -> bytes:
        """Return the name that starts at an offset."""
        return bytes(self.content[offset : self.content.find(b"\0", offset)])


class ElfTables(MappedElf):
    """A little-endian library for 64 bits, read by its sections. A fault raises Unreadable."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        if not self.is_64_bit or self.byte_order != "<":
            raise corrupt("header")
        fields = self.unpack(32, "QQI4xH2xHH")
        segments_offset, self.sections_offset, self.flags, segment_count, count, names = fields
        self.names_index: int = names
        rows = SEGMENT_ROW.iter_unpack(self.read(segments_offset, segment_count * SEGMENT_ROW.size))
        self.program_headers = [ProgramHeader(*row) for row in rows]
        rows = SECTION_ROW.iter_unpack(self.read(self.sections_offset, count * SECTION_ROW.size))
        self.headers = [SectionHeader(*row) for row in rows]
        if any(header.link >= count for header in self.headers) or names >= max(count, 1):
            raise corrupt("table of sections")

    def content_of(self, header: SectionHeader) -> bytes:
        """Return the bytes of a section."""
        return self.read(header.offset, header.size)

    def headers_named(self, name: str) -> list[SectionHeader]:
        """Return the headers of the sections that have this name, and bytes in the file."""
        if not self.headers:
            return []
        names = Strings(self.content_of(self.headers[self.names_index]))
        return [
            header
            for header in self.headers
            if header.has_bytes and header.size and names.at(header.name_offset) == name.encode()
        ]

    def header_of_kind(self, kind: int) -> SectionHeader | None:
        """Return the header of the first section of a kind, such as SHT_DYNSYM, if there is any."""
        return next((header for header in self.headers if header.kind == kind), None)

    def rows_of(self, header: SectionHeader, layout: struct.Struct) -> Iterator[tuple[int, ...]]:
        """Yield the fields of each row of a section that is a table."""
        if header.size % layout.size:
            raise corrupt("table of sections")
        return layout.iter_unpack(self.content_of(header))

    def dynamic_strings(self) -> Strings:
        """Return the names that the dynamic symbols and the dynamic section refer to."""
        table = self.header_of_kind(SHT_DYNSYM)
        return Strings(self.content_of(self.headers[table.link])) if table else Strings()

    def symbols(self) -> list[Symbol]:
        """Return the dynamic symbols, in the order of their numbers."""
        table = self.header_of_kind(SHT_DYNSYM)
        return [Symbol(*row) for row in self.rows_of(table, SYMBOL_ROW)] if table else []

    def symbols_starting(self, prefix: str) -> dict[int, tuple[str, Symbol]]:
        """Return the dynamic symbols whose names start in that way, with those names, by number."""
        names = self.dynamic_strings()
        start = prefix.encode()
        found = {}
        for number, symbol in enumerate(self.symbols()):
            if names.content.startswith(start, symbol.name_offset):
                found[number] = (decode_name(names.at(symbol.name_offset)), symbol)
        return found

    def relocations(self) -> Iterator[tuple[int, ...]]:
        """Yield the fields of each relocation that the loader applies, as in RELOCATION_ROW."""
        for header in self.headers:
            if header.kind == SHT_RELA and header.flags & SHF_ALLOC:
                yield from self.rows_of(header, RELOCATION_ROW)
