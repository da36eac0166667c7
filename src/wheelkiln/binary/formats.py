"""Reads ELF files and Windows DLLs: their sections, and what they need and export."""

import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple
from zipfile import ZipInfo

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from wheelkiln.gpu.nvidia import fatbin
from wheelkiln.gpu.nvidia.fatbin import Unreadable
from wheelkiln.wheel.archive import Archive, Positions

MAX_SECTIONS = 65_000
_CONTAINER_START = fatbin.MAGIC + b"\1\0\x10\0"
_BLOCK, _MOST_TRIES = 1 << 20, 1000
_FORMATS = {
    b"\x7fELF": "elf",
    b"MZ": "pe",
    fatbin.MAGIC: "fatbin",
    b"!<arch>": "a static library",
    b"\xcf\xfa\xed\xfe": "a macOS binary",
    b"\xca\xfe\xba\xbe": "a macOS binary",
}
_SUFFIXES = {".so": "elf", ".dll": "pe", ".pyd": "pe", ".exe": "pe"}


class Section(NamedTuple):
    name: str
    start: int
    end: int


class Linkage(NamedTuple):
    needed: list[str]
    exports: set[str]


def format_of(archive: Archive, member: ZipInfo) -> str:
    """elf, pe, fatbin, the name of a format that is not read, or "" for what is no binary."""
    head = archive.head(member, 64)
    found = next((name for magic, name in _FORMATS.items() if head.startswith(magic)), "")
    is_text = b"\0" not in head  # such as a linker script, or a note that starts with MZ
    if is_text and found in ("", "pe"):
        return ""
    return found or _SUFFIXES.get(os.path.splitext(member.filename.rstrip("0123456789."))[1], "")


@contextmanager
def unpacked(
    archive: Archive, member: ZipInfo, positions: Positions | None = None
) -> Iterator[IO[bytes]]:
    """On disk, because the table of sections comes last and the file may not fit in memory."""
    with TemporaryFile() as file:
        file.writelines(archive.chunks(member, positions))
        file.seek(0)
        yield file


def sections(file: IO[bytes], kind: str) -> list[Section]:
    size = os.fstat(file.fileno()).st_size
    if kind == "fatbin":
        return [Section(".nv_fatbin", 0, size)]
    if kind not in ("elf", "pe"):
        return []
    found = _elf_sections(file) if kind == "elf" else _pe_sections(file)
    position = 0
    for section in (found := sorted((s for s in found if s.end > s.start), key=lambda s: s.start)):
        if section.start < position or section.end > size:
            raise Unreadable(f"is cut off or corrupt, at its section {section.name!r}")
        position = section.end
    return found


def linkage(file: IO[bytes]) -> Linkage:
    with _elf(file) as elf:
        dynamic: Iterator[Any] = elf.iter_sections("SHT_DYNAMIC")
        tables: Iterator[Any] = elf.iter_sections("SHT_DYNSYM")
        symbols = (s for table in tables for s in table.iter_symbols())
        return Linkage(
            [tag.needed for section in dynamic for tag in section.iter_tags("DT_NEEDED")],
            {
                symbol.name
                for symbol in symbols
                if symbol["st_shndx"] not in ("SHN_UNDEF", "SHN_ABS")
                and symbol["st_info"]["bind"] != "STB_LOCAL"
            },
        )


@contextmanager
def _elf(file: IO[bytes]) -> Iterator[ELFFile]:
    try:
        elf = ELFFile(file)
        if elf.num_sections() > MAX_SECTIONS:
            raise Unreadable(f"has over {MAX_SECTIONS:,} sections")
        yield elf
    # pyelftools passes on whatever a wild offset causes.
    except (
        ELFError, ConstructError, struct.error, ArithmeticError, AssertionError, AttributeError,
        LookupError, OSError, RecursionError, TypeError, ValueError,
    ) as error:  # fmt: skip
        raise Unreadable(f"is a corrupt ELF file ({error})") from None


def _elf_sections(file: IO[bytes]) -> list[Section]:
    with _elf(file) as elf:
        if elf["e_machine"] == "EM_CUDA":
            raise Unreadable("is a loose cubin, which only its own program knows when to load")
        return [
            Section(section.name, section["sh_offset"], section["sh_offset"] + section["sh_size"])
            for section in elf.iter_sections()
            if section["sh_type"] not in ("SHT_NOBITS", "SHT_NULL")
        ]


def _pe_sections(file: IO[bytes]) -> list[Section]:
    import pefile

    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            program = pefile.PE(data=data, fast_load=True)
        except pefile.PEFormatError as error:
            raise Unreadable(f"is a corrupt Windows binary ({error.value})") from None
    if len(program.sections) != program.FILE_HEADER.NumberOfSections:
        raise Unreadable("is a Windows binary with a corrupt table of sections")
    return [
        Section(
            section.Name.rstrip(b"\0").decode("latin-1"),
            section.PointerToRawData,
            section.PointerToRawData + section.SizeOfRawData,
        )
        for section in program.sections
    ]


def refuse_gpu_code(file: IO[bytes], fault: str) -> None:
    """For a file in which no section is known to have any: is there a whole container anyway?"""
    size, tries = os.fstat(file.fileno()).st_size, 0
    for start in range(0, size, _BLOCK):
        file.seek(start)
        block, at = file.read(_BLOCK + len(_CONTAINER_START) - 1), -1
        while (at := block.find(_CONTAINER_START, at + 1)) >= 0:
            if (tries := tries + 1) > _MOST_TRIES or _is_container(file, start + at, size):
                raise Unreadable(fault)


def _is_container(file: IO[bytes], start: int, end: int) -> bool:
    try:
        return not all(image.is_empty for image in next(fatbin.containers(file, start, end)))
    except Unreadable:
        return False
