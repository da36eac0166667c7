"""Decides under which names vendored shared libraries go into the wheel."""

import filecmp
import posixpath
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from wheelkiln.config import Target
from wheelkiln.errors import ConfigError
from wheelkiln.planner.prebuilt import Library


class Shipped(NamedTuple):
    library: Library
    owner: Target
    member: str  # Empty for one of provided_libs, which is only linked.
    path: str  # of the copy that has its soname and rpath


def place(
    library: Library, owner: Target, package: str, directory: str, provided: Sequence[str]
) -> Shipped:
    name = library.file_name
    if any(fnmatchcase(name, pattern) for pattern in provided):
        # Of a file with no soname, the linker would record the path.
        path = library.path if library.soname == name else f"{directory}/provided/{name}"
        return Shipped(library, owner, "", path)
    member = posixpath.join(package, name)
    return Shipped(library, owner, member, f"{directory}/binaries/{member}")


def by_soname(root: Path, placed: Iterable[Shipped]) -> dict[str, Shipped]:
    """Links to one file, which an sdist turns into copies, count once."""
    found: dict[str, Shipped] = {}
    for shipped in placed:
        library = shipped.library
        first = found.setdefault(library.file_name, shipped).library
        if not _are_equal(root / first.path, root / library.path):
            message = f"{first.path} and {library.path} are both {first.file_name} to the loader."
            raise ConfigError(message, "Keep one of them.", at=library.location)
    return found


def _are_equal(one: Path, other: Path) -> bool:
    return one.samefile(other) or filecmp.cmp(one, other, shallow=False)
