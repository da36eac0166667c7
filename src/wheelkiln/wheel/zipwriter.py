"""Writes a ZIP file in bounded memory, compressing on several threads.

The bytes depend on the input alone. Headers are patched in place, as PyPI refuses data descriptors.
"""

import os
import struct
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from zlib_ng.zlib_ng import crc32

from wheelkiln.machine import available_cpus
from wheelkiln.wheel.deflate import CHUNK, deflate
from wheelkiln.wheel.members import Content

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_MAX_16, _MAX_32 = 0xFFFF, 0xFFFFFFFF
_STORED, _DEFLATED = 0, 8
_VERSION, _VERSION_ZIP64, _UNIX = 20, 45, 3 << 8
_UTF8_NAME, _REGULAR_FILE = 1 << 11, 0o100000
_EARLIEST, _LATEST = 315532800, 4354819198  # DOS dates span 1980 to 2107
_MAX_THREADS = 16
_WORTH_A_POOL, _WORTH_A_THREAD = 1 << 20, 4096
_MOST_PENDING = 1000

_Task = Callable[[], bytes | bytearray]


class Header(NamedTuple):
    name: bytes
    mode: int
    size: int
    crc: int = 0
    method: int = _DEFLATED
    packed: int = 0
    offset: int = 0

    @property
    def wide_sizes(self) -> tuple[int, ...]:
        """Decided before compressing, so with room for data that deflate makes larger."""
        return (self.size, self.packed) if self.size + self.size // 16 >= _MAX_32 else ()

    @property
    def data_offset(self) -> int:
        return self.offset + len(self.local(bytes(4)))

    def local(self, stamp: bytes) -> bytes:
        extra = _zip64_extra(self.wide_sizes)
        return b"PK\3\4" + self._shared_fields(stamp, extra) + self.name + extra

    def central(self, stamp: bytes) -> bytes:
        extra = _zip64_extra(self.wide_sizes + (self.offset,) * (self.offset >= _MAX_32))
        made_by = struct.pack("<H", _UNIX | _VERSION_ZIP64)
        position = struct.pack(
            "<6x2I", (_REGULAR_FILE | self.mode) << 16, min(self.offset, _MAX_32)
        )
        return (
            b"PK\1\2" + made_by + self._shared_fields(stamp, extra) + position + self.name + extra
        )

    def _shared_fields(self, stamp: bytes, extra: bytes) -> bytes:
        version = _VERSION_ZIP64 if self.wide_sizes or self.offset >= _MAX_32 else _VERSION
        flags = 0 if self.name.isascii() else _UTF8_NAME
        sizes = (_MAX_32, _MAX_32) if self.wide_sizes else (self.packed, self.size)
        lengths = (len(self.name), len(extra))
        fields = (version, flags, self.method, stamp, self.crc, *sizes, *lengths)
        return struct.pack("<3H4s3I2H", *fields)


class _Piece(NamedTuple):
    header: Header  # its CRC covers the member up to the end of this chunk
    chunk: bytes
    deflated: _Task
    first: bool
    last: bool


