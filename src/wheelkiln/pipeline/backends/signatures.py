"""The compilers that made a wheel's binaries, as those state them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from wheelkiln.binary import formats
from wheelkiln.binary.elf import ELF_MAGIC
from wheelkiln.binary.sections import Unreadable
from wheelkiln.wheel.archive import open_archive


def compilers_of(wheel: Path) -> list[str]:
    found: set[str] = set()
    with open_archive(wheel) as archive:
        for entry in archive.members:
            if archive.head(entry, len(ELF_MAGIC)) == ELF_MAGIC:
                with archive.unpacked(entry) as file, suppress(Unreadable):  # `check` says so.
                    found.update(_comments(file))
    return sorted(found)


def _comments(file: IO[bytes]) -> Iterator[str]:
    for name, start, end in formats.sections(file, "elf"):
        if name == ".comment":
            file.seek(start)
            yield from filter(None, file.read(end - start).decode(errors="replace").split("\0"))
