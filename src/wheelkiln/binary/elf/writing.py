"""Writes small ELF libraries that have no code, so that no compiler or linker is needed.

Such a library may need others, and export symbols in a payload of data.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wheelkiln.binary.elf import ELF_MAGIC, SHT_NOBITS, SectionHeader, tables
from wheelkiln.binary.elf.segments import PT_DYNAMIC, PT_GNU_STACK, PT_LOAD
from wheelkiln.binary.elf.tables import (
    PF_R,
    PF_W,
    SHF_ALLOC,
    SHF_WRITE,
    ElfTables,
    ProgramHeader,
    Strings,
    Symbol,
)
from wheelkiln.binary.sections import round_up

_FILE_HEADER = struct.Struct("<4s3B9xHHIQQQIHHHHHH")
_ET_DYN = 3
_LARGEST_PAGE = 1 << 16
_SEGMENT_COUNT = 4
_ALIGNMENT = 8
_SECTION_ALIGNMENTS = [1 << bits for bits in range(13)]
_STB_GLOBAL = 1
_FIRST_RESERVED_SECTION = 0xFF00  # Such as SHN_ABS.
# Every such library has these sections first, and so under these numbers.
_DYNSTR = 1
_DYNSYM = 2
_PAYLOAD = 3


class Machine(NamedTuple):
    """What a library's header must state for the loader to take it beside another."""

    number: int  # e_machine
    flags: int

    @classmethod
    def of(cls, elf: ElfTables) -> "Machine":
        """Return the machine that a library is for."""
        return cls(elf.machine, elf.flags)


class Links(NamedTuple):
    """A library's own name, the libraries that it needs, and where the loader finds those."""

    soname: str
    needed: Sequence[str] = ()
    runpath: Sequence[str] = ()


class Payload(NamedTuple):
    """Data that ends a library's file, and a section that has a row for each of its symbols."""

    section: str
    symbols: Mapping[str, range]  # where each lies in the data
    size: int
    table_section: str
    table_row: bytes
    pointer_offset: int  # where a row gets the address of its symbol


class Exports(NamedTuple):
    """What a library offers to others, in the form of its own tables."""

    machine: Machine
    strings: bytes
    symbols: bytes
    alignment: int  # the largest of its sections', which a program's copy of a variable gets
    version_numbers: bytes = b""  # one for each symbol
    version_definitions: bytes = b""
    version_count: int = 0

    @classmethod
    def of(cls, elf: ElfTables) -> "Exports":
        """Return the symbols that a library defines, with their versions."""
        kept = {0: Symbol()}
        for number, symbol in enumerate(elf.symbols()):
            is_local = not symbol.info >> 4
            if symbol.section == tables.SHN_UNDEF or is_local:
                continue
            is_in_section = symbol.section < _FIRST_RESERVED_SECTION
            kept[number] = symbol._replace(section=_PAYLOAD) if is_in_section else symbol
        rows = b"".join(tables.SYMBOL_ROW.pack(*symbol) for symbol in kept.values())
        alignments = [row.alignment for row in elf.headers if row.alignment in _SECTION_ALIGNMENTS]
        strings = bytes(elf.dynamic_strings().content)
        exports = cls(Machine.of(elf), strings, rows, max(alignments, default=_ALIGNMENT))

        definitions = elf.header_of_kind(tables.SHT_VERDEF)
        numbers = elf.header_of_kind(tables.SHT_VERSYM)
        if not definitions or not numbers:
            return exports
        all_numbers = elf.content_of(numbers)
        return exports._replace(
            version_numbers=b"".join(all_numbers[2 * number : 2 * number + 2] for number in kept),
            version_definitions=elf.content_of(definitions),
            version_count=definitions.info,
        )

    def strong_names(self) -> set[bytes]:
        """Return the names of the symbols that are neither weak nor the names of versions."""
        strings = Strings(self.strings)
        names = set()
        for symbol in map(Symbol._make, tables.SYMBOL_ROW.iter_unpack(self.symbols)):
            if symbol.info >> 4 == _STB_GLOBAL and symbol.section == _PAYLOAD:
                names.add(strings.at(symbol.name_offset))
        return names


class _Section(NamedTuple):
    """A section that is yet to get its place."""

    name: str
    kind: int
    content: bytes = b""
    link: int = 0
    info: int = 0
    entry_size: int = 0
    alignment: int = _ALIGNMENT


