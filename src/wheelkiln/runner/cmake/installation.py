"""Finds the libraries and header directories that a CMake project has installed."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from wheelkiln.errors import ConfigError
from wheelkiln.planner.plan import Subproject
from wheelkiln.planner.prebuilt import Library, Vendored, examine
from wheelkiln.platforms import Platform

# libz.a, libz.so or libz.so.1.3
_LIBRARY_NAME = re.compile(r".+\.(a|so(\.\d+)*)")
# A directory below include/, as a CMake package file or a pkg-config file states it.
_STATED_INCLUDE = re.compile(r"(?:\$\{_IMPORT_PREFIX\}/include|-I\$\{includedir\})/([\w.+/-]+)")
# The start of an ELF file and of an archive.
_BINARY_MAGICS = (b"\x7fELF", b"!<")
_TRUE_IN_CMAKE = ("ON", "TRUE", "YES", "Y", "1")


def find_installed(subproject: Subproject, root: Path, platform: Platform) -> Vendored:
    """Return the libraries and directories with which targets link an installed subproject."""
    prefix = root / subproject.prefix
    files = sorted(path for path in prefix.rglob("*") if path.is_file())
    if not files:
        raise ConfigError(
            f"the CMake project of {subproject.target.name} installs nothing.",
            "wheelkiln links what install() names. Turn on the project's option for installing,",
            "or build it from a CMakeLists.txt of your own: add_subdirectory(), then install().",
            at=subproject.location,
        )
    libraries = []
    for path in files:
        if _is_library(path):
            relative = str(path).removeprefix(f"{root}/")
            libraries.append(examine(root, relative, platform, subproject.location))
    include_names = _find_stated_includes(prefix, files)
    return Vendored(
        libraries=_drop_duplicates(libraries, prefers_shared=_asks_for_shared(subproject)),
        includes=tuple(f"{subproject.prefix}/include/{name}" for name in include_names),
        library_directories=_find_host_library_directories(root / subproject.directory / "build"),
    )


def _is_library(path: Path) -> bool:
    """Return whether an installed file is an archive or a shared library itself.

    A link or a linker script with such a name only points to a library that lies beside it.
    """
    if not _LIBRARY_NAME.fullmatch(path.name) or path.is_symlink():
        return False
    with path.open("rb") as file:
        return file.read(4).startswith(_BINARY_MAGICS)


def _asks_for_shared(subproject: Subproject) -> bool:
    """Return whether the user's CMake options turn BUILD_SHARED_LIBS on."""
    for name, value in subproject.target.cmake_options.items():
        variable = name.partition(":")[0]  # A name may carry a type, as in NAME:BOOL.
        if variable == "BUILD_SHARED_LIBS" and value.text.upper() in _TRUE_IN_CMAKE:
            return True
    return False


def _drop_duplicates(libraries: Sequence[Library], *, prefers_shared: bool) -> tuple[Library, ...]:
    """Return one form of each library. Many projects install an archive and a shared library.

    The archive wins, unless `prefers_shared` is set or a shared library that stays needs the other.
    """
    archive_names = {_base_name(library) for library in libraries if library.is_archive}
    shared = {library.file_name: library for library in libraries if not library.is_archive}

    kept_shared = []
    for library in shared.values():
        if prefers_shared or _base_name(library) not in archive_names:
            kept_shared.append(library)
    for library in kept_shared:  # The list grows, so that indirect needs are followed too.
        for name in library.needed:
            if name in shared and shared[name] not in kept_shared:
                kept_shared.append(shared[name])

    shared_names = {_base_name(library) for library in kept_shared}
    kept = []
    for library in libraries:
        is_only_form = library.is_archive and _base_name(library) not in shared_names
        if is_only_form or library in kept_shared:
            kept.append(library)
    return tuple(kept)


def _base_name(library: Library) -> str:
    """Return the name that both forms of a library share: libz for libz_static.a and libz.so.1."""
    return re.sub(r"[-_.]?(static|shared)?\.(a|so[.\d]*)$", "", os.path.basename(library.path))


def _find_stated_includes(prefix: Path, files: Sequence[Path]) -> list[str]:
    """Return the directories below include/ that the installed package files tell users to search.

    libxml2, for one, has its headers in include/libxml2.
    """
    names = set()
    for path in files:
        if path.suffix in (".cmake", ".pc"):
            for name in _STATED_INCLUDE.findall(path.read_text("latin-1")):
                names.add(os.path.normpath(name))
    return sorted(name for name in names if (prefix / "include" / name).is_dir())


def _find_host_library_directories(cmake_build_directory: Path) -> tuple[str, ...]:
    """Return the directories in which CMake found shared libraries of this machine, each once."""
    cache = os.fsdecode((cmake_build_directory / "CMakeCache.txt").read_bytes())
    # Such a line reads ZLIB_LIBRARY:FILEPATH=/usr/lib/libz.so
    directories = re.findall(r"(?m)^\w+:FILEPATH=(/.+)/[^/]+\.so[.\d]*$", cache)
    return tuple(dict.fromkeys(directories))
