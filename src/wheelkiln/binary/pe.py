"""Reads Windows binaries."""

import mmap
from typing import IO

import pefile

from wheelkiln.binary.sections import Section, Unreadable


def sections(file: IO[bytes]) -> list[Section]:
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
