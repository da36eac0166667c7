"""Reads what an ELF file records of the processor features that it was compiled for."""

import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

from wheelkiln.binary.elf.segments import PT_NOTE, MappedElf
from wheelkiln.binary.sections import Unreadable, decode_name

_MOST_NOTE_SEGMENTS = 16
_MOST_NOTE_BYTES = 4096
# A command line is read in pieces that overlap by more than any match of _NATIVE_SWITCH is long.
_PIECE_BYTES = 1 << 20
_OVERLAP_BYTES = 256

# The note that wheelkiln links into what it builds: its padded name, a level, and the flags.
_OWN_NOTE = re.compile(rb"wheelkiln\0{3}(?P<level>[0-4]) (?P<flags>[ -~]+)\0")

# The type NT_GNU_PROPERTY_TYPE_0 and the name of the note that holds GNU's properties.
_GNU_PROPERTIES = b"\5\0\0\0GNU\0"
# The property GNU_PROPERTY_X86_ISA_1_NEEDED, and the size of its value.
_X86_LEVELS_PROPERTY = struct.pack("<II", 0xC0008002, 4)

# -frecord-gcc-switches keeps command lines in the first, and gcc's -g keeps them in the second.
_SECTIONS_WITH_SWITCHES = (".GCC.command.line", ".debug_str")
# gcc spells `native` out, down to the size of the cache, so that is a sign of it too.
_NATIVE_SWITCH = re.compile(rb"-m(?:(?:arch|cpu)=native|(?!tune)[\w.-]+ --param[= ]l1-cache-size)")


class CpuNeeds(NamedTuple):
    """What a binary needs beyond the baseline of its architecture."""

    x86_level: int  # 1 to 4, or 0 if nothing states it
    flags: Sequence[str]  # such as -march=native


def read_cpu_needs(elf: MappedElf) -> CpuNeeds:
    """Return the x86-64 level and the compiler flags that a binary's notes and sections state."""
    notes = []
    for segment in elf.segments_of_kind(PT_NOTE)[:_MOST_NOTE_SEGMENTS]:
        notes.append(elf.read(segment.offset, min(segment.size, _MOST_NOTE_BYTES)))

    level = 0
    flags: Sequence[str] = ()
    own_note = _OWN_NOTE.search(b"".join(notes))
    if own_note:
        level = int(own_note["level"])
        flags = tuple(decode_name(own_note["flags"]).split())
    if elf.architecture == "x86_64":
        for note in notes:
            level = max(level, _x86_level_in_properties(note))
    if not own_note and _was_compiled_for_native(elf):
        flags = ("-march=native",)
    return CpuNeeds(level, flags)


def _x86_level_in_properties(notes: bytes) -> int:
    """Return the highest x86-64 level that the GNU properties in these notes ask for, or 0."""
    _, _, properties = notes.partition(_GNU_PROPERTIES)
    _, _, value = properties.partition(_X86_LEVELS_PROPERTY)
    one_bit_for_each_level = int.from_bytes(value[:4], "little")
    return one_bit_for_each_level.bit_length()


def _was_compiled_for_native(elf: MappedElf) -> bool:
    """Return whether any command line that the compiler kept in the binary shows -march=native."""
    try:
        for section in elf.sections():
            if section.name not in _SECTIONS_WITH_SWITCHES:
                continue
            for start in range(section.start, section.end, _PIECE_BYTES):
                size = min(_PIECE_BYTES + _OVERLAP_BYTES, section.end - start)
                if _NATIVE_SWITCH.search(elf.read(start, size)):
                    return True
    except Unreadable:  # The loader needs no sections, so damage to them does not count.
        return False
    return False
