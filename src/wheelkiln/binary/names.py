"""Reads the names in a binary's tables, within limits that a damaged file cannot lift."""

import mmap

from wheelkiln.binary.sections import Unreadable, decode_name

# Many entries can point into one long name, so a file's size does not bound what its names take.
_MOST_NAMES = 2_000_000
_MOST_NAME_BYTES = 256 << 20


class NameBudget:
    """Counts the names that are read from one binary, and raises Unreadable past the limits."""

    def __init__(self) -> None:
        self._names = 0
        self._bytes = 0

    def spend(self, size: int) -> None:
        """Count one name of `size` bytes."""
        self._names += 1
        self._bytes += size
        if self._names > _MOST_NAMES or self._bytes > _MOST_NAME_BYTES:
            limits = f"{_MOST_NAMES:,} names or {_MOST_NAME_BYTES:,} bytes"
            raise Unreadable(f"has tables of symbols over the limit of {limits}")

    def read(self, content: bytes | mmap.mmap, start: int, limit: int) -> str:
        """Return the name at `start`. Raise ValueError unless a NUL ends it before `limit`."""
        end = content.find(b"\0", start, limit) if 0 <= start < limit else -1
        if end < 0:
            raise ValueError("a name lies outside its table")
        self.spend(end - start)
        return decode_name(content[start:end])
