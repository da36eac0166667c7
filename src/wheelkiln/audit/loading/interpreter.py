"""Compares what binaries take from Python with what the Pythons that install the wheel have."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from wheelkiln.audit.loading.resolution import LIBRARY, SYMBOL, UnmetNeed
from wheelkiln.binary.model import PYTHON_API_SYMBOL, Binary
from wheelkiln.python import PythonRange, PythonVersion, versions_for
from wheelkiln.wheel.layout import module_of
from wheelkiln.wheel.tags import Tags

# From this version on, Python finds an extension named .abi3t.so, with or without the GIL.
FIRST_WITH_ABI3T = 15

# The end of a name such as _c.cpython-314t-darwin.so, _c.abi3.so or _c.cp311-win_amd64.pyd.
EXTENSION_SUFFIX = re.compile(
    r"\.(cpython-(?P<cpython>\d+[a-z]*)(-(?P<triple>[\w-]+))?|(?P<stable>abi3t?))\.so$"
    r"|\.cp(?P<windows>\d+t?)-(?P<platform>win\w+)\.pyd$"
)
_WINDOWS_LIBRARY = re.compile(r"python3(?P<minor>\d{0,2})(?P<threading>t?)(?P<debug>_d)?\.dll")
_MACOS_LIBRARIES = (
    re.compile(r"(^|/)libpython3\.(?P<minor>\d{1,2})(?P<threading>t?)[dm]?\.dylib$"),
    re.compile(r"Python3?(?P<threading>T?)\.framework/Versions/3\.(?P<minor>\d{1,2})/"),
)


class PythonLibrary(NamedTuple):
    """A library of Python's own that a binary for Windows or macOS links."""

    minor: int | None  # None for that of a stable ABI, such as python3.dll
    is_free_threaded: bool
    is_debug: bool = False

    def comes_with(self, python: PythonVersion) -> bool:
        """Return whether that Python has this library."""
        if self.is_debug:
            return False
        if self.minor is not None:
            return python == PythonVersion(self.minor, self.is_free_threaded)
        if self.is_free_threaded and python.minor >= FIRST_WITH_ABI3T:
            return True
        return python.is_free_threaded == self.is_free_threaded


def read_python_library(name: str) -> PythonLibrary | None:
    """Return which of Python's libraries a name such as python311.dll is, or None for another."""
    dll = _WINDOWS_LIBRARY.fullmatch(name.lower())
    if dll:
        minor = int(dll["minor"]) if dll["minor"] else None
        return PythonLibrary(minor, bool(dll["threading"]), bool(dll["debug"]))
    for pattern in _MACOS_LIBRARIES:
        dylib = pattern.search(name)
        if dylib:
            return PythonLibrary(int(dylib["minor"]), bool(dylib["threading"]))
    return None


def find_abi_in_name(extension: str) -> str | None:
    """Return the ABI in an extension's file name, such as cp314t or abi3, or None without one."""
    suffix = EXTENSION_SUFFIX.search(extension)
    if not suffix:
        return None
    return suffix["stable"] or f"cp{suffix['cpython'] or suffix['windows']}"


def list_python_imports(binary: Binary, all_binaries: Mapping[str, Binary]) -> list[str]:
    """Return the sorted symbols that a binary must get from Python, since the wheel lacks them."""
    symbols = set()
    for symbol in (symbol for each in binary.slices for symbol in each.imports):
        if symbol.is_weak or not PYTHON_API_SYMBOL.match(symbol.name):
            continue
        if symbol.library and not symbol.version:  # Windows and macOS say who has it.
            if read_python_library(symbol.library):
                symbols.add(symbol.name)
        elif not any(symbol.name in other.exports for other in all_binaries.values()):
            symbols.add(symbol.name)
    return sorted(symbols)


def is_loaded_with_extension(member: str, binaries: Mapping[str, Binary]) -> bool:
    """Return whether a member is an extension, or a library that another binary links."""
    if module_of(member, binaries[member].exports):
        return True
    file_name = posixpath.basename(member).lower()
    needed = (name for binary in binaries.values() for name in binary.needed)
    return any(posixpath.basename(name).lower() == file_name for name in needed)


def find_unmet_needs(
    tags: Tags, requires_python: str, binaries: Mapping[str, Binary]
) -> Iterator[UnmetNeed]:
    """Yield Python's libraries and symbols that a binary needs, and a Python of the tags lacks."""
    cpython_tags = []
    for tag in tags:
        tagged = PythonRange.of(tag)
        if tagged and tagged.implementation in ("cp", "py"):
            cpython_tags.append(tag)
    pythons = versions_for(cpython_tags, requires_python)
    own_files = {posixpath.basename(member).lower() for member in binaries}
    lacking_versions = _load_lacking_versions()
    definers = {
        member: binary
        for member, binary in binaries.items()
        if any(symbol in binary.exports for symbol in lacking_versions)
    }

    for member, binary in binaries.items():
        if binary.is_program:
            continue
        its_pythons = _list_importing(pythons, find_abi_in_name(member))
        for name in dict.fromkeys(name for each in binary.slices for name in each.needed):
            library = read_python_library(name)
            if library and posixpath.basename(name).lower() not in own_files:
                reason = _explain_missing_library(library, its_pythons)
                if reason:
                    yield UnmetNeed(member, LIBRARY, name, reason)
        for symbol in list_python_imports(binary, definers):
            lacking = lacking_versions.get(symbol, ())
            python = next((each for each in its_pythons if each.number in lacking), None)
            if python:
                yield UnmetNeed(member, SYMBOL, symbol, f"Python {python} does not define it")


def _list_importing(pythons: Sequence[PythonVersion], abi: str | None) -> Sequence[PythonVersion]:
    """Return those Pythons that would take an extension whose name has this ABI."""
    if abi and abi.startswith("cp"):
        return [python for python in pythons if python.abi_tag == abi.rstrip("dm")]
    return pythons


def _explain_missing_library(
    library: PythonLibrary, pythons: Sequence[PythonVersion]
) -> str | None:
    """Return why one of these Pythons does not have the library, or None if all have it."""
    lacking = [python for python in pythons if not library.comes_with(python)]
    if not lacking:
        return None
    if library.is_debug:
        return "only a debug build of Python has it"
    # A tag such as py3 starts at 3.0. A Python after the linked one makes the better example.
    later = [python for python in lacking if python.minor >= (library.minor or 0)]
    return f"the wheel installs on Python {(later or lacking)[0]}, which lacks it"


@cache
def _load_lacking_versions() -> dict[str, list[str]]:
    """Return the versions of Python, such as 3.11, that lack a symbol which others have."""
    lacking = {}
    for line in Path(__file__).with_name("python-symbols.txt").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            symbol, *versions = line.split()
            lacking[symbol] = versions
    return lacking
