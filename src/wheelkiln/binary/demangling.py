"""Spells a symbol as C++ does."""

import ctypes
from contextlib import suppress

_LONGEST_DEMANGLED = 1000


def demangled(symbol: str) -> str:
    """By this machine's C++ library. Without one, the name stays as it is."""
    if not symbol.startswith("_Z") or len(symbol) > _LONGEST_DEMANGLED:
        return symbol
    with suppress(OSError):
        library = ctypes.CDLL("libstdc++.so.6")
        (demangle := library["__cxa_demangle"]).restype = ctypes.c_void_p
        if address := demangle(symbol.encode(), None, None, None):
            text = ctypes.string_at(address).decode(errors="replace")
            library.free(ctypes.c_void_p(address))
            return text
    return symbol
