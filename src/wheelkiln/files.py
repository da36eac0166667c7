"""Files: read within a limit, and written so that half of one never looks complete."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from wheelkiln import console
from wheelkiln.errors import ConfigError, Location

MAX_INPUT_BYTES = 4 << 20
OWNER_MARKER, LOCK = ".wheelkiln", ".lock"
LFS_ADVICE = "Fetch it, in the repository that holds it: git lfs install && git lfs pull"
_LFS_HEAD = b"version https://git-lfs.github.com/spec/v1\n"
_LFS_SIZES = range(120, 1024)  # Its specification allows no larger pointer.
_OPEN_FILES_STAY = os.name == "nt"  # Windows neither renames nor removes an open file.
_SECONDS_TO_RENAME = 60


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A hidden file that takes the name `path` once the block has ended without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with partial.open("x+b") as stream:
            _lock(stream, blocking=True)
            yield stream
            stream.flush()
            if _OPEN_FILES_STAY:
                stream.close()
            partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def remove_abandoned(directory: Path) -> None:
    """What `replacing` left when it was killed. A writer locks its file before the first byte."""
    for partial in directory.glob(f".{'[0-9a-f]' * 12}.partial"):
        with suppress(OSError):
            _remove_unless_written(partial)


def _remove_unless_written(partial: Path) -> None:
    if _OPEN_FILES_STAY:  # Its writer may be between closing and renaming it.
        if time.time() - partial.stat().st_mtime > _SECONDS_TO_RENAME:
            partial.unlink()
        return
    with partial.open("rb") as stream:
        if stream.read(1) and _lock(stream, blocking=False):
            partial.unlink()


def read_input(path: Path, shown_as: str) -> bytes:
    """A file that people write."""
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_INPUT_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}.", at=Location(shown_as)) from None
    if len(content) > MAX_INPUT_BYTES:
        raise ConfigError(f"is over the limit of {MAX_INPUT_BYTES:,} bytes.", at=Location(shown_as))
    return content


def write_if_changed(path: Path, text: str) -> None:
    """An unchanged file keeps its timestamp, so nothing that depends on it is redone."""
    content = text.encode(errors="surrogateescape")
    with suppress(FileNotFoundError):
        if path.read_bytes() == content:
            return
    with replacing(path) as stream:
        stream.write(content)


def copy(source: Path, target: Path) -> None:
    with source.open("rb") as original, replacing(target) as duplicate:
        while block := original.read(1 << 20):
            duplicate.write(block)


def is_lfs_pointer(path: str | Path) -> bool:
    if os.path.getsize(path) not in _LFS_SIZES:
        return False
    with open(path, "rb", buffering=0) as stream:
        return stream.read(len(_LFS_HEAD)) == _LFS_HEAD


def sha256_of(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Hold `directory` against other processes. The lock always ends with its process."""
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / LOCK).open("ab") as file:
        if not _lock(file, blocking=False):
            console.note(f"Waiting for another wheelkiln that is using {directory}")
            _lock(file, blocking=True)
        yield


@contextmanager
def owned(directory: Path) -> Iterator[None]:
    """Hold a directory of build state. An empty marker allows `clean` to remove all of it.

    A link, or a directory that had files before, is shared: its marker lists what was made there.
    """
    with locked(directory):
        marker, before = directory / OWNER_MARKER, set(os.listdir(directory))
        made = made_in(directory)
        is_shared = made or directory.is_symlink() or not (marker.exists() or before == {LOCK})
        write_if_changed(marker, "\0".join(sorted({*made, LOCK})) if is_shared else "")
        if not (is_shared and ".gitignore" in before):
            write_if_changed(directory / ".gitignore", "*\n")
        try:
            yield
        finally:
            if is_shared:
                made = made_in(directory) | set(os.listdir(directory)) - before
                write_if_changed(marker, "\0".join(sorted(made)))


def made_in(directory: Path) -> set[str]:
    """The names that the marker of a shared directory lists."""
    with suppress(FileNotFoundError):
        return set(os.fsdecode((directory / OWNER_MARKER).read_bytes()).split("\0")) - {""}
    return set()


def _lock(file: BinaryIO, *, blocking: bool) -> bool:
    from filelock import lock_descriptor

    return lock_descriptor(file.fileno(), blocking=blocking)
