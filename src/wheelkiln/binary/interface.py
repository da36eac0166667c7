"""Cuts a shared library down to what a linker reads of it: its name and its symbols."""

from collections.abc import Callable, Iterator
from typing import IO

from wheelkiln.binary.elf import SECTION_HEADER, ElfFile, SectionHeader, corrupt, text

_DYNAMIC, _NOBITS, _DYNSYM = 6, 8, 11
_VERDEF, _VERNEED, _VERSYM = 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
_HEADER_BYTES = 64


def interface_of(file: IO[bytes], keeps: Callable[[str], bool] = lambda _name: True) -> bytes:
    """A library that can be linked against, and not loaded. It exports what `keeps` accepts."""
    elf = ElfFile(file)
    row, (start, count, names) = elf.layout(*SECTION_HEADER), elf.unpack(40, "Q12xHH")
    table = elf.read(start, count * row.size) if elf.is_wide else b""
    sections = [SectionHeader(*fields) for fields in row.iter_unpack(table)]
    index = {section.kind: number for number, section in enumerate(sections)}
    if _DYNSYM not in index:
        raise corrupt("table of sections")
    kept = {
        index[kind] for kind in (_DYNAMIC, _DYNSYM, _VERDEF, _VERNEED, _VERSYM) if kind in index
    }
    kept |= {names, sections[index[_DYNSYM]].link}
    contents = {n: elf.read(sections[n].offset, sections[n].size) for n in kept}
    chosen = [number for number, name in _exports(elf) if keeps(name)]
    for number in (index[kind] for kind in (_DYNSYM, _VERSYM) if kind in index):
        whole, step = contents[number], 24 if number == index[_DYNSYM] else 2
        contents[number] = b"".join(whole[n * step : (n + 1) * step] for n in (0, *chosen))
    body = bytearray(elf.read(0, _HEADER_BYTES))
    for number, section in enumerate(sections[1:], 1):
        if content := contents.get(number):
            info = 1 if section.kind == _DYNSYM else section.info  # its first global symbol
            sections[number] = section._replace(offset=len(body), size=len(content), info=info)
            body += content + bytes(-len(content) % 8)
        else:  # Symbols still say which section they are in.
            flags = section.flags & 0x407  # writable, allocated, executable, thread-local
            sections[number] = section._replace(kind=_NOBITS, flags=flags, offset=0, link=0, info=0)
    elf.layout("QQ").pack_into(body, 32, 0, len(body))  # where segments and sections are listed
    elf.layout("H").pack_into(body, 56, 0)  # how many segments there are
    return bytes(body) + b"".join(row.pack(*section) for section in sections)


def exported_names(file: IO[bytes]) -> set[str]:
    """Of a library, or of its interface."""
    return {name for _, name in _exports(ElfFile(file))}


def _exports(elf: ElfFile) -> Iterator[tuple[int, str]]:
    names, symbols = elf.section(".dynstr"), elf.section(".dynsym")
    for number, (at, info, section) in enumerate(elf.layout("IBxH16x").iter_unpack(symbols)):
        if section and info >> 4:
            yield number, text(names[at : names.find(b"\0", at)])
