"""Finds the libraries that a wheel takes from an installation of ROCm or of a framework.

Its users have that installation, whose parts work only with each other. A bundled copy of one part
would be loaded beside their own.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelkiln.binary.elf.dynamic import read_dynamic
from wheelkiln.binary.model import Binary
from wheelkiln.binary.sections import Unreadable
from wheelkiln.toolchain.libraries import KNOWN

# The lib/ in each of these has the libraries of many packages. /usr/lib has Debian's.
_SHARED_PREFIXES = ("/", "/lib", "/usr", "/usr/lib", "/usr/local", "~/.local")
# ROCm keeps its compiler below lib/, and a compiler's runtime is bundled wherever it lies.
_COMPILER_DIRECTORY = "llvm"


class InstalledLibrary(NamedTuple):
    """A library that belongs to an installation."""

    name: str  # by which a binary asks for it
    path: Path
    owner: str  # such as ROCm


def find_installed_libraries(
    binaries: Iterable[Binary], search_path: Sequence[str], is_settled: Callable[[str], bool]
) -> list[InstalledLibrary]:
    """Return the libraries of installations that the binaries need, also through other libraries.

    Each is sought as auditwheel seeks it: along the rpath of what needs it, and then `search_path`.
    `is_settled` says of a library's name that it is not bundled in any case.
    """
    installed = []
    seen = set()
    # Each binary is listed with its directory, which for a member of the wheel is none.
    pending = [(binary, "") for binary in binaries]
    for binary, origin in pending:  # The list grows as libraries are found.
        directories = [*_absolute_rpaths(binary, origin), *search_path]
        for name in binary.needed:
            if name in seen or is_settled(name):
                continue
            path = _find(name, directories)
            if not path:
                continue
            seen.add(name)
            owner = _owner_of(path)
            if owner:
                installed.append(InstalledLibrary(name, path, owner))
                continue
            library = _read(path)
            if library:
                pending.append((library, str(path.parent)))
    return installed


def _absolute_rpaths(binary: Binary, origin: str) -> list[str]:
    """Return the directories of this machine that the rpaths of a binary in `origin` lead to."""
    rpaths = binary.rpaths
    if origin:
        rpaths = [path.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for path in rpaths]
    return [path for path in rpaths if path.startswith("/")]


def _find(name: str, directories: Sequence[str]) -> Path | None:
    """Return the real path of the first file of that name in the directories."""
    for directory in directories:
        path = Path(directory, name)
        if path.is_file():
            return path.resolve()
    return None


def _read(library: Path) -> Binary | None:
    """Read a library. If it is damaged, return None, and leave it to auditwheel to say so."""
    try:
        with library.open("rb") as file:
            return read_dynamic(file)
    except Unreadable:
        return None


def _owner_of(library: Path) -> str | None:
    """Return the title of the installation in or below whose directory a library lies, if any."""
    for directory in library.parents:
        if directory.name == _COMPILER_DIRECTORY or _is_shared(directory):
            return None
        # A stray copy of one library, say in a home directory, does not claim all below it.
        if directory != library.parent and not directory.name.startswith("lib"):
            continue
        for known in KNOWN.values():
            own = known.own_directory
            if own and any(any(directory.glob(pattern)) for pattern in own.files):
                return own.title
    return None


def _is_shared(directory: Path) -> bool:
    """Return whether a directory is the lib/ of the system or of a conda prefix."""
    if not directory.name.startswith("lib") and not directory.name.endswith("-linux-gnu"):
        return False
    prefix = directory.parent
    is_of_system = str(prefix) in map(os.path.expanduser, _SHARED_PREFIXES)
    return is_of_system or (prefix / "conda-meta").is_dir()
