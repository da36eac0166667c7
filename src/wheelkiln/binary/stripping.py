"""Removes symbol tables and debug info from an ELF file, and moves nothing that is loaded."""

from typing import IO

from wheelkiln.binary.dynamic import cpu_of
from wheelkiln.binary.elf import SECTION_HEADER, ElfFile, SectionHeader, corrupt
from wheelkiln.binary.sections import Section, move_up, zero_fill

_SHT_NULL, _SHT_SYMTAB, _SHT_STRTAB, _SHT_NOBITS, _SHF_ALLOC = 0, 2, 3, 8, 2
_LARGEST_ALIGNMENT = 1 << 16
DEBUG_PREFIXES = (".debug", ".zdebug")


class Stripper(ElfFile):
    """For a file whose sections are known to lie inside it, and not to overlap."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        fields = self.unpack(16, "16xQQ6xHHHHH", "12xII6xHHHHH")
        segments, self._table, segment_size, segment_count, step, count, self._names = fields
        self._segments = [range(segments, segments + segment_size * segment_count)]
        self._headers: list[SectionHeader] = []
        self._sections: dict[int, Section] = {}
        if not (cpu_of(file) and self._table and segment_count):
            return
        if step != self.layout(*SECTION_HEADER).size:
            raise corrupt("table of sections")
        for at in self._segments[0][:: segment_size or 1]:
            offset, size = self.unpack(at, "8xQ16xQ", "4xI8xI")
            self._segments.append(range(offset, offset + size))
        rows = (self.unpack(self._table + n * step, *SECTION_HEADER) for n in range(count))
        self._headers = [SectionHeader(*row) for row in rows]
        with_bytes = (
            n for n, h in enumerate(self._headers) if h.kind not in (_SHT_NULL, _SHT_NOBITS)
        )
        found = zip(with_bytes, self.sections(), strict=True)
        self._sections = {n: section for n, section in found if section.end <= self.size}

    def removable(self) -> dict[int, Section]:
        """By their numbers."""
        unloaded = {n: self._headers[n] for n in self._sections if self._is_unloaded(n)}
        tables = {n for n, header in unloaded.items() if header.kind == _SHT_SYMTAB}
        found = tables | {
            n
            for n, header in unloaded.items()
            if header.link in tables or self._sections[n].name.startswith(DEBUG_PREFIXES)
        }
        in_use = {self._names, *(h.link for n, h in enumerate(self._headers) if n not in found)}
        strings = {n for n, header in unloaded.items() if header.kind == _SHT_STRTAB}
        found |= strings & {unloaded[n].link for n in tables}
        return {n: self._sections[n] for n in sorted(found - in_use)}

    def strip(self) -> bool:
        """Headers become empty ones, since symbols name their section by its number."""
        if not (removed := self.removable()):
            return False
        row = self.layout(*SECTION_HEADER)
        ends = (
            self._table + len(self._headers) * row.size,
            *(s.end for s in self._sections.values()),
        )
        fixed_end = max(segment.stop for segment in self._segments)
        # A program may look for data that was appended to it.
        can_shorten = self._table >= fixed_end and max(ends) == self.size
        for number, section in removed.items():
            self._headers[number] = SectionHeader()
            del self._sections[number]
            if not can_shorten or section.start < fixed_end:
                zero_fill(self._file, section.start, section.end)
        if can_shorten:
            self._close_up(fixed_end)
        self._file.seek(self._table)
        self._file.writelines(row.pack(*header) for header in self._headers)
        return True

    def _is_unloaded(self, number: int) -> bool:
        header = self._headers[number]
        return not header.flags & _SHF_ALLOC and not any(
            segment.start < header.end and header.offset < segment.stop
            for segment in self._segments
        )

    def _close_up(self, end: int) -> None:
        """Moves the sections after the last segment together, with their table last."""
        for number in sorted(self._sections, key=lambda n: self._headers[n].offset):
            header = self._headers[number]
            padding = -end % min(header.alignment or 1, _LARGEST_ALIGNMENT)
            if header.offset > (start := end + padding):
                zero_fill(self._file, end, start)
                move_up(self._file, header.offset, header.end, to=start)
                header = self._headers[number] = header._replace(offset=start)
            end = max(end, header.end if header.size else 0)
        self._table = end + -end % 8
        self._file.truncate(end)
        self._file.seek(40 if self.is_wide else 32)
        self._file.write(self.layout("Q", "I").pack(self._table))