class ZipWriter:
    """Reads and writes in order on the caller's thread, a few chunks apart. See `writing_zip`."""

    def __init__(self, stream: BinaryIO, epoch: int, level: int, threads: int) -> None:
        self._stream, self._level, self._threads = stream, level, threads
        self._stamp = _dos_stamp(epoch)
        self._pool: ThreadPoolExecutor | None = None
        self._pending: deque[_Piece] = deque()
        self.headers: list[Header] = []
        self._bytes_read = self._bytes_pending = self._offset = self._packed = 0

    def add(self, name: str, content: Content, observe: Callable[[bytes], object]) -> None:
        """`observe` sees every chunk, so that a caller can hash without a second read."""
        header = Header(name.encode(), content.mode, content.size)
        for start in range(0, content.size or 1, CHUNK):
            chunk = content.stream.read(min(CHUNK, content.size - start))
            observe(chunk)
            header = header._replace(crc=crc32(chunk, header.crc))
            last = start + CHUNK >= content.size
            deflated = self._schedule(partial(deflate, chunk, last, self._level), len(chunk))
            self._pending.append(_Piece(header, chunk, deflated, start == 0, last))
            self._bytes_pending += len(chunk)
            while (
                self._bytes_pending > (self._threads + 1) * CHUNK
                or len(self._pending) > _MOST_PENDING
            ):
                self._write_next()

    def add_packed(self, header: Header, blocks: Iterable[bytes]) -> None:
        """A member that was deflated before."""
        self._drain()
        self.headers.append(header._replace(offset=self._stream.tell()))
        self._stream.write(self.headers[-1].local(self._stamp))
        self._stream.writelines(blocks)

    def finish(self) -> None:
        self._drain()
        start = self._stream.tell()
        self._stream.writelines(header.central(self._stamp) for header in self.headers)
        self._stream.write(_end_records(len(self.headers), start, self._stream.tell()))

    def stop_threads(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def _schedule(self, task: _Task, size: int) -> _Task:
        self._bytes_read += size
        if self._threads == 1 or self._bytes_read < _WORTH_A_POOL or size < _WORTH_A_THREAD:
            return task
        if not self._pool:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(self._threads)
        return self._pool.submit(task).result

    def _drain(self) -> None:
        while self._pending:
            self._write_next()

    def _write_next(self) -> None:
        piece = self._pending.popleft()
        self._bytes_pending -= len(piece.chunk)
        if piece.first and piece.last:
            self._write_whole(piece)
        else:
            self._write_part(piece)

    def _write_whole(self, piece: _Piece) -> None:
        header, data = piece.header, piece.deflated()
        if len(data) >= len(piece.chunk):
            header, data = header._replace(method=_STORED), piece.chunk
        header = header._replace(packed=len(data), offset=self._stream.tell())
        self._stream.writelines((header.local(self._stamp), data))
        self.headers.append(header)

    def _write_part(self, piece: _Piece) -> None:
        if piece.first:
            self._offset, self._packed = self._stream.tell(), 0
            self._stream.write(piece.header.local(self._stamp))
        self._packed += self._stream.write(piece.deflated())
        if piece.last:
            header = piece.header._replace(packed=self._packed, offset=self._offset)
            self._stream.seek(self._offset)
            self._stream.write(header.local(self._stamp))
            self._stream.seek(0, os.SEEK_END)
            self.headers.append(header)


@contextmanager
def writing_zip(
    stream: BinaryIO, *, epoch: int, level: int, threads: int | None = None
) -> Iterator[ZipWriter]:
    writer = ZipWriter(stream, epoch, level, threads or min(available_cpus(), _MAX_THREADS))
    try:
        yield writer
        writer.finish()
    finally:
        writer.stop_threads()


def _dos_stamp(epoch: int) -> bytes:
    year, month, day, hour, minute, second = time.gmtime(min(max(epoch, _EARLIEST), _LATEST))[:6]
    clock, date = hour << 11 | minute << 5 | second // 2, (year - 1980) << 9 | month << 5 | day
    return struct.pack("<2H", clock, date)


def _zip64_extra(values: tuple[int, ...]) -> bytes:
    return struct.pack(f"<2H{len(values)}Q", 1, 8 * len(values), *values) if values else b""


def _end_records(count: int, start: int, end: int) -> bytes:
    size, short_count = end - start, min(count, _MAX_16)
    narrow = (short_count, short_count, min(size, _MAX_32), min(start, _MAX_32))
    classic = struct.pack("<4s4x2H2I2x", b"PK\5\6", *narrow)
    if count < _MAX_16 and end < _MAX_32:
        return classic
    versions = (_UNIX | _VERSION_ZIP64, _VERSION_ZIP64)
    wide = struct.pack("<4sQ2H8x4Q", b"PK\6\6", 44, *versions, count, count, size, start)
    return wide + struct.pack("<4s4xQI", b"PK\6\7", end, 1) + classic
