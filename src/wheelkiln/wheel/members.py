"""What wheels and sdists share: the names, modes and bytes of the members to be written."""

import io
import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple
from zipfile import ZipInfo

from wheelkiln.errors import ConfigError, Location, Problems, WheelkilnError
from wheelkiln.wheel.archive import Archive

# A control character, a backslash, or a surrogate, which stands for a byte that is not UTF-8.
_UNSAFE_CHARACTER = "[\x00-\x1f\x7f\\\\\ud800-\udfff]"
# A part of a path that is empty, "." or "..".
_UNSAFE_PART = r"(^|/)\.{0,2}(/|$)"
_UNSAFE_NAME = re.compile(f"{_UNSAFE_CHARACTER}|{_UNSAFE_PART}")

_PLAIN_MODE = 0o644
_EXECUTABLE_MODE = 0o755


class Packed(NamedTuple):
    """A member that lies in another wheel, which must stay open until the member is written."""

    archive: Archive
    entry: ZipInfo
    sha256: bytes | None = None  # If it is known, the member is copied without being inflated.

    @property
    def mode(self) -> int:
        """The member's permissions: 755 if it is executable in its wheel, and else 644."""
        unix_mode = self.entry.external_attr >> 16
        return _normalize_mode(unix_mode)


class Marked(NamedTuple):
    """A file whose mode is known apart from it, since Windows keeps no executable bit."""

    path: Path
    mode: int


# Where a member's bytes come from.
Source = Path | bytes | Packed | Marked
# The members of an archive, by their names in it.
Members = Mapping[str, Source]


class Content(NamedTuple):
    """A member that is open for reading, with the size and mode that its header will state."""

    stream: IO[bytes]
    size: int
    mode: int


def check_names(members: Members) -> None:
    """Refuse names that would not unpack, or would unpack outside their directory."""
    problems = Problems()
    for name in members:
        if _UNSAFE_NAME.search(name):
            problems.add(f"{name!a} cannot name a file in an archive.", "Rename or exclude it.")
    for name in sorted(_implied_directories(members) & members.keys()):
        problems.add(f"{name} would be both a file and a directory.", "Rename one of them.")
    problems.raise_any()


def _implied_directories(members: Members) -> set[str]:
    """Return every directory that unpacking the members creates, at any depth."""
    # Most members share their parent, and making a path object is slow.
    parents = {name.rpartition("/")[0] for name in members}
    directories = set()
    for parent in map(PurePosixPath, parents):
        directories.add(str(parent))
        directories.update(map(str, parent.parents))
    return directories


def refuse_generated(members: Members, prefix: str) -> None:
    """Raise ConfigError if a member's name starts with `prefix`, which wheelkiln generates."""
    for name in members:
        if name.startswith(prefix):
            raise ConfigError(f"{name} clashes with the generated {prefix}.", "Exclude it.")


@contextmanager
def opened(source: Source) -> Iterator[Content]:
    """Open a member for reading. A file that changes meanwhile is an error, not a torn copy."""
    if isinstance(source, bytes):
        yield Content(io.BytesIO(source), len(source), _PLAIN_MODE)
    elif isinstance(source, Packed):
        with source.archive.zip.open(source.entry) as stream:
            yield Content(stream, source.entry.file_size, source.mode)
    elif isinstance(source, Marked):
        with _open_unchanging_file(source.path) as content:
            yield content._replace(mode=_normalize_mode(source.mode))
    else:
        with _open_unchanging_file(source) as content:
            yield content


def read_content(source: Source) -> bytes:
    """Return all the bytes of a member that is small enough for that."""
    with opened(source) as content:
        return content.stream.read()


@contextmanager
def _open_unchanging_file(path: Path) -> Iterator[Content]:
    """Open a file, and raise afterwards if its size or time changed while it was open."""
    try:
        stream = path.open("rb")
    except OSError as error:
        raise WheelkilnError(f"cannot be read: {error.strerror}.", at=Location(str(path))) from None
    with stream:
        before = os.fstat(stream.fileno())
        yield Content(stream, before.st_size, _normalize_mode(before.st_mode))
        after = os.fstat(stream.fileno())
    if after.st_size != before.st_size or after.st_mtime_ns != before.st_mtime_ns:
        raise WheelkilnError("changed while it was packed.", "Build again.", at=Location(str(path)))


def _normalize_mode(mode: int) -> int:
    """Return 755 if the owner may execute the file and else 644, so that no umask shows."""
    return _EXECUTABLE_MODE if mode & stat.S_IXUSR else _PLAIN_MODE
