"""Reads the header and the sections of ELF files."""

import os
import struct
from typing import IO, Any, NamedTuple

from wheelkiln.binary.sections import Section, Unreadable

ELF_MAGIC = b"\x7fELF"
MAX_SECTIONS = 65_000
MAX_TABLE_BYTES = 256 << 20
_SHT_NULL, _SHT_NOBITS, _LONGEST_NAME = 0, 8, 256
_FOR_GPUS = {190: "cubin", 224: "AMD code object"}
SECTION_HEADER = ("IIQQQQIIQQ", "10I")


class SectionHeader(NamedTuple):
    name: int = 0
    kind: int = 0
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_size: int = 0

    @property
    def end(self) -> int:
        return self.offset + self.size


class ElfFile:
    """Each layout is given for 64 bits and, where that differs, for 32."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.size = file, file.seek(0, os.SEEK_END)
        ident = self.read(0, 16)
        if not ident.startswith(ELF_MAGIC) or ident[4] not in (1, 2) or ident[5] not in (1, 2):
            raise corrupt("header")
        self.is_wide, self.order, self.os_abi = ident[4] == 2, "<>"[ident[5] - 1], ident[7]
        self.kind, self.machine = self.unpack(16, "HH")

    def sections(self) -> list[Section]:
        """Those that have bytes in the file."""
        start, step, count, names = self.unpack(16, "24xQ10xHHH", "16xI10xHHH")
        if not start:
            return []
        if not 0 < count <= MAX_SECTIONS:  # With 0, the count is too large for the header.
            raise Unreadable(f"has over {MAX_SECTIONS:,} sections")
        rows = [self.unpack(start + n * step, "II16xQQ", "II8xII") for n in range(count)]
        if names >= count:
            raise corrupt("table of sections")
        strings = self.read(*rows[names][2:])
        return [
            Section(
                text(strings[at : at + _LONGEST_NAME].partition(b"\0")[0]), offset, offset + size
            )
            for at, kind, offset, size in rows
            if kind not in (_SHT_NULL, _SHT_NOBITS)
        ]

    def section(self, name: str) -> bytes:
        found = (self.read(s.start, s.end - s.start) for s in self.sections() if s.name == name)
        return next(found, b"")

    def layout(self, wide: str, narrow: str = "") -> struct.Struct:
        return struct.Struct(self.order + (wide if self.is_wide else narrow or wide))

    def unpack(self, offset: int, wide: str, narrow: str = "") -> tuple[Any, ...]:
        layout = self.layout(wide, narrow)
        return layout.unpack(self.read(offset, layout.size))

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self.size:
            raise Unreadable("is a corrupt ELF file, or is cut off")
        if size > MAX_TABLE_BYTES:
            raise Unreadable(f"has a table over the limit of {MAX_TABLE_BYTES:,} bytes")
        self._file.seek(offset)
        return self._file.read(size)


def sections(file: IO[bytes]) -> list[Section]:
    if kind := _FOR_GPUS.get((elf := ElfFile(file)).machine):
        raise Unreadable(f"is a loose {kind}, which only its own program knows when to load")
    return elf.sections()


def build_id(file: IO[bytes]) -> str | None:
    return ElfFile(file).section(".note.gnu.build-id")[16:].hex() or None


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def corrupt(part: str) -> Unreadable:
    return Unreadable(f"is a corrupt ELF file: its {part} makes no sense")
