"""Keeps the last wheel, so that the next can take unchanged members as they were deflated."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import deflate as libdeflate
from zlib_ng import __version__ as binding_version
from zlib_ng import zlib_ng

from wheelkiln.cache import is_settled, load_checked, stamp, store_checked
from wheelkiln.files import copy, sha256_of
from wheelkiln.wheel import deflate, finalblock, zipwriter
from wheelkiln.wheel.deflate import CHUNK, Level
from wheelkiln.wheel.record import RecordRow
from wheelkiln.wheel.zipwriter import Header, ZipWriter

_SMALLEST_CACHED_MEMBER = 16 << 10


class _Entry(NamedTuple):
    """What the cache knows of one member of the last wheel."""

    source_stamp: list[int]  # the size, times and inode of the file that it was made from
    # The CRC of its deflated bytes. The kept wheel is a hard link, which others can write to.
    checksum: int
    record_hash: str
    header: Header

    @classmethod
    def from_json(cls, name: str, stored: list[Any]) -> Self:
        """Read the entry that `to_json` gave for the member with that name."""
        source_stamp, checksum, record_hash, *header_fields = stored
        return cls(source_stamp, checksum, record_hash, Header(name.encode(), *header_fields))

    def to_json(self) -> list[Any]:
        """Return the entry as a flat list, without the member's name, which is its key."""
        _name, *header_fields = self.header
        return [self.source_stamp, self.checksum, self.record_hash, *header_fields]


class MemberCache:
    """The deflated members of the last wheel that was written, kept in `directory`.

    Call `reuse` for each file of the new wheel, and `save` once that wheel is written.
    """

    def __init__(self, directory: Path, level: Level) -> None:
        self._wheel_path = directory / "members"
        self._index_path = directory / "index"
        self._compressor = _describe_compressor(level)
        compressor, entries = load_checked(self._index_path) or (None, {})
        self._entries: dict[str, list[Any]] = entries if compressor == self._compressor else {}
        # These two are about the members of the new wheel, by their names.
        self._source_stamps: dict[str, list[int]] = {}
        self._known_checksums: dict[str, int] = {}

    def reuse(self, writer: ZipWriter, name: str, source: Path) -> RecordRow | None:
        """Copy a member from the last wheel into `writer`, if its file `source` is unchanged.

        Return its row for RECORD, or None if the caller has to deflate the file.
        """
        source_stamp = stamp(source)
        if not source_stamp:
            return None
        size, *_times_and_inode = source_stamp
        if size < _SMALLEST_CACHED_MEMBER or not is_settled(source_stamp):
            return None
        self._source_stamps[name] = source_stamp
        if name not in self._entries:
            return None
        entry = _Entry.from_json(name, self._entries[name])
        if entry.source_stamp != source_stamp:
            return None
        try:
            last_wheel = self._wheel_path.open("rb")
        except FileNotFoundError:
            return None
        with last_wheel:
            if entry.checksum != _checksum_of_deflated(last_wheel, entry.header):
                return None
            writer.add_compressed(entry.header, _read_deflated(last_wheel, entry.header))
        self._known_checksums[name] = entry.checksum
        return RecordRow(name, entry.record_hash, entry.header.size)

    def save(self, wheel: Path, headers: Iterable[Header], rows: Iterable[RecordRow]) -> None:
        """Keep the wheel that was just written, with its members' headers and rows of RECORD."""
        hashes = {row.name: row.hash for row in rows}
        entries = {}
        with wheel.open("rb") as file:
            for header in headers:
                name = header.name.decode()
                if name not in self._source_stamps:
                    continue
                checksum = self._known_checksums.get(name) or _checksum_of_deflated(file, header)
                entry = _Entry(self._source_stamps[name], checksum, hashes[name], header)
                entries[name] = entry.to_json()
        store_checked(self._index_path, [self._compressor, entries])
        self._wheel_path.unlink(missing_ok=True)
        try:
            os.link(wheel, self._wheel_path)
        except OSError:  # on another file system, or on one without links
            copy(wheel, self._wheel_path)


def _describe_compressor(level: Level) -> list[Any]:
    """Return all that decides a member's deflated bytes besides its content, as JSON.

    wheelkiln's part is known by its code, since two commits can have one version.
    """
    modules = (deflate, finalblock, zipwriter)
    code = [sha256_of(module.__file__ or "") for module in modules]
    libraries = [libdeflate.__version__, binding_version, zlib_ng.ZLIBNG_RUNTIME_VERSION]
    return [*code, *libraries, *level]


def _read_deflated(wheel: BinaryIO, header: Header) -> Iterator[bytes]:
    """Yield a member's bytes as the wheel stores them, in chunks."""
    wheel.seek(header.data_offset)
    for start in range(0, header.compressed_size, CHUNK):
        yield wheel.read(min(CHUNK, header.compressed_size - start))


def _checksum_of_deflated(wheel: BinaryIO, header: Header) -> int:
    """Return the CRC-32 of a member's bytes as the wheel stores them."""
    checksum = 0
    for chunk in _read_deflated(wheel, header):
        checksum = zlib_ng.crc32(chunk, checksum)
    return checksum
