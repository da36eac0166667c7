"""Reads the sections of ELF files, and their build id."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from wheelkiln.binary.sections import Section, Unreadable

MAX_SECTIONS = 65_000


def sections(file: IO[bytes]) -> list[Section]:
    with _elf(file) as elf:
        if elf["e_machine"] == "EM_CUDA":
            raise Unreadable("is a loose cubin, which only its own program knows when to load")
        return [
            Section(section.name, section["sh_offset"], section["sh_offset"] + section["sh_size"])
            for section in elf.iter_sections()
            if section["sh_type"] not in ("SHT_NOBITS", "SHT_NULL")
        ]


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
