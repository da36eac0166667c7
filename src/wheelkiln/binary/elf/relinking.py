"""Copies a finished ELF library without one section of data, which it then takes from another.

Nothing moves in memory, so no code changes. The section's pages are cut from the file, and its
segment becomes two. Each pointer into it gets a relocation against a symbol. The tables that grow
for that go into a new segment at the end. patchelf could do only part of this, and would hold the
whole file in memory.
"""

import struct
from collections.abc import Container, Iterator, Mapping
from typing import IO, NamedTuple

from wheelkiln.binary.elf import SectionHeader, tables
from wheelkiln.binary.elf.segments import PT_DYNAMIC, PT_LOAD, PT_NOTE
from wheelkiln.binary.elf.tables import ElfTables, ProgramHeader, Strings, Symbol
from wheelkiln.binary.sections import Unreadable, blocks, round_up, zero_fill

# By architecture, the kind of relocation that writes a symbol's address.
ADDRESS_RELOCATIONS = {"x86_64": 1, "aarch64": 257}

_PT_PHDR = 6
_SEGMENTS_OF_MOVABLE = (PT_DYNAMIC, PT_NOTE, 0x6474E553)  # The last is PT_GNU_PROPERTY.
_SHT_NOTE = 7
# Only the dynamic section and the table of segments know where sections of these kinds are.
_MOVABLE_KINDS = (
    *(tables.SHT_STRTAB, tables.SHT_RELA, tables.SHT_HASH, tables.SHT_DYNSYM, _SHT_NOTE),
    *(tables.SHT_VERSYM, tables.SHT_VERDEF),
    *(19, 0x6FFFFFF6, 0x6FFFFFFE),  # SHT_RELR, SHT_GNU_HASH and SHT_GNU_verneed
)
_ADDRESS_TAGS = (
    *(tables.DT_STRTAB, tables.DT_RELA, tables.DT_HASH, tables.DT_SYMTAB),
    *(tables.DT_VERSYM, tables.DT_VERDEF),
    *(23, 36, 0x6FFFFEF5, 0x6FFFFFFE),  # DT_JMPREL, DT_RELR, DT_GNU_HASH and DT_VERNEED
)
_PAGE_SIZES = [1 << bits for bits in range(12, 25)]
_NEW_SEGMENTS = 2  # the second half of the one that is cut, and the one for the tables
_UNVERSIONED = struct.pack("<H", 1)
_UNUSUAL = "was laid out by its linker in an unusual way"


class Removal(NamedTuple):
    """The section that a library loses, and what takes its place."""

    section: SectionHeader
    library: str  # the name of the one that has the data. It must lie in the same directory.
    pointers: Mapping[int, str]  # the symbol of that library for each pointer, by its address
    new_names: Mapping[str, str]  # for sections, each as long as the old one


