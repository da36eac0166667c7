"""Searches a file that is neither a wheel nor an sdist for secrets, such as data for Zenodo."""

import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from wheelkiln.audit.rules import secrets
from wheelkiln.audit.rules.findings import UNREADABLE, Finding
from wheelkiln.audit.secretsearch import find_secret

# zipfile raises RuntimeError for an encrypted member, and for a method that it lacks.
_ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError)


def check_for_secrets(path: Path) -> Iterator[Finding]:
    """Report a file that is a secret, or each secret among its members if it is a ZIP or tar."""
    try:
        if zipfile.is_zipfile(path):
            yield from _check_zip(path)
        elif tarfile.is_tarfile(path):
            yield from _check_tar(path)
    except _ARCHIVE_ERRORS as error:
        yield Finding(UNREADABLE, f"It cannot be searched for secrets: {error}.")
    with path.open("rb") as file:
        yield from _check_stream(path.name, path.stat().st_size, file)


def _check_zip(path: Path) -> Iterator[Finding]:
    """Report the secrets among the members of a ZIP file."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                yield from _check_stream(member.filename, member.file_size, file)


def _check_tar(path: Path) -> Iterator[Finding]:
    """Report the secrets among the members of a tar file, which may be compressed."""
    with tarfile.open(path) as archive:
        for member in archive:
            file = archive.extractfile(member) if member.isfile() else None
            if file:
                yield from _check_stream(member.name, member.size, file)


def _check_stream(name: str, size: int, file: IO[bytes]) -> Iterator[Finding]:
    """Report one file if its name or its content shows it to be a secret."""
    return secrets.check_member(name, size, find_secret(name, file))
