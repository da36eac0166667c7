"""Cuts a 64-bit ELF library down to what a linker reads of it: its name and its symbols."""

from collections.abc import Callable, Iterator, Mapping
from typing import IO

from wheelkiln.binary.elf import SECTION_HEADER, SHT_NOBITS, ElfFile, SectionHeader, corrupt
from wheelkiln.binary.sections import decode_name

_SHT_DYNAMIC = 6
_SHT_DYNSYM = 11
_SHT_GNU_VERDEF = 0x6FFFFFFD
_SHT_GNU_VERNEED = 0x6FFFFFFE
_SHT_GNU_VERSYM = 0x6FFFFFFF
_READ_BY_LINKERS = (_SHT_DYNAMIC, _SHT_DYNSYM, _SHT_GNU_VERDEF, _SHT_GNU_VERNEED, _SHT_GNU_VERSYM)
# These two tables have one row for each symbol, of so many bytes.
_BYTES_FOR_EACH_SYMBOL = {_SHT_DYNSYM: 24, _SHT_GNU_VERSYM: 2}
# An emptied section stays writable, allocated, executable and thread-local, as it was.
_FLAGS_THAT_STAY = 0x407

_HEADER_BYTES = 64
# The offsets of some fields in that header.
_E_PHOFF = 32
_E_SHOFF = 40
_E_PHNUM = 56


def interface_of(file: IO[bytes], keeps: Callable[[str], bool] = lambda _name: True) -> bytes:
    """Return a stub of a library: one that can be linked against, and not loaded.

    It has no code or data, and exports those of the library's symbols whose names `keeps` accepts.
    """
    elf = ElfFile(file)
    row = elf.layout(*SECTION_HEADER)
    table_offset, count, names_index = elf.unpack(_E_SHOFF, "Q12xHH")
    table = elf.read(table_offset, count * row.size) if elf.is_64_bit else b""
    headers = [SectionHeader(*fields) for fields in row.iter_unpack(table)]
    index_by_kind = {header.kind: index for index, header in enumerate(headers)}
    if _SHT_DYNSYM not in index_by_kind:
        raise corrupt("table of sections")

    symbol_names_index = headers[index_by_kind[_SHT_DYNSYM]].link
    kept = {index_by_kind[kind] for kind in _READ_BY_LINKERS if kind in index_by_kind}
    kept |= {names_index, symbol_names_index}
    if max(kept) >= count:
        raise corrupt("table of sections")
    contents = {index: elf.read(headers[index].offset, headers[index].size) for index in kept}

    kept_symbols = [0]  # A table of symbols starts with an empty one.
    kept_symbols += [number for number, name in _exported_symbols(elf) if keeps(name)]
    for kind, row_size in _BYTES_FOR_EACH_SYMBOL.items():
        if kind in index_by_kind:
            index = index_by_kind[kind]
            contents[index] = _pick_rows(contents[index], row_size, kept_symbols)
    return _assemble_stub(elf, headers, contents)


def exported_names(file: IO[bytes]) -> set[str]:
    """Return the names of the symbols that a library, or a stub of one, exports."""
    return {name for _number, name in _exported_symbols(ElfFile(file))}


def _exported_symbols(elf: ElfFile) -> Iterator[tuple[int, str]]:
    """Yield the number and the name of each exported symbol.

    It goes by the sections, since a stub has no segments.
    """
    names = elf.section(".dynstr")
    table = elf.section(".dynsym")
    layout = elf.layout("IBxH16x")  # st_name, st_info and st_shndx
    for number, (name_offset, info, section) in enumerate(layout.iter_unpack(table)):
        # A section of 0 means undefined, and a binding of 0 means local.
        binding = info >> 4
        if section and binding:
            name_end = names.find(b"\0", name_offset)
            yield number, decode_name(names[name_offset:name_end])


def _pick_rows(table: bytes, row_size: int, numbers: list[int]) -> bytes:
    """Return a table that has only the rows with these numbers."""
    return b"".join(table[number * row_size : (number + 1) * row_size] for number in numbers)


def _assemble_stub(
    elf: ElfFile, headers: list[SectionHeader], contents: Mapping[int, bytes]
) -> bytes:
    """Return an ELF file like `elf`, with no segments, and with only `contents` in its sections.

    `contents` goes by the sections' indexes. The other sections stay in the table without their
    bytes, because symbols still say by its index which section they are in.
    """
    body = bytearray(elf.read(0, _HEADER_BYTES))
    new_headers = [headers[0]]
    for index, header in enumerate(headers[1:], start=1):
        content = contents.get(index)
        if content:
            header = header._replace(offset=len(body), size=len(content))
            if header.kind == _SHT_DYNSYM:
                header = header._replace(info=1)  # the number of its first global symbol
            padding = bytes(-len(content) % 8)
            body += content + padding
        else:
            flags = header.flags & _FLAGS_THAT_STAY
            header = header._replace(kind=SHT_NOBITS, flags=flags, offset=0, link=0, info=0)
        new_headers.append(header)

    elf.layout("Q").pack_into(body, _E_PHOFF, 0)
    elf.layout("H").pack_into(body, _E_PHNUM, 0)
    elf.layout("Q").pack_into(body, _E_SHOFF, len(body))
    row = elf.layout(*SECTION_HEADER)
    for header in new_headers:
        body += row.pack(*header)
    return bytes(body)
