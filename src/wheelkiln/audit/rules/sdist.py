"""Reads an sdist within stated limits, and checks it as an index would."""

import gzip
import tarfile
import tomllib
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from packaging.requirements import Requirement

from wheelkiln.audit.rules import metadata, names, secrets, unclaimed
from wheelkiln.audit.rules.findings import MISSING_FILE, WARNING, Finding, Rule
from wheelkiln.audit.secretsearch import find_secret
from wheelkiln.wheel.archive import ESCAPING_PATH, BadArchive, content_limit

BUILD_REQUIREMENTS = Rule("build-requirements")

_MOST_MEMBERS = 200_000
_LARGEST_METADATA = 16 << 20
_CHUNK_BYTES = 1 << 20
_FILES_TO_KEEP = ("PKG-INFO", "pyproject.toml")


class SdistFile(NamedTuple):
    """A member of an sdist that is no directory."""

    name: str
    size: int
    secret: str | None  # the kind that it holds, such as "a private key"


class Sdist(NamedTuple):
    """What the rules need of an sdist. Paths start below its top directory."""

    files: list[SdistFile]
    contents: dict[str, bytes]  # of PKG-INFO and pyproject.toml, if it has them
    passwords: list[Finding]  # in the URLs of its packaging files


def check_sdist(path: Path, sdist: Sdist, *, for_pypi: bool) -> Iterator[Finding]:
    """Report an sdist's secrets, and what is wrong with its name, metadata and requirements."""
    pkg_info = sdist.contents.get("PKG-INFO")
    yield from names.check_file_name(path.name, pkg_info)
    if pkg_info is None:
        yield Finding(MISSING_FILE, "PKG-INFO is missing.")
    else:
        yield from metadata.check_metadata(pkg_info, {file.name for file in sdist.files})
    yield from _check_build_requirements(sdist.contents.get("pyproject.toml", b""), for_pypi)

    for file in sdist.files:
        yield from secrets.check_member(file.name, file.size, file.secret)
    yield from sdist.passwords


def read_sdist(path: Path) -> Sdist:
    """Read an sdist once. Raise BadArchive if it is damaged, malformed, too large or unsafe."""
    try:
        with gzip.open(path) as stream:
            return _read_tar(path, stream)
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadArchive(path, f"is not a whole .tar.gz file: {error}.") from None


def _read_tar(path: Path, stream: gzip.GzipFile) -> Sdist:
    """Read the tar file in `stream` to its end. `path` names it in errors."""
    sdist = Sdist(files=[], contents={}, passwords=[])
    limit = content_limit(path.stat().st_size)
    top_directory = None
    with tarfile.open(fileobj=stream, mode="r:", tarinfo=_BoundedHeader) as tar:
        for count, member in enumerate(tar):
            if ESCAPING_PATH.search(member.name):
                raise BadArchive(path, "would unpack outside its directory.", member.name)
            if member.issparse():
                fault = "is a sparse file, which an sdist may not have. Pack it without --sparse."
                raise BadArchive(path, fault, member.name)
            top_directory = top_directory or _top_directory_of(member)
            _require_inside(top_directory, member, path)
            if member.offset_data + member.size > limit or count >= _MOST_MEMBERS:
                fault = f"is past the limit of {limit:,} bytes or {_MOST_MEMBERS:,} members."
                raise BadArchive(path, fault, member.name)
            if not member.isdir():
                _add_file(sdist, tar, member)

    # gzip checks its CRC at the end of the stream.
    while stream.read(_CHUNK_BYTES):
        if stream.tell() > limit:
            raise BadArchive(path, f"is past the limit of {limit:,} bytes.")
    return sdist


def _top_directory_of(member: tarfile.TarInfo) -> str | None:
    """Return the directory at the top of the archive that a member is, or lies in, if any."""
    parts = PurePosixPath(member.name).parts
    if len(parts) > 1 or (parts and member.isdir()):
        return parts[0]
    return None


def _require_inside(top_directory: str | None, member: tarfile.TarInfo, path: Path) -> None:
    """Raise BadArchive unless the member belongs to the sdist's one top directory."""
    if top_directory and _top_directory_of(member) == top_directory:
        return
    place = f"outside {top_directory}/" if top_directory else "in no directory"
    fault = f"lies {place}, but an sdist must hold one directory, NAME-VERSION, and nothing else."
    raise BadArchive(path, fault, member.name)


def _add_file(sdist: Sdist, tar: tarfile.TarFile, member: tarfile.TarInfo) -> None:
    """Search one member for secrets, and add it to `sdist`, with its content if that is needed."""
    _top_directory, _, name = member.name.partition("/")
    file = tar.extractfile(member) if member.isfile() else None  # A link has no content.
    start = b""
    if file and secrets.is_packaging_file(name):
        start = file.read(_LARGEST_METADATA)
        sdist.passwords.extend(secrets.check_urls(name, start))
        if name in _FILES_TO_KEEP:
            sdist.contents[name] = start
    secret = find_secret(name, file, start) if file else None
    sdist.files.append(SdistFile(name, member.size, secret))


class _BoundedHeader(tarfile.TarInfo):
    """A tar header that refuses to be huge.

    tarfile reads an extended header into memory, however large that says it is.
    """

    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isreg() and self.size > _LARGEST_METADATA:
            raise tarfile.ReadError("a header is too large")
        return super()._proc_member(tar)  # type: ignore[misc, no-any-return]


def _check_build_requirements(pyproject: bytes, for_pypi: bool) -> Iterator[Finding]:
    """Report entries in build-system.requires that other people cannot safely install.

    Nothing is reported for a pyproject.toml that is malformed.
    """
    try:
        build_system = tomllib.loads(pyproject.decode())["build-system"]
        requirements = [Requirement(text) for text in build_system["requires"]]
        backend = build_system.get("build-backend")
    except (ValueError, KeyError, TypeError, RecursionError):
        return

    yield from unclaimed.check_requirements(
        requirements, "build-system.requires", for_pypi=for_pypi
    )
    # The users of another index than PyPI may have a key to the address, or wheelkiln installed.
    for requirement in requirements:
        address = (requirement.url or "").removeprefix("git+")
        if not address or address.startswith(("https:", "http:")):
            continue
        if address.startswith(("file:", "/", ".")):
            fault = f"{requirement.name} comes from a path on this machine"
            yield _report_unbuildable(fault, stops_publishing=True)
        else:
            fault = f"{requirement.name} comes from a private address"
            yield _report_unbuildable(fault, stops_publishing=for_pypi)
    has_wheelkiln = any(requirement.name.lower() == "wheelkiln" for requirement in requirements)
    if backend == "wheelkiln.backend" and not has_wheelkiln:
        yield _report_unbuildable("wheelkiln is missing", stops_publishing=for_pypi)


def _report_unbuildable(fault: str, *, stops_publishing: bool) -> Finding:
    """Return the finding for one fault in build-system.requires."""
    message = (
        f"Others cannot build this sdist: in build-system.requires, {fault}."
        " Write NAME @ git+https://..., with a public repository."
    )
    return Finding(BUILD_REQUIREMENTS, message, WARNING, stops_publishing=stops_publishing)