# The entry of the dynamic section that has the address of each kind of table.
_TAGS_BY_KIND = {
    tables.SHT_STRTAB: tables.DT_STRTAB,
    tables.SHT_DYNSYM: tables.DT_SYMTAB,
    tables.SHT_HASH: tables.DT_HASH,
    tables.SHT_VERSYM: tables.DT_VERSYM,
    tables.SHT_VERDEF: tables.DT_VERDEF,
}


def format_data_library(machine: Machine, links: Links, payload: Payload) -> bytes:
    """Return all of a library's file that comes before its payload."""
    # The payload's address follows from the sizes of the tables, which do not depend on it.
    size = len(_format_with_payload(machine, links, payload, address=0))
    return _format_with_payload(machine, links, payload, address=_LARGEST_PAGE + size)


def format_stub(exports: Exports, links: Links, *, is_for_musl: bool) -> bytes:
    """Return a library that only needs another, and so loads in its place.

    A linker finds the other's exports in it. The loader does not, since no hash leads to them, and
    goes on to the real ones. glibc before 2.30 takes that for an error if a symbol has a version,
    unless the hash table has no bucket. musl, which ignores versions, needs a bucket.
    """
    count = len(exports.symbols) // tables.SYMBOL_ROW.size
    bucket_count = 0 if exports.version_count and not is_for_musl else 1
    hashes = _format_words([bucket_count, count]) + bytes(4 * (bucket_count + count))
    sections = [_Section(".bss", SHT_NOBITS, alignment=exports.alignment), _hash_section(hashes)]
    entries = []
    if exports.version_count:
        numbers, definitions = exports.version_numbers, exports.version_definitions
        sections += [
            _Section(".gnu.version", tables.SHT_VERSYM, numbers, _DYNSYM, entry_size=2),
            _Section(
                ".gnu.version_d", tables.SHT_VERDEF, definitions, _DYNSTR, exports.version_count
            ),
        ]
        entries.append((tables.DT_VERDEFNUM, exports.version_count))
    strings = Strings(exports.strings)
    entries += _link_entries(links, strings)
    return _format_library(exports.machine, strings, exports.symbols, sections, entries)


def _format_with_payload(machine: Machine, links: Links, payload: Payload, address: int) -> bytes:
    """Return the start of a library whose payload is loaded at `address`."""
    strings = Strings()
    symbols = [Symbol()]
    table = bytearray()
    for name, place in payload.symbols.items():
        start = address + place.start
        symbol = Symbol(strings.add(name), tables.GLOBAL_OBJECT, 0, _PAYLOAD, start, len(place))
        symbols.append(symbol)
        row = bytearray(payload.table_row)
        struct.pack_into("<Q", row, payload.pointer_offset, start)
        table += row

    sections = [_Section(".bss", SHT_NOBITS), _hash_section(_format_hashes(list(payload.symbols)))]
    if payload.size:
        sections[0] = _Section(payload.section, tables.SHT_PROGBITS)
        sections.append(_Section(payload.table_section, tables.SHT_PROGBITS, bytes(table)))
    rows = b"".join(tables.SYMBOL_ROW.pack(*symbol) for symbol in symbols)
    entries = _link_entries(links, strings)
    return _format_library(machine, strings, rows, sections, entries, payload.size)


def _link_entries(links: Links, strings: Strings) -> list[tuple[int, int]]:
    """Return the entries of the dynamic section for these links, and add their names."""
    entries = [(tables.DT_NEEDED, strings.add(name)) for name in links.needed]
    if links.soname:
        entries.append((tables.DT_SONAME, strings.add(links.soname)))
    if links.runpath:  # Unlike an RPATH, it does not change where other libraries are looked for.
        entries.append((tables.DT_RUNPATH, strings.add(":".join(links.runpath))))
    return entries


