"""Keeps large members as they were deflated, for the next wheel that has them unchanged."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import BinaryIO

import deflate
from zlib_ng import zlib_ng

from wheelkiln import __version__
from wheelkiln.cache import digest, is_settled, stamp
from wheelkiln.files import replacing
from wheelkiln.wheel.deflate import CHUNK
from wheelkiln.wheel.zipwriter import Header, ZipWriter

_WORTH_KEEPING = 16 << 10


class Store:
    """A member is two files: its deflated bytes, and its facts with a checksum over both."""

    def __init__(self, folder: Path, level: int) -> None:
        self._folder = folder
        self._method = (__version__, deflate.__version__, zlib_ng.ZLIBNG_VERSION, level)
        self._in_use: set[Path] = set()
        self._wanted: dict[bytes, Path] = {}

    def add_to(self, archive: ZipWriter, name: str, source: Path) -> tuple[str, int] | None:
        """If the member is here, add it and give its hash and size."""
        seen = stamp(source)
        if not seen or seen[0] < _WORTH_KEEPING:
            return None
        path = self._folder / digest((self._method, name, seen))
        with (
            suppress(FileNotFoundError, ValueError, TypeError),
            path.with_suffix(".json").open("rb") as file,
        ):
            checksum, facts = json.load(file)
            with path.open("rb") as data:
                if checksum == digest((_crc(data), facts)):
                    data.seek(0)
                    record_hash, *fields = facts
                    archive.add_packed(header := Header(name.encode(), *fields), _blocks(data))
                    self._in_use.add(path)
                    return record_hash, header.size
        if is_settled(seen):
            self._wanted[name.encode()] = path
        return None

    def keep(self, wheel: Path, headers: Iterable[Header], hashes: dict[bytes, str]) -> None:
        """Take the new members from the finished wheel, and drop those that it did not use."""
        for path in self._folder.glob("*"):
            if path.with_suffix("") not in self._in_use:
                path.unlink()
        with wheel.open("rb") as packed:
            for header in (header for header in headers if header.name in self._wanted):
                path, crc = self._wanted[header.name], 0
                packed.seek(header.data_offset)
                with replacing(path) as data:
                    for start in range(0, header.packed, CHUNK):
                        block = packed.read(min(CHUNK, header.packed - start))
                        crc = zlib_ng.crc32(block, crc)
                        data.write(block)
                facts = [hashes[header.name], *header[1:-1]]
                path.with_suffix(".json").write_text(json.dumps([digest((crc, facts)), facts]))


def _blocks(data: BinaryIO) -> Iterable[bytes]:
    return iter(lambda: data.read(CHUNK), b"")


def _crc(data: BinaryIO) -> int:
    return reduce(lambda crc, block: zlib_ng.crc32(block, crc), _blocks(data), 0)
