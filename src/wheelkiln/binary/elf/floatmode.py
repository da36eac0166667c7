"""Recognises gcc's start files that set the floating-point mode, by their machine code.

clang links the same files. Each is one small constructor, so this works on a stripped binary too.
"""

import re
from collections.abc import Iterable
from contextlib import suppress

from wheelkiln.binary.elf.segments import MappedElf
from wheelkiln.binary.sections import Unreadable

_FAST_MATH = "crtfastmath.o"
_PRECISION = "crtprec32.o, crtprec64.o or crtprec80.o"

# Each pattern is a whole function. It may start with a landing pad: endbr64, or bti c.
_CONSTRUCTORS = {
    "x86_64": {
        # stmxcsr; or $0x8040; ldmxcsr; ret
        _FAST_MATH: rb"(\xf3\x0f\x1e\xfa)?\x0f\xae\x5c\x24.\x81\x4c\x24.\x40\x80\0\0"
        rb"\x0f\xae\x54\x24.\xc3",
        # fnstcw; some arithmetic; fldcw; ret
        _PRECISION: rb"(\xf3\x0f\x1e\xfa)?\xd9\x7c\x24..{7,20}\xd9\x6c\x24.\xc3",
    },
    "aarch64": {
        # mov w0 or x0, #0x1000000; msr fpcr, x0; ret
        _FAST_MATH: rb"(\x5f\x24\x03\xd5)?\0\x20\xa0[\x52\xd2]\0\x44\x1b\xd5\xc0\x03\x5f\xd6"
    },
}
_LONGEST_CONSTRUCTOR = 40


def find_start_file(elf: MappedElf, constructors: Iterable[int]) -> str:
    """Return the name of such a start file, if the function at one of these addresses is its own.

    Return "" if none is, and for an architecture whose code is not known.
    """
    patterns = _CONSTRUCTORS.get(elf.architecture or "")
    if not patterns:
        return ""
    for address in constructors:
        with suppress(Unreadable):  # The loader fills some addresses in from a symbol.
            code = elf.read_mapped(address, _LONGEST_CONSTRUCTOR)
            for name, pattern in patterns.items():
                if re.match(pattern, code, re.DOTALL):
                    return name
    return ""
