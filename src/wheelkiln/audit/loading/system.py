"""Looks up symbols in Python and in this machine's copies of the system's libraries."""

import glob
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from wheelkiln.binary import formats
from wheelkiln.binary.model import Binary
from wheelkiln.binary.sections import Unreadable
from wheelkiln.wheel.policies import is_musl

# The systems whose loaders are not modelled, by the format of their binaries.
OTHER_SYSTEMS = {formats.PE: "Windows", formats.MACH_O: "macOS"}

_PYTHON_SYMBOL = re.compile(r"_?Py[A-Z_]|PY_TIMEOUT_MAX$")
# Every Python process has loaded these, so a binary may use them without naming them.
_LOADED_BY_PYTHON = ("libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2", "libutil.so.1")
_DEPENDENCIES = {"libstdc++.so.6": ("libgcc_s.so.1", "libm.so.6")}
_DIRECTORIES = ("/usr/lib/*-linux-gnu*", "/lib/*-linux-gnu*", "/usr/lib64", "/lib64", "/usr/lib")


class SymbolLookup(NamedTuple):
    """The result of a search for one symbol."""

    is_defined: bool
    unavailable_libraries: list[str]  # This machine has no copy of these to search.


def look_up_symbol(symbol: str, libraries: Sequence[str], *, in_python: bool) -> SymbolLookup:
    """Search for a symbol without a version in these system libraries and their dependencies.

    Such a reference does not say which library was to define it, so each is read. `in_python`
    says that the binary runs inside Python, whose own symbols and libraries then count too.
    """
    if in_python and _PYTHON_SYMBOL.match(symbol):
        return SymbolLookup(is_defined=True, unavailable_libraries=[])

    searched = list(libraries)
    for library in libraries:
        searched += _DEPENDENCIES.get(library, ())
    if in_python:
        searched += _LOADED_BY_PYTHON
    # The dynamic loader is in every process, and defines symbols such as __tls_get_addr.
    libc = _read_local_copy("libc.so.6")
    if libc:
        searched += libc.needed

    is_defined = False
    unavailable = []
    for library in dict.fromkeys(searched):
        binary = None if is_musl(library) else _read_local_copy(library)
        if binary is None:
            unavailable.append(library)
        elif symbol in binary.exports:
            is_defined = True
    return SymbolLookup(is_defined, unavailable)


@cache
def _read_local_copy(library: str) -> Binary | None:
    """Read this machine's copy of a library such as libm.so.6. Return None if it has none."""
    for directory in _DIRECTORIES:
        for path in glob.glob(f"{directory}/{library}"):
            with suppress(OSError, Unreadable), open(path, "rb") as file:
                return formats.read_binary(file, formats.ELF)
    return None
