"""Finds out which compilers made a wheel's binaries, from what those binaries state."""

from contextlib import suppress
from pathlib import Path

from wheelkiln.binary import elf, formats
from wheelkiln.binary.sections import Unreadable
from wheelkiln.wheel.wheelfile import open_wheel


def compilers_of(wheel_path: Path) -> list[str]:
    """Return the names that compilers left in a wheel's ELF files, such as "GCC: (GNU) 14.2.1"."""
    compilers: set[str] = set()
    with open_wheel(wheel_path) as wheel:
        for member in wheel.members:
            if wheel.head(member, len(elf.ELF_MAGIC)) != elf.ELF_MAGIC:
                continue
            # A damaged binary is for `check` to report.
            with wheel.unpacked(member) as file, suppress(Unreadable):
                sections = formats.sections(file, formats.ELF)
                compilers.update(elf.compiler_comments(file, sections))
    return sorted(compilers)
