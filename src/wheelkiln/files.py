"""Writing files so that a half-written one never looks complete."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from wheelkiln import console


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A hidden file that takes the name `path` once the block has ended without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with partial.open("x+b") as stream:
            yield stream
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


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


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold `folder` against other processes. The lock ends with its process, however that ends."""
    import fcntl

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            console.note(f"Waiting for another wheelkiln that is using {folder}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
