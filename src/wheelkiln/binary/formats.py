"""Tells a binary's format from its first bytes, and lists its sections."""

import os
from typing import IO

from wheelkiln.binary.elf import ELF_MAGIC
from wheelkiln.binary.sections import Section, Unreadable

HEAD_BYTES = 64

_FORMATS = {
    ELF_MAGIC: "elf",
    b"MZ": "pe",
    b"!<arch>": "a static library",
    b"\xcf\xfa\xed\xfe": "a macOS binary",
    b"\xca\xfe\xba\xbe": "a macOS binary",
}
_SUFFIXES = {".so": "elf", ".dll": "pe", ".pyd": "pe", ".exe": "pe"}


def format_of(name: str, head: bytes) -> str:
    """elf, pe, the name of a format that is not read, or "" for what is no binary."""
    found = next((kind for magic, kind in _FORMATS.items() if head.startswith(magic)), "")
    is_text = b"\0" not in head  # such as a linker script, or a note that starts with MZ
    if is_text and found in ("", "pe"):
        return ""
    return found or _SUFFIXES.get(os.path.splitext(name.rstrip("0123456789."))[1], "")


def sections(file: IO[bytes], kind: str) -> list[Section]:
    if kind == "elf":
        from wheelkiln.binary.elf import sections as listed
    elif kind == "pe":
        from wheelkiln.binary.pe import sections as listed
    else:
        return []
    size, position = os.fstat(file.fileno()).st_size, 0
    found = sorted((s for s in listed(file) if s.end > s.start), key=lambda s: s.start)
    for section in found:
        if section.start < position or section.end > size:
            raise Unreadable(f"is cut off or corrupt, at its section {section.name!r}")
        position = section.end
    return found
