"""Keeps the last wheel, so that the next can take unchanged members as they were deflated."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, BinaryIO

import deflate
from zlib_ng import zlib_ng

from wheelkiln import __version__
from wheelkiln.cache import is_settled, load_checked, stamp, store_checked
from wheelkiln.files import copy
from wheelkiln.wheel.deflate import CHUNK
from wheelkiln.wheel.zipwriter import Header, ZipWriter

_WORTH_KEEPING = 16 << 10


class Store:
    """The wheel is a hard link, which others can write to, so each member has a checksum."""

    def __init__(self, directory: Path, level: int) -> None:
        self._wheel, self._index = directory / "members", directory / "index"
        self._method = [__version__, deflate.__version__, zlib_ng.ZLIBNG_VERSION, level]
        method, kept = load_checked(self._index) or (None, {})
        self._kept: dict[str, list[Any]] = kept if method == self._method else {}
        self._stamps: dict[bytes, list[int]] = {}
        self._checksums: dict[bytes, int] = {}

    def add_to(self, archive: ZipWriter, name: str, source: Path) -> tuple[str, int] | None:
        """If the member is here, add it and give its hash and size."""
        seen = stamp(source)
        if not seen or seen[0] < _WORTH_KEEPING or not is_settled(seen):
            return None
        self._stamps[name.encode()] = seen
        if name not in self._kept:
            return None
        earlier, checksum, record_hash, *fields = self._kept[name]
        header = Header(name.encode(), *fields)
        with suppress(FileNotFoundError), self._wheel.open("rb") as packed:
            if earlier == seen and checksum == _crc(packed, header):
                archive.add_packed(header, _blocks(packed, header))
                self._checksums[header.name] = checksum
                return record_hash, header.size
        return None

    def keep(self, wheel: Path, headers: Iterable[Header], hashes: dict[bytes, str]) -> None:
        with wheel.open("rb") as packed:
            kept = {
                header.name.decode(): [
                    self._stamps[header.name],
                    self._checksums.get(header.name) or _crc(packed, header),
                    hashes[header.name],
                    *header[1:],
                ]
                for header in headers
                if header.name in self._stamps
            }
        store_checked(self._index, [self._method, kept])
        self._wheel.unlink(missing_ok=True)
        try:
            os.link(wheel, self._wheel)
        except OSError:  # on another file system, or on one without links
            copy(wheel, self._wheel)


def _blocks(wheel: BinaryIO, header: Header) -> Iterator[bytes]:
    wheel.seek(header.data_offset)
    for start in range(0, header.packed, CHUNK):
        yield wheel.read(min(CHUNK, header.packed - start))


def _crc(wheel: BinaryIO, header: Header) -> int:
    return reduce(lambda crc, block: zlib_ng.crc32(block, crc), _blocks(wheel, header), 0)
