"""The SDK cache: the headers of released wheels, and their libraries cut down to the symbols.

That is all that a build needs of a framework, and a small part of its wheel. Only another
backend, whose scripts import the framework, gets a whole installation of it.
"""

import filecmp
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wheelkiln import console
from wheelkiln.cache import cache_directory, digest
from wheelkiln.errors import ConfigError, Location, WheelkilnError
from wheelkiln.files import files_below, locked, writing_to
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.install.pip import Index

if TYPE_CHECKING:
    from zipfile import ZipFile

    from packaging.specifiers import SpecifierSet


class SdkFiles(NamedTuple):
    """The part of a distribution that is kept, as regular expressions for its wheel's members."""

    distribution: str
    files: str  # These are kept whole.
    libraries: str = ""  # These are kept without their code.


class Importer(NamedTuple):
    """The Python that is to import a release."""

    abi: str  # such as cp313
    executable: str  # It is empty while that Python is not installed.


class Sdk(NamedTuple):
    """A release that a build wants from the cache."""

    contents: SdkFiles
    versions: "SpecifierSet"
    indexes: tuple[Index, ...]  # They are tried in turn.
    platform: Platform
    location: Location | None  # of the setting that asks for it
    importer: Importer | None = None  # With one, the release is installed with its requirements.

    def __str__(self) -> str:
        if self.importer:
            purpose = f"and its requirements for {self.importer.abi}"
        else:
            purpose = f"for {self.platform.cpu}"
        return f"{self._requirement} {purpose}, from {self.indexes[0]}"

    @property
    def can_be_fetched(self) -> bool:
        """Whether `fetch` works now, and need not wait for a Python to be installed."""
        return not self.importer or bool(self.importer.executable)

    def directory(self) -> Path:
        """Return the directory of the newest cached release that fits, or raise NotFetched.

        It is named after the version, and is laid out as site-packages. Unless it is a whole
        installation, it has a METADATA file.
        """
        for index in self.indexes:
            directory = self._find_cached(index)
            if directory:
                return directory
        raise NotFetched(self)

    def fetch(self) -> None:
        """Download the newest release that fits into the cache, from the first index with one."""
        for index in self.indexes[:-1]:
            try:
                self._fetch_from(index)
                return
            except ConfigError:
                continue
        self._fetch_from(self.indexes[-1])

    @property
    def _requirement(self) -> str:
        return f"{self.contents.distribution}{self.versions}"

    def _releases_directory(self, index: Index) -> Path:
        """Return the directory that holds every cached release from one index."""
        if self.importer:
            key = f"{self.importer.abi}-{digest(index.identity)[:12]}"
        else:
            key = digest((tuple(self.contents), index.identity))[:12]
        machine = self.platform.cpu if self.platform.is_linux else self.platform.conda_subdir
        name = f"{self.contents.distribution}-{machine}-{key}"
        return _cache_of_releases() / name

    def _find_cached(self, index: Index) -> Path | None:
        from packaging.version import Version

        releases = self._releases_directory(index)
        cached = [path.name for path in releases.glob("[0-9]*")]
        fitting = list(self.versions.filter(cached, prereleases=True))
        return releases / max(fitting, key=Version) if fitting else None

    def _fetch_from(self, index: Index) -> None:
        """Download and unpack a release. It appears in the cache only when it is complete."""
        releases = self._releases_directory(index)
        with locked(releases):
            if self._find_cached(index):  # The build that held the lock has fetched it.
                return
            work = releases / ".partial"
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir()
            try:
                wheel = self._download_and_unpack(index, work / "unpacked")
                version = wheel.name.split("-")[1].replace("%2B", "+")
                (work / "unpacked").rename(releases / version)
            finally:
                shutil.rmtree(work, ignore_errors=True)

    def _download_and_unpack(self, index: Index, to: Path) -> Path:
        """Fill the new directory `to` with the release, and return its wheel, which lies beside."""
        name, at = self.contents.distribution, self.location
        if self.importer:
            abi, python = self.importer.abi, Path(self.importer.executable)
            console.note(f"Installing {self._requirement} for {abi} from {index}, once.")
            wheel = index.download_for(python, name, self.versions, to.parent, at)
            index.install_into(to, wheel, python, at)
            _share_equal_files(to, others=_whole_installations())
        else:
            console.note(f"Fetching {self._requirement} from {index}, once.")
            wheel = index.download(name, self.versions, self.platform, to.parent, at)
            unpack(self.contents, wheel, to, at)
        return wheel


class NotFetched(Exception):
    """Planning stopped at a release that is not in the cache. The planner downloads nothing."""

    def __init__(self, sdk: Sdk) -> None:
        super().__init__(str(sdk))
        self.sdk = sdk


def _cache_of_releases() -> Path:
    return cache_directory() / "frameworks"


def _whole_installations() -> list[Path]:
    """Return the releases in the cache that other backends import.

    The rest are left out, since a new link to a header would look like an edit to a running build.
    """
    releases = sorted(_cache_of_releases().glob("*/[0-9]*"))
    return [release for release in releases if not (release / "METADATA").exists()]


def _share_equal_files(site: Path, others: Sequence[Path]) -> None:
    """Make each file of a new installation a hard link to an equal one in another, if there is one.

    Most of torch's gigabytes are NVIDIA's libraries, which all Pythons and many releases share.
    """
    link = site.with_name("link")
    for file in files_below(site):
        for other in others:
            twin = other / file.relative_to(site)
            if twin.is_file() and filecmp.cmp(twin, file, shallow=False):
                try:
                    link.hardlink_to(twin)
                except OSError:  # This file system has no hard links.
                    return
                link.replace(file)
                break


def unpack(contents: SdkFiles, wheel: Path, to: Path, at: Location | None) -> None:
    """Write the wanted members of a wheel, and its METADATA, into the new directory `to`."""
    import zlib
    from zipfile import BadZipFile, ZipFile

    from wheelkiln.binary.sections import Unreadable

    to.mkdir()
    try:
        with ZipFile(wheel) as archive, writing_to(to):
            for name in archive.namelist():
                _unpack_member(contents, archive, name, to)
    except (BadZipFile, zlib.error, Unreadable) as error:
        message = f"{wheel.name} is damaged: {error}"
        raise WheelkilnError(message, "Check the index's copy of it.", at=at) from None


def _unpack_member(contents: SdkFiles, archive: "ZipFile", name: str, to: Path) -> None:
    """Write one member below `to` if it is wanted. A library keeps only what a linker reads."""
    from wheelkiln.binary.elf.interface import interface_of

    if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
        (to / "METADATA").write_bytes(archive.read(name))
    elif re.fullmatch(contents.files, name):
        archive.extract(name, to)
    elif re.fullmatch(contents.libraries, name):
        library = Path(archive.extract(name, to))
        with library.open("rb") as file:
            interface = interface_of(file)
        library.write_bytes(interface)
