"""Makes small edits to a 64-bit ELF library in place, so that nothing in it moves."""

from collections.abc import Iterator
from typing import IO

from wheelkiln.binary.elf import SECTION_HEADER, SectionHeader
from wheelkiln.binary.elf.segments import PT_DYNAMIC, PT_LOAD, MappedElf

_SHT_RELA = 4
_SHT_DYNSYM = 11
_SHF_ALLOC = 2
_PT_GNU_RELRO = 0x6474E552
_PF_W = 2
_GLOBAL_FUNCTION = 0x12  # as st_info
_SHN_UNDEF = 0
_DT_INIT = 12


class EditableElf(MappedElf):
    """A 64-bit library with its table of sections. Only the edits need a writable file."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        # e_shoff, e_shentsize, e_shnum and e_shstrndx
        table_offset, row_size, count, self._names_index = self.unpack(16, "24xQ10xHHH")
        self._headers = []
        for number in range(count):
            fields = self.unpack(table_offset + number * row_size, *SECTION_HEADER)
            self._headers.append(SectionHeader(*fields))

    def headers_named(self, name: str) -> list[SectionHeader]:
        """Return the headers of the sections that have this name, and bytes in the file."""
        starts = {section.start for section in self.sections() if section.name == name}
        return [
            header
            for header in self._headers
            if header.has_bytes and header.size and header.offset in starts
        ]

    def addends(self) -> Iterator[tuple[int, int]]:
        """Yield the address and the addend of each of the loader's relocations without a symbol."""
        for header in self._headers:
            if header.kind == _SHT_RELA and header.flags & _SHF_ALLOC:
                table = self.read(header.offset, header.size)
                for address, info, addend in self.layout("QQq").iter_unpack(table):
                    if not info >> 32:
                        yield address, addend

    def exported_addresses(self) -> Iterator[int]:
        """Yield the address of each named symbol that other binaries can look up in this one."""
        for _offset, name, section, address in self._dynamic_symbols():
            if name and section != _SHN_UNDEF:
                yield address

    def init_address(self) -> int | None:
        """Return the address of the function that the loader calls before the constructors."""
        for segment in self.segments_of_kind(PT_DYNAMIC):
            entries = self.layout("QQ").iter_unpack(self.read(segment.offset, segment.size))
            for tag, value in entries:
                if tag == _DT_INIT:
                    return int(value)
        return None

    def stays_writable(self, header: SectionHeader) -> bool:
        """Return whether a section can still be written once the loader has relocated it."""
        is_writable = False
        for segment in self.segments:
            if segment.offset < header.end and header.offset < segment.offset + segment.size:
                if segment.kind == _PT_GNU_RELRO:
                    return False
                if segment.kind == PT_LOAD:
                    is_writable = bool(segment.flags & _PF_W)
        return is_writable

    def find_import(self, name: str) -> int | None:
        """Return where in the file the entry of an undefined symbol lies, if there is one."""
        for offset, found, section, _address in self._dynamic_symbols():
            if section == _SHN_UNDEF and found == name.encode():
                return offset
        return None

    def replace_import(self, old: str, new: str) -> None:
        """Turn an import into one of another function, without which the library does not load.

        The table of dynamic strings must have the new name already.
        """
        offset = self.find_import(old)
        assert offset is not None
        name_offset = self.section(".dynstr").index(new.encode() + b"\0")
        self._file.seek(offset)
        self._file.write(self.layout("IB").pack(name_offset, _GLOBAL_FUNCTION))

    def rename_section(self, old: str, new: str) -> None:
        """Give the sections of one name another name of the same length."""
        assert len(old) == len(new)
        for header in self.headers_named(old):
            self._file.seek(self._headers[self._names_index].offset + header.name_offset)
            self._file.write(new.encode())

    def _dynamic_symbols(self) -> Iterator[tuple[int, bytes, int, int]]:
        """Yield each symbol's offset in the file, its name, its section and its address."""
        layout = self.layout("I2xHQ8x")  # st_name, st_shndx and st_value
        for header in self._headers:
            if header.kind != _SHT_DYNSYM:
                continue
            strings = self._headers[header.link]
            names = self.read(strings.offset, strings.size)
            rows = layout.iter_unpack(self.read(header.offset, header.size))
            for number, (start, section, address) in enumerate(rows):
                name = names[start : names.find(b"\0", start)]
                yield header.offset + number * layout.size, name, section, address
