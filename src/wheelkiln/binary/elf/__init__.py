"""Reads the header and the sections of ELF files, the format of Linux's binaries.

The reader is hand-written because it is 10 to 45 times as fast as pyelftools. Throughout this
package, constants and the fields in comments have the names that they have in <elf.h>.
"""

import os
import struct
from typing import IO, Any, NamedTuple

from wheelkiln.binary.sections import Section, Unreadable, decode_name, read_at

ELF_MAGIC = b"\x7fELF"
MAX_SECTIONS = 65_000
MAX_TABLE_BYTES = 256 << 20

# Sections of these two types have no bytes in the file.
SHT_NULL = 0
SHT_NOBITS = 8

# The layouts of a SectionHeader, for 64 and for 32 bits.
SECTION_HEADER = ("IIQQQQIIQQ", "10I")

# The file starts with 16 single bytes, e_ident, which say how to read the rest.
_IDENT_BYTES = 16
_EI_CLASS = 4
_EI_DATA = 5
_EI_OSABI = 7
_BITS_BY_CLASS = {1: 32, 2: 64}
_BYTE_ORDERS = {1: "<", 2: ">"}  # little-endian and big-endian, as `struct` spells them

# The names that wheel tags have, by e_machine, word size and byte order.
_ARCHITECTURES = {
    (62, 64, "<"): "x86_64",
    (183, 64, "<"): "aarch64",
    (3, 32, "<"): "i686",
    (40, 32, "<"): "armv7l",
    (21, 64, "<"): "ppc64le",
    (21, 64, ">"): "ppc64",
    (22, 64, ">"): "s390x",
    (243, 64, "<"): "riscv64",
    (258, 64, "<"): "loongarch64",
}
_GPU_CODE_BY_MACHINE = {190: "cubin", 224: "AMD code object"}

_ET_EXEC = 2
_ET_DYN = 3
_LONGEST_SECTION_NAME = 256
_BUILD_ID_OFFSET = 16  # in its note: after three 4-byte numbers and "GNU\0"


class SectionHeader(NamedTuple):
    """One row of an ELF file's table of sections."""

    name_offset: int = 0  # in the section that holds the names
    kind: int = 0  # one of the SHT_ constants
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0  # the number of a section that this one refers to
    info: int = 0
    alignment: int = 0
    entry_size: int = 0

    @property
    def end(self) -> int:
        """The offset in the file at which the section ends."""
        return self.offset + self.size

    @property
    def has_bytes(self) -> bool:
        """Whether the section is of a type that takes room in the file, unlike .bss."""
        return self.kind not in (SHT_NULL, SHT_NOBITS)


