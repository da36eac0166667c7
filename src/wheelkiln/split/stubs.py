"""The stub that takes the place of a library which moves, and the libraries that can have none."""

import posixpath
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from zlib_ng import zlib_ng

from wheelkiln.binary.elf.writing import Exports, Links, format_stub

# A library that exports one of these overrides the system's, or has a C++ runtime of its own.
_RUNTIME_SYMBOLS = {b"malloc", b"_Znwm", b"__cxa_throw"}
_FROM_THE_LINKER = {
    b"_init",
    b"_fini",
    b"_edata",
    b"_end",
    b"__bss_start",
    b"__bss_start__",
    b"__end__",
    b"_bss_end__",
    b"__bss_end__",
}


class Stub(NamedTuple):
    """What the stub of a library is made from."""

    exports: Exports
    soname: str
    is_for_musl: bool

    def format(self, library_name: str) -> bytes:
        """Return the stub that leads to a library of that name, in the same directory."""
        links = Links(self.soname, [library_name], ["$ORIGIN"])
        return format_stub(self.exports, links, is_for_musl=self.is_for_musl)

    def measure(self) -> int:
        """Return about how many bytes the stub takes once it is deflated."""
        return len(zlib_ng.compress(self.format(""), 2))


def find_order_sensitive(
    stubs: Mapping[str, Stub], needed: Mapping[str, Sequence[str]]
) -> set[str]:
    """Return the libraries whose place in the loader's search decides which symbol is found.

    Behind a stub, a library comes after all others that the same binary needs. `needed` has the
    names that each of the wheel's binaries asks for.
    """
    sensitive = set()
    symbols: dict[str, set[bytes]] = {}
    for names in {frozenset(names) for names in needed.values()}:
        linked = [
            member
            for member, stub in stubs.items()
            if not names.isdisjoint((posixpath.basename(member), stub.soname))
        ]
        for member in linked:
            if member not in symbols:
                symbols[member] = stubs[member].exports.strong_names() - _FROM_THE_LINKER
            if symbols[member] & _RUNTIME_SYMBOLS:
                sensitive.add(member)
        for one, other in combinations(linked, 2):
            # Libraries of one name are copies or alternatives, of which only one is loaded.
            are_namesakes = stubs[one].soname and stubs[one].soname == stubs[other].soname
            if not are_namesakes and symbols[one] & symbols[other]:
                sensitive.update((one, other))
    return sensitive
