"""Finds the libraries and header directories that a CMake project has installed."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from wheelkiln.errors import ConfigError
from wheelkiln.planner.plan import Subproject
from wheelkiln.planner.prebuilt import Library, Vendored, examine
from wheelkiln.platforms import Platform

_LIBRARY = re.compile(r".+\.(a|so(\.\d+)*)")
_STATED_DIRECTORY = re.compile(r"(?:\$\{_IMPORT_PREFIX\}/include|-I\$\{includedir\})/([\w.+/-]+)")


def installed_by(subproject: Subproject, root: Path, platform: Platform) -> Vendored:
    prefix, location = root / subproject.prefix, subproject.location
    if not (files := sorted(path for path in prefix.rglob("*") if path.is_file())):
        raise ConfigError(
            f"the CMake project of {subproject.target.name} installs nothing.",
            "wheelkiln links what install() names. Turn on the project's option for installing,",
            "or build it from a CMakeLists.txt of your own: add_subdirectory(), then install().",
            at=location,
        )
    libraries = [
        examine(root, str(path.relative_to(root)), platform, location)
        for path in files
        if _LIBRARY.fullmatch(path.name) and not path.is_symlink() and not _is_script(path)
    ]
    return Vendored(
        _one_of_each(libraries, prefers_shared=_prefers_shared(subproject)),
        tuple(f"{subproject.prefix}/include/{name}" for name in _header_directories(prefix, files)),
        tuple(_found_directories(root / subproject.directory / "build")),
    )


def _is_script(path: Path) -> bool:
    """For the linker, and naming a library that lies beside it."""
    with path.open("rb") as file:
        return not file.read(4).startswith((b"\x7fELF", b"!<"))


def _prefers_shared(subproject: Subproject) -> bool:
    options = subproject.target.cmake_options.items()
    asked = (text for name, (text, _) in options if name.partition(":")[0] == "BUILD_SHARED_LIBS")
    return any(text.upper() in ("ON", "TRUE", "YES", "Y", "1") for text in asked)


def _one_of_each(libraries: list[Library], *, prefers_shared: bool) -> tuple[Library, ...]:
    """Many projects install each library twice, as an archive and as a shared library."""
    archives = {_stem(library) for library in libraries if library.is_archive}
    shared = {library.file_name: library for library in libraries if not library.is_archive}
    kept = [each for each in shared.values() if prefers_shared or _stem(each) not in archives]
    for library in kept:
        kept += (shared[n] for n in library.needed if n in shared and shared[n] not in kept)
    stems = set(map(_stem, kept))
    return tuple(
        each for each in libraries if each in kept or (each.is_archive and _stem(each) not in stems)
    )


def _stem(library: Library) -> str:
    return re.sub(r"[-_.]?(static|shared)?\.(a|so[.\d]*)$", "", os.path.basename(library.path))


def _header_directories(prefix: Path, files: list[Path]) -> list[str]:
    """Those below include/ that its package files state, as libxml2 does."""
    texts = (path.read_text("latin-1") for path in files if path.suffix in (".cmake", ".pc"))
    names = (os.path.normpath(name) for text in texts for name in _STATED_DIRECTORY.findall(text))
    return sorted({name for name in names if (prefix / "include" / name).is_dir()})


def _found_directories(build: Path) -> Iterator[str]:
    cache = os.fsdecode((build / "CMakeCache.txt").read_bytes())
    yield from dict.fromkeys(re.findall(r"(?m)^\w+:FILEPATH=(/.+)/[^/]+\.so[.\d]*$", cache))
