"""The user's cache directory, and results that stay valid until a file changes."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from wheelkiln import __version__
from wheelkiln.files import replacing

Files = Iterable[str | Path]

_CTIME_INDEX = 2  # in a stamp, which is a list so that it equals its copy from JSON
_SECOND_NS = 10**9
# One tick of a file system's clock is at most this long.
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2 * _SECOND_NS  # where it keeps only whole seconds


def cache_directory() -> Path:
    """Return $WHEELKILN_CACHE_DIR, or else wheelkiln's directory in the user's cache."""
    chosen = os.environ.get("WHEELKILN_CACHE_DIR")
    if chosen:
        return Path(chosen).absolute()
    from platformdirs import user_cache_path

    return user_cache_path("wheelkiln")


def stamp(path: str | Path) -> list[int]:
    """Return a file's size, mtime, ctime and inode, or an empty list if it cannot be reached.

    The stamp differs after any write or replacement: unlike mtime, ctime cannot be set back.
    """
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def is_settled(file_stamp: list[int]) -> bool:
    """Return whether a file changed long enough ago for its next change to alter its stamp.

    A second write within one tick of the file system's clock would not show. The empty stamp of a
    missing file is always settled.
    """
    if not file_stamp:
        return True
    changed_at = file_stamp[_CTIME_INDEX]
    is_whole_second = changed_at % _SECOND_NS == 0
    tick = _COARSE_TICK_NS if is_whole_second else _TICK_NS
    return time.time_ns() - changed_at > tick


def digest(value: object) -> str:
    """Return a hash of `repr(value)` as 32 hex digits, for use as a key or a file name."""
    encoded = repr(value).encode(errors="surrogateescape")
    return hashlib.sha256(encoded).hexdigest()[:32]


def store_checked(path: Path, value: object) -> None:
    """Write a value as JSON, below a line with the checksum that `load_checked` verifies."""
    body = json.dumps(value).encode()
    with replacing(path) as stream:
        stream.writelines((_checksum(body), b"\n", body))


def load_checked(path: Path) -> Any:
    """Return the value that `store_checked` wrote, or None if the file is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, _, body = content.partition(b"\n")
    if checksum != _checksum(body):
        return None
    return json.loads(body)


def _checksum(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def cached(key: object, compute: Callable[[], tuple[Any, Files | None]]) -> Any:
    """Return the value stored on disk for `key`, or compute and store it if it is out of date.

    `compute` returns a JSON value and the files that it depends on. The value is reused until one
    of those files changes. If it returns None for the files, the value is not stored.
    """
    path = cache_directory() / "answers" / digest((__version__, key))
    stored = load_checked(path)
    if stored:
        value, stamps = stored
        if all(stamp(file) == stored_stamp for file, stored_stamp in stamps.items()):
            return value

    value, files = compute()
    if files is None:
        return value
    with suppress(OSError):  # A read-only home directory costs time, and nothing else.
        stamps = {str(file): stamp(file) for file in files}
        store_checked(path, [value, stamps])
    # The first caller gets what later ones will read back, such as lists in place of tuples.
    return json.loads(json.dumps(value))
