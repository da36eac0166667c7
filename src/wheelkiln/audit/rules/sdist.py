"""Reads an sdist within stated limits, and checks it as an index would."""

import gzip
import tarfile
import tomllib
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from wheelkiln.audit.rules import metadata, names
from wheelkiln.audit.rules.findings import MISSING_FILE, WARNING, Finding, Rule
from wheelkiln.wheel.archive import ESCAPING_PATH, BadArchive, content_limit

BUILD_REQUIREMENTS = Rule("build-requirements")

_MOST_MEMBERS = 200_000
_LARGEST_METADATA = 16 << 20
_CHUNK_BYTES = 1 << 20
_FILES_TO_READ = ("PKG-INFO", "pyproject.toml")


class _Sdist(NamedTuple):
    """What the rules need of an sdist. Paths start below its top directory."""

    members: set[str]
    contents: dict[str, bytes]  # of PKG-INFO and pyproject.toml, if it has them


def check_sdist(path: Path) -> Iterator[Finding]:
    """Report what is wrong with an sdist's name, metadata and build requirements.

    Raise BadArchive if the file is damaged, or too large to read.
    """
    try:
        with gzip.open(path) as stream:
            sdist = _read_sdist(path, stream)
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadArchive(path, f"is not a whole .tar.gz file: {error}.") from None

    pkg_info = sdist.contents.get("PKG-INFO")
    yield from names.check_file_name(path.name, pkg_info)
    if pkg_info is None:
        yield Finding(MISSING_FILE, "PKG-INFO is missing.")
    else:
        yield from metadata.check_metadata(pkg_info, sdist.members)
    yield from _check_build_requirements(sdist.contents.get("pyproject.toml", b""))


def _read_sdist(path: Path, stream: gzip.GzipFile) -> _Sdist:
    """Read the tar file in `stream` to its end. Raise BadArchive if it is unsafe to unpack."""
    sdist = _Sdist(members=set(), contents={})
    limit = content_limit(path.stat().st_size)
    with tarfile.open(fileobj=stream, mode="r:", tarinfo=_BoundedHeader) as tar:
        for count, member in enumerate(tar):
            if ESCAPING_PATH.search(member.name):
                raise BadArchive(path, "would unpack outside its directory.", member.name)
            if member.offset_data + member.size > limit or count >= _MOST_MEMBERS:
                fault = f"is past the limit of {limit:,} bytes or {_MOST_MEMBERS:,} members."
                raise BadArchive(path, fault, member.name)

            _top_directory, _, name = member.name.partition("/")
            sdist.members.add(name)
            if name in _FILES_TO_READ and member.isfile():
                file = tar.extractfile(member)
                if file:
                    sdist.contents[name] = file.read(_LARGEST_METADATA)

    # gzip checks its CRC at the end of the stream.
    while stream.read(_CHUNK_BYTES):
        if stream.tell() > limit:
            raise BadArchive(path, f"is past the limit of {limit:,} bytes.")
    return sdist


class _BoundedHeader(tarfile.TarInfo):
    """A tar header that refuses to be huge.

    tarfile reads an extended header into memory, however large that says it is.
    """

    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isreg() and self.size > _LARGEST_METADATA:
            raise tarfile.ReadError("a header is too large")
        return super()._proc_member(tar)  # type: ignore[misc, no-any-return]


def _check_build_requirements(pyproject: bytes) -> Iterator[Finding]:
    """Warn of entries in build-system.requires that other people cannot install.

    Nothing is reported for a pyproject.toml that is malformed, or names no backend.
    """
    try:
        build_system = tomllib.loads(pyproject.decode())["build-system"]
        requirements = [Requirement(text) for text in build_system["requires"]]
        backend = build_system["build-backend"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return

    faults = []
    has_url_for_wheelkiln = False
    for requirement in requirements:
        if not requirement.url:
            continue
        if requirement.name.lower() == "wheelkiln":
            has_url_for_wheelkiln = True
        if not requirement.url.removeprefix("git+").startswith(("https:", "http:")):
            faults.append(f"{requirement.name} comes from a path or a private address")
    if backend == "wheelkiln.backend" and not has_url_for_wheelkiln:
        faults.append("wheelkiln, which is not on PyPI, is not named by a URL")

    for fault in faults:
        message = f"Others cannot build this sdist: in build-system.requires, {fault}."
        hint = "Write NAME @ git+https://..., with a public repository."
        yield Finding(BUILD_REQUIREMENTS, f"{message} {hint}", WARNING)
