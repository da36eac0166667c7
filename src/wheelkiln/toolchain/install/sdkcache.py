"""Keeps what a build needs of a released wheel in the cache: headers, and libraries' symbols."""

import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wheelkiln import console
from wheelkiln.cache import cache_directory, digest
from wheelkiln.errors import Location, WheelkilnError
from wheelkiln.files import locked
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.install.pip import Index

if TYPE_CHECKING:
    from zipfile import ZipFile

    from packaging.specifiers import SpecifierSet


class Extract(NamedTuple):
    """The part of a distribution that is kept, as regular expressions for its members."""

    distribution: str
    files: str
    libraries: str = ""


class NotFetched(Exception):
    """Names a release that is not in the cache, where none may be fetched."""


def provide(
    extract: Extract,
    wanted: "SpecifierSet",
    index: Index,
    platform: Platform,
    at: Location | None,
    *,
    may_fetch: bool = True,
) -> Path:
    """A directory named after the version and laid out as site-packages, with a METADATA."""
    if found := kept(extract, wanted, index, platform):
        return found
    if not may_fetch:
        raise NotFetched(f"{extract.distribution}{wanted} for {platform.cpu}, from {index}")
    with locked(shelf := _shelf(extract, index, platform)):
        if found := kept(extract, wanted, index, platform):  # by the build that was waited for
            return found
        work = shelf / ".partial"
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        try:
            console.note(f"Fetching {extract.distribution}{wanted} from {index}, once.")
            wheel = index.download(extract.distribution, wanted, platform, work, at)
            unpack(extract, wheel, work / "kept", at)
            return (work / "kept").rename(shelf / wheel.name.split("-")[1].replace("%2B", "+"))
        finally:
            shutil.rmtree(work, ignore_errors=True)


def kept(extract: Extract, wanted: "SpecifierSet", index: Index, platform: Platform) -> Path | None:
    from packaging.version import Version

    shelf = _shelf(extract, index, platform)
    names = wanted.filter((path.name for path in shelf.glob("[0-9]*")), prereleases=True)
    return shelf / name if (name := max(names, key=Version, default="")) else None


def _shelf(extract: Extract, index: Index, platform: Platform) -> Path:
    key = digest((tuple(extract), index.identity))[:12]
    return cache_directory() / "frameworks" / f"{extract.distribution}-{platform.cpu}-{key}"


def unpack(extract: Extract, wheel: Path, to: Path, at: Location | None) -> None:
    import zlib
    from zipfile import BadZipFile, ZipFile

    from wheelkiln.binary.sections import Unreadable

    to.mkdir()
    try:
        with ZipFile(wheel) as archive:
            for name in archive.namelist():
                _keep(extract, archive, name, to)
    except (BadZipFile, zlib.error, Unreadable) as error:
        message = f"{wheel.name} is damaged: {error}"
        raise WheelkilnError(message, "Check the index's copy of it.", at=at) from None


def _keep(extract: Extract, archive: "ZipFile", name: str, to: Path) -> None:
    from wheelkiln.binary.interface import interface_of

    if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
        (to / "METADATA").write_bytes(archive.read(name))
    elif re.fullmatch(extract.files, name):
        archive.extract(name, to)
    elif re.fullmatch(extract.libraries, name):
        with (library := Path(archive.extract(name, to))).open("rb") as file:
            interface = interface_of(file)
        library.write_bytes(interface)
