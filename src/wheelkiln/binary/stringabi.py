"""Tells libstdc++'s two ABIs for std::string and std::list apart, by the names of symbols.

The macro _GLIBCXX_USE_CXX11_ABI chooses one: 1 is that of C++11, and 0 the older one.
"""

import re
from collections.abc import Collection, Iterable

MACRO = "_GLIBCXX_USE_CXX11_ABI"
OLD = "0"
NEW = "1"

# The new ABI's types lie in std::__cxx11, and a function that returns one is tagged abi:cxx11.
_NEW_MARK = r"St7__cxx11|B5cxx11"
# The old std::string is mangled as Ss, which may as well be two letters of some name.
_OLD_STRING = r"\bstd::(string\b|basic_string<)"
_STRING_IN_FULL = "std::basic_string<char,std::char_traits<char>,std::allocator<char>>"
# A mangled name up to the length of its first identifier. One in the namespace std does not match.
_BEFORE_IDENTIFIER = r"_Z[A-Z]*(?P<length>\d{1,4})"


def string_abi_of(symbols: Iterable[str]) -> str | None:
    """Return the ABI that these symbols have, or None if they show neither or both.

    Those of the standard library do not count, because a copy of it has both.
    """
    found = set()
    for symbol in symbols:
        if not _first_identifier(symbol) or "9__gnu_cxx" in symbol:
            continue
        if re.search(_NEW_MARK, symbol):
            found.add(NEW)
        elif OLD not in found and "Ss" in symbol and re.search(_OLD_STRING, _demangled(symbol)):
            found.add(OLD)
    return found.pop() if len(found) == 1 else None


class OtherAbi:
    """Finds out whether a library has a symbol that it seems to lack, but in the other ABI."""

    def __init__(self, exports: Collection[str]) -> None:
        self._exports = exports
        # Demangling is slow, so it is done only for the namespaces that are asked about.
        self._abis_by_identifier: dict[str, dict[str, str]] = {}

    def defining(self, symbol: str) -> str | None:
        """Return the ABI in which the library exports `symbol`, if that is not the symbol's own."""
        identifier = _first_identifier(symbol)
        if not identifier or symbol in self._exports:
            return None
        if identifier not in self._abis_by_identifier:
            self._abis_by_identifier[identifier] = {
                _without_abi(export): _abi_of(export)
                for export in self._exports
                if export.startswith(identifier)
            }
        abi = self._abis_by_identifier[identifier].get(_without_abi(symbol))
        return abi if abi != _abi_of(symbol) else None


def opposite(abi: str) -> str:
    """Return the ABI that is not this one."""
    return OLD if abi == NEW else NEW


def _abi_of(symbol: str) -> str:
    """Return the ABI of a symbol that is known to exist in both."""
    return NEW if re.search(_NEW_MARK, symbol) else OLD


def _first_identifier(symbol: str) -> str:
    """Return a mangled name up to the end of its first identifier, such as _ZN3c10, or nothing."""
    match = re.match(_BEFORE_IDENTIFIER, symbol)
    return symbol[: match.end() + int(match["length"])] if match else ""


def _without_abi(symbol: str) -> str:
    """Return a spelling of a symbol that is the same under both ABIs."""
    name = re.sub(r"\s|__cxx11::|\[abi:cxx11\]", "", _demangled(symbol))
    return name.replace(_STRING_IN_FULL, "std::string")


def _demangled(symbol: str) -> str:
    # A build with nothing to do reads this module for MACRO, and should not pay for ctypes.
    from wheelkiln.binary.demangling import demangled

    return demangled(symbol)