class ElfFile:
    """An ELF file whose every read is checked against its size. A fault raises Unreadable.

    `architecture` is the name that a wheel's tag has for it, or None if there is no such tag.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)
        ident = self.read(0, _IDENT_BYTES)
        bits = _BITS_BY_CLASS.get(ident[_EI_CLASS])
        byte_order = _BYTE_ORDERS.get(ident[_EI_DATA])
        if not ident.startswith(ELF_MAGIC) or not bits or not byte_order:
            raise corrupt("header")
        self.is_64_bit = bits == 64
        self.byte_order = byte_order
        self.os_abi = ident[_EI_OSABI]
        self._file_type, self.machine = self.unpack(_IDENT_BYTES, "HH")
        self.architecture = _ARCHITECTURES.get((self.machine, bits, byte_order))

    @property
    def is_fixed_address_program(self) -> bool:
        """Whether it is a program that is not position-independent, and so surely no library."""
        return bool(self._file_type == _ET_EXEC)

    @property
    def is_loadable(self) -> bool:
        """Whether it is a library or a program for a known architecture, and no object file."""
        return self.architecture is not None and self._file_type in (_ET_EXEC, _ET_DYN)

    def sections(self) -> list[Section]:
        """Return the sections that have bytes in the file, in the order of their table."""
        # e_shoff, e_shentsize, e_shnum and e_shstrndx
        table_offset, row_size, count, names_index = self.unpack(16, "24xQ10xHHH", "16xI10xHHH")
        if not table_offset:
            return []
        if not 0 < count <= MAX_SECTIONS:  # With 0, the count is too large for the header.
            raise Unreadable(f"has over {MAX_SECTIONS:,} sections")
        rows = []
        for number in range(count):
            # sh_name, sh_type, sh_offset and sh_size
            rows.append(self.unpack(table_offset + number * row_size, "II16xQQ", "II8xII"))
        if names_index >= count:
            raise corrupt("table of sections")
        _, _, names_offset, names_size = rows[names_index]
        names = self.read(names_offset, names_size)

        listed = []
        for name_offset, kind, offset, size in rows:
            if kind in (SHT_NULL, SHT_NOBITS):
                continue
            name, _, _ = names[name_offset : name_offset + _LONGEST_SECTION_NAME].partition(b"\0")
            listed.append(Section(decode_name(name), offset, offset + size))
        return listed

    def section(self, name: str) -> bytes:
        """Return the content of the first section with that name, or no bytes if there is none."""
        for section in self.sections():
            if section.name == name:
                return self.read(section.start, section.end - section.start)
        return b""

    def layout(self, for_64_bits: str, for_32_bits: str | None = None) -> struct.Struct:
        """Return a record's layout in this file's word size and byte order.

        The arguments are formats of `struct`. The second is needed only where it differs.
        """
        if self.is_64_bit or for_32_bits is None:
            return struct.Struct(self.byte_order + for_64_bits)
        return struct.Struct(self.byte_order + for_32_bits)

    def unpack(
        self, offset: int, for_64_bits: str, for_32_bits: str | None = None
    ) -> tuple[Any, ...]:
        """Return the fields of the record at `offset`, given its `struct` format by word size."""
        layout = self.layout(for_64_bits, for_32_bits)
        return layout.unpack(self.read(offset, layout.size))

    def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes from `offset` on. Raise Unreadable past the end or over the limit."""
        if offset + size > self.size:
            raise cut_off()
        if size > MAX_TABLE_BYTES:
            raise Unreadable(f"has a table over the limit of {MAX_TABLE_BYTES:,} bytes")
        return read_at(self._file, offset, size)


def sections(file: IO[bytes]) -> list[Section]:
    """Return the sections of an ELF file. Raise Unreadable for one that is itself GPU code."""
    elf = ElfFile(file)
    gpu_code = _GPU_CODE_BY_MACHINE.get(elf.machine)
    if gpu_code:
        raise Unreadable(f"is a loose {gpu_code}, which only its own program knows when to load")
    return elf.sections()


def loadable_architecture(file: IO[bytes]) -> str | None:
    """Return the architecture of an ELF library or program, or None for any other file."""
    try:
        elf = ElfFile(file)
    except Unreadable:
        return None
    return elf.architecture if elf.is_loadable else None


def build_id(file: IO[bytes]) -> str | None:
    """Return in hex the id by which gdb pairs a binary with its debug info, or None without one."""
    note = ElfFile(file).section(".note.gnu.build-id")
    return note[_BUILD_ID_OFFSET:].hex() or None


def compiler_comments(file: IO[bytes], sections: list[Section]) -> list[str]:
    """Return the texts that compilers left in .comment, such as "GCC: (GNU) 14.2.1"."""
    comments = []
    for section in sections:
        if section.name == ".comment":
            content = read_at(file, section.start, section.end - section.start)
            comments += decode_name(content).split("\0")
    return [comment for comment in comments if comment]


def corrupt(part: str) -> Unreadable:
    """Return the error for an ELF file of which one part, such as its "header", makes no sense."""
    return Unreadable(f"is a corrupt ELF file: its {part} makes no sense")


def cut_off() -> Unreadable:
    """Return the error for an ELF file that points past its own end."""
    return Unreadable("is a corrupt ELF file, or is cut off")
