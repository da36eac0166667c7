"""Reads what a static index says about each wheel and sdist."""

import hashlib
from collections.abc import Sequence
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path

from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import Version

from wheelkiln.errors import ConfigError, Location, Problems
from wheelkiln.files import sha256_of
from wheelkiln.index.static.catalog import DIRECTORY_URL, Entry
from wheelkiln.index.static.directory import Candidate
from wheelkiln.release.columns import with_columns
from wheelkiln.wheel.names import name_and_version
from wheelkiln.wheel.pkginfo import read_pkg_info
from wheelkiln.wheel.whole import open_whole


def read_candidates(
    paths: Sequence[Path], base_url: str, *, with_metadata: bool
) -> list[Candidate]:
    """Return each wheel and sdist with its entry for a static index's catalog.

    `base_url` is where the files are served, if the index's directory is not to hold them.
    `with_metadata` says that each wheel's .metadata file is served there too.
    """
    serves_metadata = with_metadata or not base_url
    problems = Problems()
    candidates = []
    for path in paths:
        with problems.gathering():
            if path.suffix == ".whl":
                candidates.append(_read_wheel(path, base_url, serves_metadata=serves_metadata))
            else:
                candidates.append(_read_sdist(path, base_url))
    problems.raise_any()
    return candidates


def directory_url(text: str, location: Location | None = None) -> str:
    """Return the URL of a directory with one final slash, or an empty string for no URL.

    The error for an unusable URL does not repeat it, since it may hold a password.
    """
    if not text:
        return ""
    if not DIRECTORY_URL.fullmatch(text):
        message = "a URL for the static index must be that of a directory, and start with https://."
        hint = "Its pages are public, so leave out any password, query or fragment."
        raise ConfigError(message, hint, "It takes no backslash and no braces.", at=location)
    return f"{text.rstrip('/')}/"


def _read_wheel(path: Path, base_url: str, *, serves_metadata: bool) -> Candidate:
    """Return a wheel with its entry for the catalog, and with the content of its METADATA."""
    project, version = _parse_file_name(path)
    with open_whole(path) as wheel:
        metadata = wheel.metadata_bytes
        entry = with_columns(_make_entry(path, project, version, metadata, base_url), wheel)
    if serves_metadata:
        entry = entry._replace(metadata_sha256=hashlib.sha256(metadata).hexdigest())
    return Candidate(path, entry, metadata)


def _read_sdist(path: Path, base_url: str) -> Candidate:
    """Return an sdist with its entry for the catalog, and with the content of its PKG-INFO."""
    project, version = _parse_file_name(path)
    metadata = read_pkg_info(path)
    entry = _make_entry(path, project, version, metadata, base_url)
    entry = entry._replace(python=entry.requires_python, platform="source")
    return Candidate(path, entry, metadata)


def _parse_file_name(path: Path) -> tuple[str, Version]:
    """Return the project and the version in a file's name. Raise ConfigError if it has none."""
    parsed = name_and_version(path.name)
    if not parsed:
        message = "this is not the name of a wheel or an sdist."
        raise ConfigError(message, "Give the file its name back.", at=Location(str(path)))
    return parsed


def _make_entry(
    path: Path, project: str, version: Version, metadata: bytes, base_url: str
) -> Entry:
    """Return what installers need to know of a file, as an entry for the catalog."""
    headers = HeaderParser().parsestr(metadata.decode(errors="replace"))
    _require_matching_metadata(path, project, version, headers)
    return Entry(
        file=path.name,
        project=project,
        version=str(version),
        sha256=sha256_of(path),
        size=path.stat().st_size,
        requires_python=" ".join(headers.get("Requires-Python", "").split()),
        base_url=base_url,
    )


def _require_matching_metadata(
    path: Path, project: str, version: Version, headers: Message
) -> None:
    """Raise ConfigError unless the metadata state the project and version of the file's name."""
    stated_name = headers.get("Name", "").strip()
    stated_version = headers.get("Version", "").strip()
    has_same_name = canonicalize_name(stated_name) == project
    has_same_version = canonicalize_version(stated_version) == canonicalize_version(version)
    if has_same_name and has_same_version:
        return
    if stated_name:
        fault = f"its metadata says {stated_name} {stated_version}"
    else:
        fault = "it has no metadata"
    hint = "For a label such as +cu130, build with local_version; renaming is not enough."
    raise ConfigError(f"{fault}, so installers would refuse it.", hint, at=Location(str(path)))