def _format_library(
    machine: Machine,
    strings: Strings,
    symbols: bytes,
    further: Sequence[_Section],
    entries: Sequence[tuple[int, int]],
    payload_size: int = 0,
) -> bytes:
    """Return a library's headers and tables, up to the place of any payload.

    The first of the `further` sections stands for the payload. One writable segment holds all else.
    """
    symbol_size = tables.SYMBOL_ROW.size
    sections = [
        _Section(".dynstr", tables.SHT_STRTAB, bytes(strings.content)),
        _Section(".dynsym", tables.SHT_DYNSYM, symbols, _DYNSTR, info=1, entry_size=symbol_size),
        *further,
    ]
    file = bytearray(tables.FILE_HEADER_BYTES + _SEGMENT_COUNT * tables.SEGMENT_ROW.size)
    names = Strings()
    headers = [SectionHeader(), *(_append(file, section, names) for section in sections)]

    entries = [*entries, (tables.DT_STRSZ, len(strings.content)), (tables.DT_SYMENT, symbol_size)]
    entries += [
        (_TAGS_BY_KIND[row.kind], row.address) for row in headers if row.kind in _TAGS_BY_KIND
    ]
    rows = b"".join(tables.DYNAMIC_ROW.pack(*entry) for entry in (*entries, (0, 0)))
    section = _Section(".dynamic", tables.SHT_DYNAMIC, rows, _DYNSTR, 0, tables.DYNAMIC_ROW.size)
    dynamic = _append(file, section, names)
    headers.append(dynamic)

    name_offset = names.add(".shstrtab")
    headers.append(
        SectionHeader(name_offset, tables.SHT_STRTAB, 0, 0, len(file), len(names.content))
    )
    file += names.content + bytes(-len(names.content) % _ALIGNMENT)
    table_offset = len(file)
    end = table_offset + len(headers) * tables.SECTION_ROW.size
    payload = headers[_PAYLOAD]._replace(flags=SHF_ALLOC, size=payload_size)
    if payload_size:  # A page further on in memory, it shares none with the writable segment.
        payload = payload._replace(offset=end, address=_LARGEST_PAGE + end)
    headers[_PAYLOAD] = payload
    file += b"".join(tables.SECTION_ROW.pack(*header) for header in headers)

    segments = _list_segments(dynamic, payload)
    start = _format_file_header(machine, len(segments), table_offset, len(headers))
    start += b"".join(tables.SEGMENT_ROW.pack(*segment) for segment in segments)
    file[: len(start)] = start
    return bytes(file)


def _append(file: bytearray, section: _Section, names: Strings) -> SectionHeader:
    """Add a section's content to the file, and return its header. It is loaded at its offset."""
    file += bytes(-len(file) % section.alignment)
    offset = len(file)
    file += section.content.ljust(round_up(len(section.content), _ALIGNMENT), b"\0")
    return SectionHeader(
        name_offset=names.add(section.name),
        kind=section.kind,
        flags=SHF_ALLOC | SHF_WRITE,
        address=offset,
        offset=offset,
        size=len(section.content),
        link=section.link,
        info=section.info,
        alignment=section.alignment,
        entry_size=section.entry_size,
    )


def _list_segments(dynamic: SectionHeader, payload: SectionHeader) -> list[ProgramHeader]:
    """Return the segments of a library whose last table is `dynamic`."""
    writable = PF_R | PF_W
    segments = [ProgramHeader(PT_LOAD, writable, 0, 0, 0, dynamic.end, dynamic.end, _LARGEST_PAGE)]
    if payload.size:
        segments.append(_segment_of(payload, PT_LOAD, PF_R, _LARGEST_PAGE))
    segments.append(_segment_of(dynamic, PT_DYNAMIC, writable, _ALIGNMENT))
    segments.append(_segment_of(SectionHeader(), PT_GNU_STACK, writable, _ALIGNMENT))
    return segments


def _segment_of(section: SectionHeader, kind: int, flags: int, alignment: int) -> ProgramHeader:
    """Return the segment that consists of one section."""
    address, size = section.address, section.size
    return ProgramHeader(kind, flags, section.offset, address, address, size, size, alignment)


def _format_file_header(
    machine: Machine, segment_count: int, sections_offset: int, section_count: int
) -> bytes:
    """Return the header of a library whose last section has the names of all."""
    return _FILE_HEADER.pack(
        *(ELF_MAGIC, 2, 1, 1),  # 64 bits, little-endian, and the one version of ELF
        *(_ET_DYN, machine.number, 1, 0),  # It has no entry point.
        *(tables.FILE_HEADER_BYTES, sections_offset, machine.flags, tables.FILE_HEADER_BYTES),
        *(tables.SEGMENT_ROW.size, segment_count),
        *(tables.SECTION_ROW.size, section_count, section_count - 1),
    )


def _hash_section(content: bytes) -> _Section:
    return _Section(".hash", tables.SHT_HASH, content, _DYNSYM, entry_size=4)


def _format_hashes(names: Sequence[str]) -> bytes:
    """Return System V's hash table for the symbols with these names, which count from 1."""
    buckets = [0] * (len(names) + 1)
    chain = [0]
    for number, name in enumerate(names, 1):
        bucket = _hash_of(name) % len(buckets)
        chain.append(buckets[bucket])
        buckets[bucket] = number
    return _format_words([len(buckets), len(chain), *buckets, *chain])


def _hash_of(name: str) -> int:
    """Return the hash that the ELF specification defines for a symbol's name."""
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value


def _format_words(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *numbers)
