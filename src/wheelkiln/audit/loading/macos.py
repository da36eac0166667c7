"""Finds libraries as dyld, the loader of macOS, does.

A binary asks for a library by its install name. That is a path, which may start with @loader_path,
@executable_path or @rpath. A library that is loaded already under that name is taken first.
"""

import posixpath
import re
from collections.abc import Sequence
from functools import cached_property

from wheelkiln.audit.loading.doubts import Doubt
from wheelkiln.audit.loading.interpreter import read_python_library
from wheelkiln.audit.loading.otherloaders import PYTHON, Loader, Lookup, Placed, Verdicts
from wheelkiln.audit.loading.resolution import SYMBOL, SYSTEM
from wheelkiln.binary.demangling import demangled
from wheelkiln.binary.model import PYTHON_API_SYMBOL, Import

# Only Apple can write to these, so whatever a linker found there is the system's.
_SYSTEM_DIRECTORIES = ("/usr/lib/", "/System/Library/", "/System/iOSSupport/")
# Libraries of the system that other toolchains have copies of, and link through @rpath.
_ALSO_IN_SYSTEM = re.compile(r"lib(c\+\+(abi)?\.1|z\.1|iconv\.2|bz2\.1\.0|swift\w+)\.dylib")
# Every process has Objective-C's runtime, and compilers call it without linking it.
_OBJECTIVE_C_SYMBOL = re.compile(r"_?objc_")
_LOADER_PATH = "@loader_path"
_EXECUTABLE_PATH = "@executable_path"
_RPATH = "@rpath/"


class MacosLoader(Loader):
    """dyld, for one wheel and one architecture."""

    def _find_on_machine(self, name: str) -> Lookup | None:
        if posixpath.normpath(name).startswith(_SYSTEM_DIRECTORIES):
            return Lookup(provider=SYSTEM)
        return None

    def _list_candidates(self, name: str, needed_by: Placed) -> list[str]:
        if not name.startswith(_RPATH):
            return [_expand(name, needed_by)]
        candidates = []
        for binary in needed_by.chain:  # Each binary on the way lends its rpaths.
            for directory in binary.binary.rpath:
                candidates.append(f"{_expand(directory, binary)}/{name.removeprefix(_RPATH)}")
        return candidates

    def _judge_namesake(self, name: str, namesake: Placed, needed_by: Placed) -> Lookup:
        # It counts only if it has been loaded before, and has the install name that is asked for.
        if namesake.binary.soname == name:
            if namesake.package is not self._wheel or self._is_named_in_code(self._wheel, name):
                return Lookup(namesake)
            if namesake.path in self._directly_reached:
                doubt = f"an earlier import may have loaded {namesake.member}"
                return Lookup(namesake, doubt=doubt)
        way = "no rpath leads" if name.startswith(_RPATH) else "that path does not lead"
        return Lookup(namesake, fault=f"{way} to {namesake.member}")

    @cached_property
    def _directly_reached(self) -> set[str]:
        """The paths at which any of the wheel's binaries looks for its libraries."""
        paths: set[str] = set()
        for binary in self._own_binaries:
            for name in binary.binary.needed:
                candidates = self._list_candidates(name, binary)
                paths.update(posixpath.normpath(path).lower() for path in candidates)
        return paths

    def _judge_absent(self, name: str, needed_by: Placed) -> Lookup | None:
        if read_python_library(name):  # `interpreter` says whether it is the right Python's.
            doubt = "only some installations of Python have it there"
            return Lookup(provider=PYTHON, doubt=doubt)
        candidates = list(map(posixpath.normpath, self._list_candidates(name, needed_by)))
        if _ALSO_IN_SYSTEM.fullmatch(posixpath.basename(name)):
            if any(path.startswith(_SYSTEM_DIRECTORIES) for path in candidates):
                return Lookup(provider=SYSTEM)
            return Lookup(doubt="dyld falls back on the system's copy only under some Pythons")
        if name.startswith("/"):
            return Lookup(fault="that path is outside the wheel, and is not the system's")
        if any(path.startswith(_EXECUTABLE_PATH) for path in candidates):
            return Lookup(doubt="it is sought beside Python's executable")
        return None

    def _check_unbound(self, binary: Placed, symbols: Sequence[Import], verdicts: Verdicts) -> None:
        """Doubt the symbols that are sought in the whole process, and that no library here has.

        They cannot be called undefined, since the system's libraries cannot be read.
        """
        unknown = []
        for symbol in symbols:
            if PYTHON_API_SYMBOL.match(symbol.name) or _OBJECTIVE_C_SYMBOL.match(symbol.name):
                continue
            unknown.append(symbol.name)
        if not unknown:
            return
        for library in self._list_libraries_in_process(binary):
            unknown = [name for name in unknown if name not in library.binary.exports]
        if unknown and not any(symbol.library for symbol in binary.binary.imports):
            # Under a flat namespace, even malloc names no library.
            verdicts.unread_libraries.add(f"the flat namespace that {binary.member} uses")
            return
        for name in unknown:
            reason = "no library is named for it, so anything in the process may have it"
            verdicts.doubts.append(Doubt(binary.member, SYMBOL, demangled(name), reason))

    def _list_libraries_in_process(self, binary: Placed) -> list[Placed]:
        """Return the wheel's binaries, and the other packages' libraries that this one links."""
        libraries = list(self._own_binaries)
        for name in binary.binary.needed:
            library = self._find(name, binary).library
            if library and library.package is not self._wheel:
                libraries.append(library)
        return libraries


def _expand(path: str, binary: Placed) -> str:
    """Return a path of a binary with directories in place of @loader_path and @executable_path.

    The second stays for a library, since nobody knows where Python's executable lies.
    """
    start, slash, rest = path.partition("/")
    root = binary.chain[-1]
    if start == _LOADER_PATH:
        return f"{binary.directory}{slash}{rest}"
    if start == _EXECUTABLE_PATH and root.binary.is_program:
        return f"{root.directory}{slash}{rest}"
    return path
