"""Applies an index's rules to wheels and sdists, offline."""

import gzip
import tarfile
import tomllib
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from packaging.requirements import Requirement

from wheelkiln import sizes
from wheelkiln.audit.rules import container, metadata, names, scripts
from wheelkiln.audit.rules.findings import WARNING, Finding
from wheelkiln.files import sha256_of
from wheelkiln.wheel.archive import ESCAPING_PATH, Archive, BadArchive, content_limit, open_archive
from wheelkiln.wheel.names import info_directory, name_and_version

MAX_SDIST_MEMBERS = 200_000
_LARGEST_METADATA = 16 << 20


def file_findings(path: Path, granted: int = sizes.PYPI_DEFAULT_LIMIT) -> Iterator[Finding]:
    """`granted` is the project's own limit. Above PyPI's default, it declares a grant."""
    limit = min(max(granted, sizes.PYPI_DEFAULT_LIMIT), sizes.PYPI_HIGHEST_LIMIT)
    if (size := path.stat().st_size) > limit:
        grant = " If it has granted more, say so with size_limit or --limit."
        message = f"It is {sizes.exact(size)}, and PyPI takes {sizes.exact(limit)}."
        yield Finding("file-size", message + grant * (limit < sizes.PYPI_HIGHEST_LIMIT))
    try:
        if path.name.endswith(".whl"):
            with open_archive(path) as archive:
                yield from _wheel_findings(archive)
        else:
            yield from _sdist_findings(path)
    except BadArchive as error:
        yield Finding("archive", error.fault)


def set_findings(
    paths: Sequence[Path], quota: int = sizes.PYPI_PROJECT_LIMIT
) -> Iterator[tuple[Path, Finding]]:
    """For files that would be uploaded together."""
    taken: dict[object, Path] = {}
    totals: dict[str, int] = {}
    for path in paths:
        release = name_and_version(path.name)
        is_sdist = not path.name.endswith(".whl")
        other = taken.setdefault(release if is_sdist and release else path.name, path)
        if other != path and (other.name != path.name or sha256_of(other) != sha256_of(path)):
            rule = "second-sdist" if is_sdist else "name-taken"
            what = "an sdist of the same release" if is_sdist else "another file of the same name"
            yield path, Finding(rule, f"{other} is {what}. Give each variant a name_suffix.")
        if release and other == path:
            totals[release[0]] = totals.get(release[0], 0) + path.stat().st_size
            if totals[release[0]] > quota:
                message = f"With it, the project is over PyPI's {sizes.exact(quota)}."
                yield path, Finding("project-size", message)


def _wheel_findings(archive: Archive) -> Iterator[Finding]:
    yield from container.zip_findings(archive)
    members = {member.filename: member for member in archive.members}
    info = info_directory(archive.path.name)
    contents: dict[str, bytes] = {}
    for name in ("METADATA", "WHEEL", "RECORD"):
        if member := members.get(f"{info}/{name}"):
            contents[name] = archive.read(member)
        else:
            yield Finding("missing-file", f"{info}/{name} is missing.")
    yield from names.name_findings(archive.path.name, contents.get("METADATA"))
    if "METADATA" in contents:
        yield from metadata.metadata_findings(
            contents["METADATA"], lambda name: f"{info}/licenses/{name}" in members
        )
    if member := members.get(f"{info}/entry_points.txt"):
        yield from scripts.script_findings(archive.read(member))
    yield from container.record_findings(archive, f"{info}/RECORD", contents.get("RECORD"))


def _sdist_findings(path: Path) -> Iterator[Finding]:
    try:
        with gzip.open(path) as stream:
            members, contents = _read_sdist(path, stream)  # type: ignore[arg-type]
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadArchive(path, f"is not a whole .tar.gz file: {error}.") from None
    yield from names.name_findings(path.name, contents.get("PKG-INFO"))
    if "PKG-INFO" in contents:
        yield from metadata.metadata_findings(contents["PKG-INFO"], members.__contains__)
    else:
        yield Finding("missing-file", "PKG-INFO is missing.")
    yield from _build_requirement_findings(contents.get("pyproject.toml", b""))


def _read_sdist(path: Path, stream: IO[bytes]) -> tuple[set[str], dict[str, bytes]]:
    members, contents, limit = set[str](), {}, content_limit(path.stat().st_size)
    with tarfile.open(fileobj=stream, mode="r:", tarinfo=_BoundedHeader) as tar:
        for count, member in enumerate(tar):
            if ESCAPING_PATH.search(member.name):
                raise BadArchive(path, "would unpack outside its directory.", member.name)
            if member.offset_data + member.size > limit or count >= MAX_SDIST_MEMBERS:
                fault = f"is past the limit of {limit:,} bytes or {MAX_SDIST_MEMBERS:,} members."
                raise BadArchive(path, fault, member.name)
            members.add(name := member.name.partition("/")[2])
            is_wanted = name in ("PKG-INFO", "pyproject.toml") and member.isfile()
            if is_wanted and (file := tar.extractfile(member)):
                contents[name] = file.read(_LARGEST_METADATA)
    # gzip checks its CRC at the end of the stream.
    while stream.read(1 << 20):
        if stream.tell() > limit:
            raise BadArchive(path, f"is past the limit of {limit:,} bytes.")
    return members, contents


class _BoundedHeader(tarfile.TarInfo):
    """tarfile reads an extended header into memory, however large it says it is."""

    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isreg() and self.size > _LARGEST_METADATA:
            raise tarfile.ReadError("a header is too large")
        return super()._proc_member(tar)  # type: ignore[misc, no-any-return]


def _build_requirement_findings(pyproject: bytes) -> Iterator[Finding]:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        table = tomllib.loads(pyproject.decode())["build-system"]
        requirements = [Requirement(text) for text in table["requires"]]
        faults = [
            f"{r.name} comes from a path or a private address"
            for r in requirements
            if r.url and not r.url.removeprefix("git+").startswith(("https:", "http:"))
        ]
        own = [r for r in requirements if r.name.lower() == "wheelkiln"]
        if table["build-backend"] == "wheelkiln.backend" and not any(r.url for r in own):
            faults.append("wheelkiln, which is not on PyPI, is not named by a URL")
        for fault in faults:
            message = f"Others cannot build this sdist: in build-system.requires, {fault}."
            way_out = "Write NAME @ git+https://..., with a public repository."
            yield Finding("build-requirements", f"{message} {way_out}", WARNING)
