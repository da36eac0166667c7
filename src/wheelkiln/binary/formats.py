"""Tells a binary's format from its first bytes, and hands the file to that format's reader.

The larger readers are imported late, since most commands need none of them.
"""

import os
from typing import IO

from wheelkiln.binary import elf
from wheelkiln.binary.model import LINUX, MACOS, WINDOWS, Binary
from wheelkiln.binary.sections import Section, Unreadable

# `format_of` needs this much of a file's start.
HEAD_BYTES = 64

ELF = "elf"
PE = "pe"
# The sections of these two are not read, and messages name them in these words.
MACH_O = "a macOS binary"
STATIC_LIBRARY = "a static library"

# The formats whose imports and exports `read_binary` reads, with the system that each is for.
SYSTEMS = {ELF: LINUX, PE: WINDOWS, MACH_O: MACOS}
READ_AS_BINARY = tuple(SYSTEMS)

_UNIVERSAL_MAGIC = b"\xca\xfe\xba\xbe"
# A Java class starts like a universal binary. Its version, which is at least this, lies where the
# other has its number of architectures.
_OLDEST_JAVA_CLASS = 45

_FORMATS_BY_MAGIC = {
    elf.ELF_MAGIC: ELF,
    b"MZ": PE,
    b"!<arch>": STATIC_LIBRARY,
    b"\xcf\xfa\xed\xfe": MACH_O,  # for one 64-bit architecture
    b"\xce\xfa\xed\xfe": MACH_O,  # for one 32-bit architecture
    _UNIVERSAL_MAGIC: MACH_O,  # for several
    b"\xca\xfe\xba\xbf": MACH_O,  # for several, with 64-bit offsets
}
_FORMATS_BY_SUFFIX = {".so": ELF, ".dylib": MACH_O, ".dll": PE, ".pyd": PE, ".exe": PE}


def format_of(name: str, head: bytes) -> str:
    """Return the format of the file that has this name and starts with `head`.

    The result is ELF, PE, MACH_O or STATIC_LIBRARY, or "" for what is no binary. A file with no
    known magic number goes by its suffix, so that a damaged library is reported as one.
    """
    if head.startswith(_UNIVERSAL_MAGIC) and int.from_bytes(head[4:8]) >= _OLDEST_JAVA_CLASS:
        return ""
    # A linker script is text that ends in .so, and a note may start with MZ.
    is_text = b"\0" not in head
    for magic, file_format in _FORMATS_BY_MAGIC.items():
        if head.startswith(magic):
            return "" if is_text and file_format == PE else file_format
    if is_text:
        return ""
    name_without_version = name.rstrip("0123456789.")
    _, suffix = os.path.splitext(name_without_version)
    return _FORMATS_BY_SUFFIX.get(suffix, "")


def read_binary(file: IO[bytes], file_format: str) -> Binary | None:
    """Return what a library or program imports and exports. Raise Unreadable if it is damaged.

    Return None for a format that is not in READ_AS_BINARY, and for a file that no loader takes,
    such as an object file, debug info, GPU code or a .NET assembly.
    """
    if file_format == ELF:
        from wheelkiln.binary.elf.dynamic import read_dynamic

        return read_dynamic(file)
    if file_format == PE:
        from wheelkiln.binary import pe

        return pe.read_binary(file)
    if file_format == MACH_O:
        from wheelkiln.binary import macho

        return macho.read_binary(file)
    return None


def architecture_of(file: IO[bytes]) -> str | None:
    """Return the architecture of a library or program, such as x86_64, from its header alone.

    Return None for any other file, for a damaged one, and for every format but ELF.
    """
    return elf.loadable_architecture(file)


def sections(file: IO[bytes], file_format: str) -> list[Section]:
    """Return the sections that have bytes in the file, in the order in which they lie there.

    A format without a reader has none. Raise Unreadable if they overlap or run past the end.
    """
    if file_format == ELF:
        listed = elf.sections(file)
    elif file_format == PE:
        from wheelkiln.binary import pe

        listed = pe.sections(file)
    else:
        return []
    file_size = os.fstat(file.fileno()).st_size
    with_bytes = [section for section in listed if section.end > section.start]
    with_bytes.sort(key=lambda section: section.start)
    previous_end = 0
    for section in with_bytes:
        if section.start < previous_end or section.end > file_size:
            raise Unreadable(f"is cut off or corrupt, at its section {section.name!r}")
        previous_end = section.end
    return with_bytes
