"""Writes a ZIP file in bounded memory, compressing on several threads.

The bytes depend on the input alone. Headers are patched in place, as PyPI refuses data descriptors.
"""

import os
import stat
import struct
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from zlib_ng.zlib_ng import crc32

from wheelkiln.machine import available_cpus
from wheelkiln.wheel.deflate import CHUNK, Level, deflate
from wheelkiln.wheel.members import Content

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_LOCAL_HEADER_MAGIC = b"PK\3\4"
_CENTRAL_HEADER_MAGIC = b"PK\1\2"
_END_RECORD_MAGIC = b"PK\5\6"
_ZIP64_END_RECORD_MAGIC = b"PK\6\6"
_ZIP64_LOCATOR_MAGIC = b"PK\6\7"

# A field that holds its largest value says that the true one is in a ZIP64 record.
_MAX_16 = 0xFFFF
_MAX_32 = 0xFFFFFFFF
_ZIP64_EXTRA_ID = 1
_ZIP64_END_RECORD_BYTES = 44  # without its magic and this size

# The versions of the format that a reader needs: 2.0 for deflate, and 4.5 for ZIP64.
_VERSION_DEFLATE = 20
_VERSION_ZIP64 = 45
_MADE_BY = (3 << 8) | _VERSION_ZIP64  # 3 is Unix, so that readers heed the members' modes.
_STORED = 0
_DEFLATED = 8
_UTF8_NAME_FLAG = 1 << 11

# DOS dates span 1980 to 2107.
_EARLIEST_EPOCH = 315532800
_LATEST_EPOCH = 4354819198

_MAX_THREADS = 16
_WORTH_A_POOL = 1 << 20  # bytes of all members so far
_WORTH_A_THREAD = 4096  # bytes of one chunk
_MOST_PENDING_CHUNKS = 1000

# Returns a chunk's deflated bytes, after making them or waiting for a thread to.
_GetDeflated = Callable[[], bytes | bytearray]


class Header(NamedTuple):
    """What a ZIP file states of one member, both in front of its data and in the directory."""

    name: bytes
    mode: int
    size: int
    crc: int = 0
    method: int = _DEFLATED
    compressed_size: int = 0
    offset: int = 0  # of the local header

    @property
    def has_zip64_sizes(self) -> bool:
        """Whether the sizes get 64-bit fields.

        That is decided before compressing, so with room for data that deflate makes larger.
        """
        return self.size + self.size // 16 >= _MAX_32

    @property
    def has_zip64_offset(self) -> bool:
        """Whether the member lies so far into the file that its offset needs 64 bits."""
        return self.offset >= _MAX_32

    @property
    def data_offset(self) -> int:
        """The offset in the file at which the member's data starts, after its local header."""
        any_time = bytes(4)
        return self.offset + len(self.pack_local(any_time))

    def pack_local(self, dos_time: bytes) -> bytes:
        """Return the bytes of the header that goes in front of the member's data."""
        extra = _pack_zip64_extra(self._zip64_sizes())
        return _LOCAL_HEADER_MAGIC + self._pack_shared_fields(dos_time, extra) + self.name + extra

    def pack_central(self, dos_time: bytes) -> bytes:
        """Return the bytes of the member's entry in the central directory, at the file's end."""
        zip64_values = self._zip64_sizes()
        if self.has_zip64_offset:
            zip64_values.append(self.offset)
        extra = _pack_zip64_extra(zip64_values)
        # Unix keeps the type and the mode of a file in the upper 16 bits.
        external_attributes = (stat.S_IFREG | self.mode) << 16
        parts = (
            _CENTRAL_HEADER_MAGIC,
            struct.pack("<H", _MADE_BY),
            self._pack_shared_fields(dos_time, extra),
            # The six zero bytes are the comment's length, the disk and the internal attributes.
            struct.pack("<6x2I", external_attributes, min(self.offset, _MAX_32)),
            self.name,
            extra,
        )
        return b"".join(parts)

    def _zip64_sizes(self) -> list[int]:
        """Return the sizes that go into the ZIP64 extra field, which are none for most members."""
        if self.has_zip64_sizes:
            return [self.size, self.compressed_size]
        return []

    def _pack_shared_fields(self, dos_time: bytes, extra: bytes) -> bytes:
        """Return the run of fields that the local header and the directory's entry both have."""
        has_zip64_sizes = self.has_zip64_sizes
        version = _VERSION_ZIP64 if has_zip64_sizes or self.has_zip64_offset else _VERSION_DEFLATE
        flags = 0 if self.name.isascii() else _UTF8_NAME_FLAG
        return struct.pack(
            "<3H4s3I2H",
            version,
            flags,
            self.method,
            dos_time,
            self.crc,
            _MAX_32 if has_zip64_sizes else self.compressed_size,
            _MAX_32 if has_zip64_sizes else self.size,
            len(self.name),
            len(extra),
        )


