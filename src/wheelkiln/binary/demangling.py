"""Turns a mangled symbol back into the name that it has in C++."""

import ctypes
from contextlib import suppress

_MANGLED_PREFIX = "_Z"
_LONGEST_DEMANGLED = 1000


def demangled(symbol: str) -> str:
    """Return a symbol as C++ spells it, such as `foo(int)` for `_Z3fooi`.

    This machine's libstdc++ does the work. Without it, the symbol is returned as it is, and so
    is one that is not C++ or is very long.
    """
    if not symbol.startswith(_MANGLED_PREFIX) or len(symbol) > _LONGEST_DEMANGLED:
        return symbol
    with suppress(OSError):
        library = ctypes.CDLL("libstdc++.so.6")
        demangle = library["__cxa_demangle"]
        # The result is taken as an address, not as a string, because it must be freed.
        demangle.restype = ctypes.c_void_p
        address = demangle(symbol.encode(), None, None, None)
        if address:
            name = ctypes.string_at(address).decode(errors="replace")
            library.free(ctypes.c_void_p(address))
            return name
    return symbol
