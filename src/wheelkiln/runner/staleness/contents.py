"""Tells what a path holds, as a digest, and when it last changed."""

import os
import stat
from collections.abc import Sequence
from hashlib import sha256

from wheelkiln.cache import cached, is_settled, stamp
from wheelkiln.files import sha256_of

# The digest of a path that holds no readable file. Build logs store this value.
ABSENT = ""
# What `settled_stamp` returned for each of some paths.
Stamps = dict[str, list[int] | None]

_DIGEST_LENGTH = 32
# A large file outside the project, such as a compiler, serves many builds. So from this size
# on, its digest is kept in the user's cache.
_CACHE_DIGEST_ABOVE_BYTES = 1 << 20
_CTIME_IN_STAMP = 2


def full_path(root: str, path: str) -> str:
    """Return `path` if it is absolute, and otherwise its place below the project's `root`."""
    return path if path.startswith("/") else f"{root}/{path}"


def digest_of_path(root: str, path: str) -> str:
    """Return a digest of a file's bytes, or `ABSENT` if the path holds no file."""
    absolute = full_path(root, path)
    try:
        status = os.stat(absolute)
        if not stat.S_ISREG(status.st_mode):
            return ABSENT
        if path == absolute and status.st_size > _CACHE_DIGEST_ABOVE_BYTES:
            return str(cached(("content", path), lambda: (_digest_of_file(path), [path])))
        return _digest_of_file(absolute)
    except OSError:
        return ABSENT


def digest_of_bytes(content: bytes) -> str:
    """Return the digest that a file with this content has."""
    return sha256(content).hexdigest()[:_DIGEST_LENGTH]


def digest_of_text(text: str) -> str:
    """Return a digest of text, which may hold file names that are not UTF-8."""
    return digest_of_bytes(text.encode(errors="surrogateescape"))


def change_time(stamp: Sequence[int]) -> int | None:
    """Return the ctime, in nanoseconds, from a file's `cache.stamp`. A missing file has none."""
    return stamp[_CTIME_IN_STAMP] if stamp else None


def settled_stamp(path: str) -> list[int] | None:
    """Return a path's `cache.stamp`, or None if it is so fresh that a change might not alter it."""
    current = stamp(path)
    return current if is_settled(current) else None


def are_unchanged(root: str, stamps: Stamps) -> bool:
    """Return whether each of these paths still has its stamp."""
    return all(stamp(full_path(root, path)) == earlier for path, earlier in stamps.items())


def list_directory(path: str) -> list[str]:
    """Return the names in a directory, or none if it is missing or cannot be read."""
    try:
        return os.listdir(path)
    except OSError:
        return []


def _digest_of_file(path: str) -> str:
    return sha256_of(path)[:_DIGEST_LENGTH]