class _PendingChunk(NamedTuple):
    """A chunk of a member that has been read, and not yet written."""

    header: Header  # Its CRC covers the member up to the end of this chunk.
    content: bytes
    get_deflated: _GetDeflated
    is_first: bool
    is_last: bool


class ZipWriter:
    """A ZIP file that is being written. Make one with `writing_zip`.

    The caller's thread reads chunks and writes them, in order and a few chunks apart. In between,
    other threads deflate them. `headers` describes the members that have been written so far.
    """

    def __init__(self, stream: BinaryIO, epoch: int, level: Level, threads: int) -> None:
        self.headers: list[Header] = []
        self._stream = stream
        self._level = level
        self._threads = threads
        self._dos_time = _pack_dos_time(epoch)
        self._pool: ThreadPoolExecutor | None = None
        self._pending: deque[_PendingChunk] = deque()
        self._bytes_pending = 0
        self._bytes_read = 0
        # These two are about the member of several chunks that is partly written.
        self._member_offset = 0
        self._member_compressed_size = 0

    def add(self, name: str, content: Content, observe: Callable[[bytes], object]) -> None:
        """Read a member, and queue it to be deflated and written.

        `observe` is called with every chunk, so that a caller can hash without a second read.
        """
        header = Header(name.encode(), content.mode, content.size)
        chunk_size = self._level.chunk_size(content.size)
        previous = b""
        # An empty member still gets one chunk.
        for start in range(0, max(content.size, 1), chunk_size):
            chunk = content.stream.read(min(chunk_size, content.size - start))
            observe(chunk)
            header = header._replace(crc=crc32(chunk, header.crc))
            is_first = start == 0
            is_last = start + chunk_size >= content.size
            get_deflated = self._schedule_deflating(chunk, previous, is_last)
            previous = chunk
            self._pending.append(_PendingChunk(header, chunk, get_deflated, is_first, is_last))
            self._bytes_pending += len(chunk)
            while self._is_queue_full():
                self._write_next_chunk()

    def add_compressed(self, header: Header, chunks: Iterable[bytes]) -> None:
        """Write a member that is compressed already, and whose header has its CRC and sizes."""
        self._write_all_pending()
        header = header._replace(offset=self._stream.tell())
        self._stream.write(header.pack_local(self._dos_time))
        self._stream.writelines(chunks)
        self.headers.append(header)

    def finish(self) -> None:
        """Write the chunks that are still queued, and then the directory that ends the file."""
        self._write_all_pending()
        start = self._stream.tell()
        self._stream.writelines(header.pack_central(self._dos_time) for header in self.headers)
        end = self._stream.tell()
        self._stream.write(_pack_end_records(len(self.headers), start, end))

    def stop_threads(self) -> None:
        """End the threads that deflate, and drop the work that they have not started."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def _schedule_deflating(self, chunk: bytes, previous: bytes, is_last: bool) -> _GetDeflated:
        """Return a function that gives the deflated chunk. If it pays, a thread starts on it."""
        self._bytes_read += len(chunk)
        task = partial(deflate, chunk, self._level, previous, is_last)
        if self._threads == 1 or self._bytes_read < _WORTH_A_POOL or len(chunk) < _WORTH_A_THREAD:
            return task
        if not self._pool:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(self._threads)
        return self._pool.submit(task).result

    def _is_queue_full(self) -> bool:
        """Return whether more chunks wait in memory than it takes to keep every thread busy."""
        most_bytes = (self._threads + 1) * CHUNK
        return self._bytes_pending > most_bytes or len(self._pending) > _MOST_PENDING_CHUNKS

    def _write_all_pending(self) -> None:
        """Write every chunk that is queued."""
        while self._pending:
            self._write_next_chunk()

    def _write_next_chunk(self) -> None:
        """Write the chunk that has been queued the longest, once it is deflated."""
        chunk = self._pending.popleft()
        self._bytes_pending -= len(chunk.content)
        if chunk.is_first and chunk.is_last:
            self._write_whole_member(chunk)
        else:
            self._write_part_of_member(chunk)

    def _write_whole_member(self, chunk: _PendingChunk) -> None:
        """Write a member that is one chunk. It is stored as it is if deflating saved nothing."""
        header = chunk.header
        data = chunk.get_deflated()
        if len(data) >= len(chunk.content):
            header = header._replace(method=_STORED)
            data = chunk.content
        header = header._replace(compressed_size=len(data), offset=self._stream.tell())
        self._stream.write(header.pack_local(self._dos_time))
        self._stream.write(data)
        self.headers.append(header)

    def _write_part_of_member(self, chunk: _PendingChunk) -> None:
        """Write one of a member's several chunks.

        The CRC and the compressed size are known only after the last chunk. The header that went
        in front of the first one is then written again.
        """
        if chunk.is_first:
            self._member_offset = self._stream.tell()
            self._member_compressed_size = 0
            self._stream.write(chunk.header.pack_local(self._dos_time))
        self._member_compressed_size += self._stream.write(chunk.get_deflated())
        if chunk.is_last:
            header = chunk.header._replace(
                compressed_size=self._member_compressed_size, offset=self._member_offset
            )
            self._stream.seek(header.offset)
            self._stream.write(header.pack_local(self._dos_time))
            self._stream.seek(0, os.SEEK_END)
            self.headers.append(header)


@contextmanager
def writing_zip(
    stream: BinaryIO, *, epoch: int, level: Level, threads: int | None = None
) -> Iterator[ZipWriter]:
    """Yield a writer of a ZIP file into `stream`, and finish that file if the block succeeds.

    `epoch` is the time that every member gets, in seconds since 1970.
    """
    threads = threads or min(available_cpus(), _MAX_THREADS)
    writer = ZipWriter(stream, epoch, level, threads)
    try:
        yield writer
        writer.finish()
    finally:
        writer.stop_threads()


def _pack_dos_time(epoch: int) -> bytes:
    """Return a time as ZIP's four bytes of DOS time and date, or the nearest that they can hold."""
    moment = time.gmtime(min(max(epoch, _EARLIEST_EPOCH), _LATEST_EPOCH))
    clock = (moment.tm_hour << 11) | (moment.tm_min << 5) | (moment.tm_sec // 2)
    date = ((moment.tm_year - 1980) << 9) | (moment.tm_mon << 5) | moment.tm_mday
    return struct.pack("<2H", clock, date)


def _pack_zip64_extra(values: list[int]) -> bytes:
    """Return a header's extra field with these 64-bit values, or no bytes if there are none."""
    if not values:
        return b""
    return struct.pack(f"<2H{len(values)}Q", _ZIP64_EXTRA_ID, 8 * len(values), *values)


def _pack_end_records(count: int, start: int, end: int) -> bytes:
    """Return the records that end a ZIP file, whose directory of `count` entries lies there.

    `start` and `end` are the directory's offsets. ZIP64's records are added only if needed.
    """
    size = end - start
    # Each count is stated twice: for this disk, and for all disks.
    short_count = min(count, _MAX_16)
    end_record = struct.pack(
        "<4s4x2H2I2x",
        _END_RECORD_MAGIC,
        short_count,
        short_count,
        min(size, _MAX_32),
        min(start, _MAX_32),
    )
    if count < _MAX_16 and end < _MAX_32:
        return end_record
    zip64_end_record = struct.pack(
        "<4sQ2H8x4Q",
        _ZIP64_END_RECORD_MAGIC,
        _ZIP64_END_RECORD_BYTES,
        _MADE_BY,
        _VERSION_ZIP64,
        count,
        count,
        size,
        start,
    )
    disk_count = 1
    locator = struct.pack("<4s4xQI", _ZIP64_LOCATOR_MAGIC, end, disk_count)
    return zip64_end_record + locator + end_record
