"""What wheels and sdists share: the names, modes and bytes of their members."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, BinaryIO, NamedTuple
from zipfile import ZipInfo

from wheelkiln.errors import ConfigError, Location, Problems, WheelkilnError
from wheelkiln.wheel.archive import Archive

_UNSAFE = re.compile("[\x00-\x1f\x7f\\\\\ud800-\udfff]|(^|/)\\.{0,2}(/|$)")


class Packed(NamedTuple):
    """A member that lies in another wheel."""

    archive: Archive
    entry: ZipInfo
    sha256: bytes = b""  # if it is known, the member is copied without being inflated

    @property
    def mode(self) -> int:
        return _mode(self.entry.external_attr >> 16)


class Marked(NamedTuple):
    """A file whose mode is known apart from it, since Windows keeps no executable bit."""

    path: Path
    mode: int


Source = Path | bytes | Packed | Marked
Members = Mapping[str, Source]


class Content(NamedTuple):
    stream: IO[bytes]
    size: int
    mode: int


def check_names(members: Members) -> None:
    """Refuse names that would not unpack, or would unpack outside their directory."""
    problems = Problems()
    for name in filter(_UNSAFE.search, members):
        problems.add(f"{name!a} cannot name a file in an archive.", "Rename or exclude it.")
    parents = {PurePosixPath(parent) for parent in {name.rpartition("/")[0] for name in members}}
    directories = {str(directory) for parent in parents for directory in (parent, *parent.parents)}
    for name in sorted(directories & members.keys()):
        problems.add(f"{name} would be both a file and a directory.", "Rename one of them.")
    problems.raise_any()


def refuse_generated(members: Members, prefix: str) -> None:
    if clash := next((name for name in members if name.startswith(prefix)), None):
        raise ConfigError(f"{clash} clashes with the generated {prefix}.", "Exclude it.")


@contextmanager
def opened(source: Source) -> Iterator[Content]:
    """A member's bytes. A file that changes meanwhile is an error, not a torn copy."""
    if isinstance(source, bytes):
        yield Content(io.BytesIO(source), len(source), 0o644)
        return
    if isinstance(source, Packed):
        with source.archive.zip.open(source.entry) as stream:
            yield Content(stream, source.entry.file_size, source.mode)
        return
    if isinstance(source, Marked):
        with opened(source.path) as content:
            yield content._replace(mode=_mode(source.mode))
        return
    with _open(source) as stream:
        before = os.fstat(stream.fileno())
        yield Content(stream, before.st_size, _mode(before.st_mode))
        after = os.fstat(stream.fileno())
    if (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
        message = "changed while it was packed."
        raise WheelkilnError(message, "Build again.", at=Location(str(source)))


def _open(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise WheelkilnError(f"cannot be read: {error.strerror}.", at=Location(str(path))) from None


def _mode(found: int) -> int:
    return 0o755 if found & 0o100 else 0o644
