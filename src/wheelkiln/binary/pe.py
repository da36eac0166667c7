"""Reads the sections of Windows binaries, whose format is PE."""

import mmap
from typing import IO

import pefile

from wheelkiln.binary.sections import Section, Unreadable


def sections(file: IO[bytes]) -> list[Section]:
    """Return the sections of a Windows library or program. Raise Unreadable if it is corrupt."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        try:
            program = pefile.PE(data=content, fast_load=True)
        except pefile.PEFormatError as error:
            raise Unreadable(f"is a corrupt Windows binary ({error.value})") from None
    if len(program.sections) != program.FILE_HEADER.NumberOfSections:
        raise Unreadable("is a Windows binary with a corrupt table of sections")
    listed = []
    for header in program.sections:
        name = header.Name.rstrip(b"\0").decode("latin-1")
        start = header.PointerToRawData
        listed.append(Section(name, start, start + header.SizeOfRawData))
    return listed
