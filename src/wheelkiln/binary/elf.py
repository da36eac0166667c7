"""Reads ELF files: their sections, what they need and export, and their build id."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from wheelkiln.binary.sections import Section, Unreadable

MAX_SECTIONS = 65_000
# By machine, word size and whether it is little-endian.
_CPUS = {
    ("EM_X86_64", 64, True): "x86_64",
    ("EM_AARCH64", 64, True): "aarch64",
    ("EM_386", 32, True): "i686",
    ("EM_ARM", 32, True): "armv7l",
    ("EM_PPC64", 64, True): "ppc64le",
    ("EM_S390", 64, False): "s390x",
    ("EM_RISCV", 64, True): "riscv64",
}


class Linkage(NamedTuple):
    needed: list[str]
    exports: set[str]


def sections(file: IO[bytes]) -> list[Section]:
    with _elf(file) as elf:
        if elf["e_machine"] == "EM_CUDA":
            raise Unreadable("is a loose cubin, which only its own program knows when to load")
        return [
            Section(section.name, section["sh_offset"], section["sh_offset"] + section["sh_size"])
            for section in elf.iter_sections()
            if section["sh_type"] not in ("SHT_NOBITS", "SHT_NULL")
        ]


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


def cpu_of(file: IO[bytes]) -> str | None:
    """As a wheel's tag names it. None for what no processor loads, such as GPU code."""
    with suppress(Unreadable), _elf(file) as elf:
        if elf["e_type"] in ("ET_DYN", "ET_EXEC"):
            return _CPUS.get((elf["e_machine"], elf.elfclass, elf.little_endian))
    return None


def build_id(file: IO[bytes]) -> str | None:
    tables: Iterator[Any] = ELFFile(file).iter_sections("SHT_NOTE")
    notes = (note for table in tables for note in table.iter_notes())
    return next((note["n_desc"] for note in notes if note["n_type"] == "NT_GNU_BUILD_ID"), None)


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