class Relinking:
    """The plan for one library's copy. Making it raises Unreadable if that cannot be written."""

    def __init__(self, elf: ElfTables, removal: Removal) -> None:
        self._elf = elf
        self._removal = removal
        alignments = [row.alignment for row in self._loads(elf.program_headers)]
        self._alignment = max(alignments, default=0)
        if self._alignment not in _PAGE_SIZES:
            raise Unreadable(_UNUSUAL)
        # Only whole pages can go, or else the rest would not be loaded at its old addresses.
        section = removal.section
        self._cut = range(section.offset, section.end - section.size % self._alignment)
        self._dynamic = self._require(elf.header_of_kind(tables.SHT_DYNAMIC))
        rows = elf.rows_of(self._dynamic, tables.DYNAMIC_ROW)
        self._entries = [(tag, value) for tag, value in rows if tag]
        self._contents = self._sections_in_the_way() | self._grow_tables()
        self._contents[self._dynamic] = self._format_dynamic({})  # Its size is final.
        if any(header.alignment > self._alignment for header in self._contents):
            raise Unreadable(_UNUSUAL)

    def write(self, source: IO[bytes], target: IO[bytes]) -> None:
        """Write the new library. `source` is the file that the plan was made from."""
        section = self._removal.section
        target.writelines(blocks(source, 0, section.offset))
        target.write(bytes(section.end - self._cut.stop))
        target.writelines(blocks(source, section.end, self._elf.size))

        segment, moved = self._place_tables(round_up(target.tell(), 16))
        addresses = {old.address: new.address for old, new in moved.items()}
        contents = self._contents | {self._dynamic: self._format_dynamic(addresses)}
        for old, new in moved.items():
            zero_fill(target, self._shifted(old.offset), self._shifted(old.offset) + old.size)
            target.seek(new.offset)
            target.write(contents[old])
        self._write_section_table(target, moved)
        self._write_segment_table(target, segment, moved)

    def _sections_in_the_way(self) -> dict[SectionHeader, bytes]:
        """Return the sections that lie where the table of segments grows to, with their bytes.

        That table must follow the file's header, or else `strip` would break the library.
        """
        count = len(self._elf.program_headers) + _NEW_SEGMENTS
        end = tables.FILE_HEADER_BYTES + count * tables.SEGMENT_ROW.size
        notes = [row for row in self._elf.program_headers if row.kind == PT_NOTE]
        for note in sorted(notes, key=lambda row: row.offset):
            if note.offset < end:  # The sections of one segment must stay together.
                end = max(end, note.offset + note.size)
        in_the_way = [
            row for row in self._elf.headers if row.has_bytes and row.size and row.offset < end
        ]
        first = self._loads(self._elf.program_headers)[0]
        if (
            first.offset
            or first.size < end
            or any(row.kind not in _MOVABLE_KINDS for row in in_the_way)
        ):
            raise Unreadable(_UNUSUAL)
        return {header: self._elf.content_of(header) for header in in_the_way}

    def _grow_tables(self) -> dict[SectionHeader, bytes]:
        """Return the new names, symbols, versions and relocations, by their old sections.

        The entries of the dynamic section are changed to match.
        """
        elf = self._elf
        symbol_table = self._table_at(tables.DT_SYMTAB)
        string_table = self._table_at(tables.DT_STRTAB)
        strings = Strings(elf.content_of(string_table))
        symbols = bytearray(elf.content_of(symbol_table))
        numbers = {}
        # The hash tables stay as they are, since nobody looks up an undefined symbol.
        for name in dict.fromkeys(self._removal.pointers.values()):
            numbers[name] = len(symbols) // tables.SYMBOL_ROW.size
            symbols += tables.SYMBOL_ROW.pack(*Symbol(strings.add(name), tables.GLOBAL_OBJECT))
        self._add_library(strings)
        self._set(tables.DT_STRSZ, len(strings.content))

        grown = {symbol_table: bytes(symbols), string_table: bytes(strings.content)}
        if self._value(tables.DT_VERSYM) is not None:
            versions = self._table_at(tables.DT_VERSYM)
            grown[versions] = elf.content_of(versions) + _UNVERSIONED * len(numbers)
        relocations = self._table_at(tables.DT_RELA)
        grown[relocations] = self._replace_relocations(relocations, numbers)
        return grown

    def _add_library(self, strings: Strings) -> None:
        """Make the library need the other, and look in its own directory.

        Both come last, and an RPATH stays one, so that all other libraries are found as before.
        """
        needed = [at for at, (tag, _) in enumerate(self._entries) if tag == tables.DT_NEEDED]
        if needed and strings.at(self._entries[needed[-1]][1]) == self._removal.library.encode():
            return  # It has lost another section to that library before.
        entry = (tables.DT_NEEDED, strings.add(self._removal.library))
        self._entries.insert(max(needed, default=-1) + 1, entry)

        has_runpath = self._value(tables.DT_RUNPATH) is not None
        tag = tables.DT_RUNPATH if has_runpath else tables.DT_RPATH
        offset = self._value(tag)
        directories = strings.at(offset).split(b":") if offset is not None else []
        if b"$ORIGIN" not in directories:
            self._set(tag, strings.add(b":".join((*filter(None, directories), b"$ORIGIN"))))

    def _replace_relocations(self, table: SectionHeader, numbers: Mapping[str, int]) -> bytes:
        """Return the table of relocations with one against a symbol for each pointer.

        A packed relocation of a pointer can stay, since glibc applies those first.
        """
        if table.size != self._value(tables.DT_RELASZ):
            raise Unreadable(_UNUSUAL)
        pointers = self._removal.pointers
        relative_count = self._value(tables.DT_RELACOUNT) or 0  # So many come first.
        kept_relative = 0
        rows = bytearray()
        for position, row in enumerate(self._elf.rows_of(table, tables.RELOCATION_ROW)):
            if row[0] not in pointers:
                rows += tables.RELOCATION_ROW.pack(*row)
                kept_relative += position < relative_count
        kind = ADDRESS_RELOCATIONS[str(self._elf.architecture)]
        for place, name in pointers.items():
            rows += tables.RELOCATION_ROW.pack(place, kind, numbers[name], 0)
        self._set(tables.DT_RELASZ, len(rows))
        if relative_count:
            self._set(tables.DT_RELACOUNT, kept_relative)
        return bytes(rows)

    def _format_dynamic(self, new_addresses: Mapping[int, int]) -> bytes:
        """Return the dynamic section, for tables that have moved to these addresses."""
        rows = bytearray()
        for tag, value in (*self._entries, (0, 0)):
            moved = new_addresses.get(value, value) if tag in _ADDRESS_TAGS else value
            rows += tables.DYNAMIC_ROW.pack(tag, moved)
        return bytes(rows)

    def _place_tables(self, start: int) -> tuple[ProgramHeader, dict[SectionHeader, SectionHeader]]:
        """Return the new segment, at the offset `start`, and each moved section's new header."""
        loads = self._loads(self._elf.program_headers)
        memory_end = max(row.address + row.memory_size for row in loads)
        address = round_up(memory_end, self._alignment) + start % self._alignment
        moved = {}
        end = start
        for old in sorted(self._contents, key=lambda header: header.offset):
            offset = round_up(end, old.alignment)
            size = len(self._contents[old])
            moved[old] = old._replace(offset=offset, address=address + offset - start, size=size)
            end = offset + size
        flags = tables.PF_R | tables.PF_W  # The loader writes into the dynamic section.
        size = end - start
        segment = ProgramHeader(
            PT_LOAD, flags, start, address, address, size, size, self._alignment
        )
        return segment, moved

    def _write_section_table(
        self, target: IO[bytes], moved: Mapping[SectionHeader, SectionHeader]
    ) -> None:
        """Write the headers of all sections, and their new names."""
        elf = self._elf
        removed = self._removal.section
        length = len(self._cut)
        rest = removed._replace(address=removed.address + length, size=removed.size - length)
        changed = {**moved, removed: rest}
        table_offset = self._shifted(elf.sections_offset)
        target.seek(table_offset)
        for header in elf.headers:
            shifted = header._replace(offset=self._shifted(header.offset))
            target.write(tables.SECTION_ROW.pack(*changed.get(header, shifted)))
        target.seek(40)  # e_shoff
        target.write(struct.pack("<Q", table_offset))

        names_offset = self._shifted(elf.headers[elf.names_index].offset)
        for old, new in self._removal.new_names.items():
            for header in elf.headers_named(old):
                target.seek(names_offset + header.name_offset)
                target.write(new.encode())

    def _write_segment_table(
        self,
        target: IO[bytes],
        new_segment: ProgramHeader,
        moved: Mapping[SectionHeader, SectionHeader],
    ) -> None:
        """Write the headers of all segments right after the file's own."""
        rows = [new for old in self._elf.program_headers for new in self._revise(old, moved)]
        last_load = rows.index(self._loads(rows)[-1])
        rows.insert(last_load + 1, new_segment)

        start = tables.FILE_HEADER_BYTES
        size = len(rows) * tables.SEGMENT_ROW.size
        address = self._loads(rows)[0].address + start
        target.seek(start)
        for row in rows:
            own = _at(row, start, address)._replace(size=size, memory_size=size)
            target.write(tables.SEGMENT_ROW.pack(*(own if row.kind == _PT_PHDR else row)))
        target.seek(32)  # e_phoff
        target.write(struct.pack("<Q", start))
        target.seek(56)  # e_phnum
        target.write(struct.pack("<H", len(rows)))

    def _revise(
        self, row: ProgramHeader, moved: Mapping[SectionHeader, SectionHeader]
    ) -> Iterator[ProgramHeader]:
        """Yield what becomes of a segment: it is cut in two, goes, moves along, or stays."""
        cut = self._cut
        if row.kind == PT_LOAD and cut and row.offset <= cut.start < row.offset + row.size:
            before = cut.start - row.offset
            skipped = before + len(cut)
            if before:
                yield row._replace(size=before, memory_size=before)
            if row.memory_size > skipped:
                after = _at(row, cut.start, row.address + skipped)
                yield after._replace(size=row.size - skipped, memory_size=row.memory_size - skipped)
            return
        if row.kind == PT_LOAD and row.offset and self._is_emptied(row, moved):
            return  # patchelf had added it. `strip` would leave it misaligned.
        for old, new in moved.items():
            if row.kind in _SEGMENTS_OF_MOVABLE and row.offset == old.offset:
                size = new.size if row.kind == PT_DYNAMIC else row.size
                yield _at(row, new.offset, new.address)._replace(size=size, memory_size=size)
                return
        yield row._replace(offset=self._shifted(row.offset))

    def _is_emptied(self, row: ProgramHeader, moved: Container[SectionHeader]) -> bool:
        """Return whether a segment had sections, and all of them have moved."""
        addresses = range(row.address, row.address + row.memory_size)
        loaded = [each for each in self._elf.headers if each.flags & tables.SHF_ALLOC and each.size]
        inside = [header for header in loaded if header.address in addresses]
        return bool(inside) and all(header in moved for header in inside)

    def _shifted(self, offset: int) -> int:
        """Return where a byte of the old file lies in the new one."""
        return offset - len(self._cut) if offset >= self._cut.stop else offset

    def _table_at(self, tag: int) -> SectionHeader:
        """Return the section to which an entry of the dynamic section points."""
        address = self._value(tag)
        loaded = [row for row in self._elf.headers if row.flags & tables.SHF_ALLOC and row.size]
        return self._require(next((row for row in loaded if row.address == address), None))

    def _value(self, tag: int) -> int | None:
        return dict(self._entries).get(tag)

    def _set(self, tag: int, value: int) -> None:
        """Give the dynamic section this one entry for a tag."""
        self._entries = [entry for entry in self._entries if entry[0] != tag]
        self._entries.append((tag, value))

    @staticmethod
    def _loads(rows: list[ProgramHeader]) -> list[ProgramHeader]:
        return [row for row in rows if row.kind == PT_LOAD]

    @staticmethod
    def _require(header: SectionHeader | None) -> SectionHeader:
        if not header:
            raise Unreadable(_UNUSUAL)
        return header


def _at(row: ProgramHeader, offset: int, address: int) -> ProgramHeader:
    """Return a segment at another place in the file and in memory."""
    return row._replace(offset=offset, address=address, physical_address=address)
