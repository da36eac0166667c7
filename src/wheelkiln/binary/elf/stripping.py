"""Removes symbol tables and debug info from an ELF file, and moves nothing that is loaded."""

from typing import IO

from wheelkiln.binary.elf import SECTION_HEADER, ElfFile, SectionHeader, corrupt
from wheelkiln.binary.sections import Section, move_up, round_up, zero_fill

DEBUG_PREFIXES = (".debug", ".zdebug")

_SHT_SYMTAB = 2
_SHT_STRTAB = 3
_SHF_ALLOC = 2
_LARGEST_ALIGNMENT = 1 << 16


class Stripper(ElfFile):
    """An ELF library or program that can be stripped in place.

    The caller must have checked that its sections lie inside it and do not overlap, as
    `formats.sections` does. An object file, or a file without sections, has nothing to remove.
    """

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        (
            segments_offset,  # e_phoff
            self._table_offset,  # e_shoff
            segment_row_size,  # e_phentsize
            segment_count,  # e_phnum
            section_row_size,  # e_shentsize
            section_count,  # e_shnum
            self._names_index,  # e_shstrndx
        ) = self.unpack(16, "16xQQ6xHHHHH", "12xII6xHHHHH")
        self._row = self.layout(*SECTION_HEADER)
        # The parts of the file that the loader reads: the table of segments, and each segment.
        self._loaded_ranges: list[range] = []
        self._headers: list[SectionHeader] = []
        # The sections that have bytes in the file, by their indexes in `_headers`.
        self._sections: dict[int, Section] = {}
        if not (self.is_loadable and self._table_offset and segment_count):
            return
        if section_row_size != self._row.size:
            raise corrupt("table of sections")
        self._read_loaded_ranges(segments_offset, segment_row_size, segment_count)
        self._read_section_table(section_count)

    def removable(self) -> dict[int, Section]:
        """Return the symbol tables and debug sections that `strip` removes, by their indexes.

        A section stays if it is loaded, or if one that stays refers to it.
        """
        unloaded = {index for index in self._sections if self._is_unloaded(index)}
        symbol_tables = {index for index in unloaded if self._headers[index].kind == _SHT_SYMTAB}
        unwanted = set(symbol_tables)
        for index in unloaded:
            is_debug_info = self._sections[index].name.startswith(DEBUG_PREFIXES)
            if is_debug_info or self._headers[index].link in symbol_tables:
                unwanted.add(index)

        in_use = {self._names_index}
        for index, header in enumerate(self._headers):
            if index not in unwanted:
                in_use.add(header.link)

        # A symbol table links to the string table that holds its names.
        for index in symbol_tables:
            linked = self._headers[index].link
            if linked in unloaded and self._headers[linked].kind == _SHT_STRTAB:
                unwanted.add(linked)
        return {index: self._sections[index] for index in sorted(unwanted - in_use)}

    def strip(self) -> bool:
        """Remove the symbol tables and debug info from the file. Return whether it had any."""
        removed = self.removable()
        if not removed:
            return False
        loaded_end = max(loaded.stop for loaded in self._loaded_ranges)
        can_shorten = self._table_offset >= loaded_end and not self._has_appended_data()
        for index, section in removed.items():
            # The header becomes an empty one, since symbols name their section by its index.
            self._headers[index] = SectionHeader()
            del self._sections[index]
            if not can_shorten or section.start < loaded_end:
                zero_fill(self._file, section.start, section.end)
        if can_shorten:
            self._close_gaps_after(loaded_end)
        self._file.seek(self._table_offset)
        for header in self._headers:
            self._file.write(self._row.pack(*header))
        return True

    def _read_loaded_ranges(self, table_offset: int, row_size: int, count: int) -> None:
        """Note which parts of the file the table of segments and the segments themselves take."""
        table = range(table_offset, table_offset + row_size * count)
        self._loaded_ranges.append(table)
        for row_offset in table[:: row_size or 1]:
            offset, size = self.unpack(row_offset, "8xQ16xQ", "4xI8xI")  # p_offset and p_filesz
            self._loaded_ranges.append(range(offset, offset + size))

    def _read_section_table(self, count: int) -> None:
        """Read the headers of all sections, and note those sections that lie within the file."""
        for index in range(count):
            fields = self.unpack(self._table_offset + index * self._row.size, *SECTION_HEADER)
            self._headers.append(SectionHeader(*fields))
        with_bytes = [index for index, header in enumerate(self._headers) if header.has_bytes]
        for index, section in zip(with_bytes, self.sections(), strict=True):
            if section.end <= self.size:
                self._sections[index] = section

    def _is_unloaded(self, index: int) -> bool:
        """Return whether a section is neither marked as loaded nor overlaps a segment."""
        header = self._headers[index]
        if header.flags & _SHF_ALLOC:
            return False
        for loaded in self._loaded_ranges:
            if loaded.start < header.end and header.offset < loaded.stop:
                return False
        return True

    def _has_appended_data(self) -> bool:
        """Return whether the file goes on after its sections and their table.

        A program may look for data that was appended to it, so such a file keeps its length.
        """
        ends = [section.end for section in self._sections.values()]
        ends.append(self._table_offset + len(self._headers) * self._row.size)
        return bool(max(ends) != self.size)

    def _close_gaps_after(self, end: int) -> None:
        """Move the sections that lie after the offset `end` together, and cut the file there.

        The table of sections gets its place after them. The caller then writes it.
        """
        for index in sorted(self._sections, key=lambda index: self._headers[index].offset):
            header = self._headers[index]
            start = round_up(end, min(header.alignment or 1, _LARGEST_ALIGNMENT))
            if header.offset > start:
                zero_fill(self._file, end, start)
                move_up(self._file, header.offset, header.end, to=start)
                header = header._replace(offset=start)
                self._headers[index] = header
            if header.size:
                end = max(end, header.end)
        self._table_offset = round_up(end, 8)
        self._file.truncate(end)
        self._file.seek(40 if self.is_64_bit else 32)  # e_shoff
        self._file.write(self.layout("Q", "I").pack(self._table_offset))
