"""Reads somebody's wheel within stated limits, and tells what each part costs compressed."""

import os
import re
import struct
import zipfile
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, BinaryIO

from isal import isal_zlib
from zlib_ng import zlib_ng

from wheelkiln.console import printable
from wheelkiln.errors import ConfigError, Location

MAX_DIRECTORY_BYTES = 32 << 20
MAX_CONTENT_BYTES = 64 << 30
MAX_RATIO, MAX_RATIO_FROM_BYTES = 200, 512 << 20

ESCAPING_PATH = re.compile(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)")
_END_RECORD = struct.Struct("<4s8xI4xH")
_LOCAL_HEADER = struct.Struct("<4s2xHH4x3I2H")
_CHUNK, _WORTH_A_THREAD = 1 << 18, 16 << 20


class BadArchive(ConfigError):
    def __init__(self, path: Path, fault: str, member: str = "") -> None:
        self.fault = f"{printable(member) or 'This file'} {fault}"
        super().__init__(self.fault, at=Location(str(path)))


class Positions:
    """Where the inflater was in its input, at points of its output."""

    def __init__(self) -> None:
        self._plain, self._packed = array("Q", [0]), array("Q", [0])

    def note(self, plain: int, packed: int) -> None:
        self._plain.append(plain)
        self._packed.append(packed)

    def cost(self, start: int, end: int) -> int:
        return self._at(end) - self._at(start)

    def _at(self, offset: int) -> int:
        after = bisect_right(self._plain, offset)
        if after == len(self._plain):
            return self._packed[-1]
        (plain, next_plain), (packed, next_packed) = (
            column[after - 1 : after + 1] for column in (self._plain, self._packed)
        )
        return packed + (next_packed - packed) * (offset - plain) // (next_plain - plain)


class Archive:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self._file = path, file
        self.size = os.fstat(file.fileno()).st_size
        self.trailing_bytes = self._read_end_record()
        try:
            self.zip = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
            raise BadArchive(path, f"is a damaged ZIP file: {error}.") from None
        self.entries = self.zip.infolist()
        for entry in self.entries:
            if "\\" in entry.orig_filename:  # On Windows, zipfile makes it a slash.
                entry.filename = entry.orig_filename.partition("\0")[0]
                self.zip.NameToInfo[entry.filename] = entry
        self.members = [entry for entry in self.entries if not entry.filename.endswith("/")]
        self._enforce_limits()

    def local_header(self, member: zipfile.ZipInfo) -> tuple[int, int, int, int, int, bytes]:
        """Flags, method, CRC, packed size, size and name. It leaves the file at the data."""
        self._file.seek(min(max(member.header_offset, 0), self.size))
        raw = self._file.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
        magic, flags, method, crc, packed, size, name_size, extra_size = _LOCAL_HEADER.unpack(raw)
        if magic != b"PK\3\4":
            raise BadArchive(self.path, "is not where the directory says.", member.filename)
        name = self._file.read(name_size)
        self._file.seek(extra_size, os.SEEK_CUR)
        return flags, method, crc, packed, size, name

    def chunks(
        self, member: zipfile.ZipInfo, positions: Positions | None = None, step: int = 1 << 14
    ) -> Iterator[bytes]:
        """The member's bytes. Its size and CRC are checked once the last chunk has been taken."""
        # Small steps give fine positions, and large ones speed.
        step = min(max(member.compress_size >> 13, 256), 8192) if positions else step
        crc = size = 0
        try:
            for chunk, packed in self._inflated(member, step):
                crc, size = zlib_ng.crc32(chunk, crc), size + len(chunk)
                if size > member.file_size:
                    break
                if positions and chunk:
                    positions.note(size, packed)
                yield chunk
        except (zlib_ng.error, isal_zlib.error) as error:  # type: ignore[misc]
            raise BadArchive(self.path, f"is damaged: {error}.", member.filename) from None
        if (size, crc) != (member.file_size, member.CRC):
            raise BadArchive(self.path, "is damaged: its size or CRC is wrong.", member.filename)

    def head(self, member: zipfile.ZipInfo, size: int) -> bytes:
        start = b""
        for chunk in self.chunks(member):
            if len(start := start + chunk) >= size:
                break
        return start[:size]

    def read(self, member: zipfile.ZipInfo, limit: int = 64 << 20) -> bytes:
        if member.file_size > limit:
            raise BadArchive(self.path, f"is over the limit of {limit:,} bytes.", member.filename)
        return b"".join(self.chunks(member))

    def deflated(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        """The member's bytes as the archive stores them."""
        self.local_header(member)
        for start in range(0, member.compress_size, _CHUNK):
            yield self._file.read(min(_CHUNK, member.compress_size - start))

    @contextmanager
    def unpacked(
        self, member: zipfile.ZipInfo, positions: Positions | None = None
    ) -> Iterator[IO[bytes]]:
        """On disk, because a binary's table of sections comes last, and it may be huge."""
        with TemporaryFile() as file:
            self.unpack(member, file, positions)
            file.seek(0)
            yield file

    def unpack(
        self, member: zipfile.ZipInfo, file: IO[bytes], positions: Positions | None = None
    ) -> None:
        chunks = self.chunks(member, positions, _CHUNK)
        if positions or member.file_size < _WORTH_A_THREAD:
            file.writelines(chunks)
        else:
            _write_in_background(file, chunks)

    def _inflated(self, member: zipfile.ZipInfo, step: int) -> Iterator[tuple[bytes, int]]:
        if member.flag_bits & 1 or member.compress_type not in (0, zipfile.ZIP_DEFLATED):
            fault = "is encrypted, or neither stored nor deflated, which PyPI refuses."
            raise BadArchive(self.path, fault, member.filename)
        self.local_header(member)
        # isal is quicker, but reads ahead, which would blur positions.
        inflater, fed = (isal_zlib if step == _CHUNK else zlib_ng).decompressobj(-15), 0
        while not inflater.eof and (data := self._file.read(min(step, member.compress_size - fed))):
            fed += len(data)
            if member.compress_type == zipfile.ZIP_STORED:
                yield data, fed
                continue
            while not inflater.eof and (chunk := inflater.decompress(data, 4 * _CHUNK)):
                data = inflater.unconsumed_tail
                yield chunk, fed - len(data)

    def _read_end_record(self) -> int:
        self._file.seek(max(0, self.size - _END_RECORD.size - 0xFFFF))
        _, magic, rest = self._file.read().rpartition(b"PK\5\6")
        if not magic or len(magic + rest) < _END_RECORD.size:
            self._file.seek(0)
            is_cut = self._file.read(4) == b"PK\3\4"
            fault = "is cut off: download or build it again." if is_cut else "is not a ZIP file."
            raise BadArchive(self.path, fault)
        _, directory_size, comment_size = _END_RECORD.unpack_from(magic + rest)
        if directory_size > MAX_DIRECTORY_BYTES:
            raise BadArchive(self.path, f"lists over {MAX_DIRECTORY_BYTES:,} bytes of members.")
        return int(len(magic + rest) - _END_RECORD.size - comment_size)

    def _enforce_limits(self) -> None:
        for entry in self.entries:
            if ESCAPING_PATH.search(entry.filename):
                raise BadArchive(self.path, "would unpack outside its directory.", entry.filename)
        if sum(member.compress_size for member in self.members) > self.size:
            largest = max(self.members, key=lambda member: member.compress_size)
            raise BadArchive(self.path, "overlaps another member, or the end.", largest.filename)
        total, limit = sum(member.file_size for member in self.members), content_limit(self.size)
        if total > limit:
            largest = max(self.members, key=lambda member: member.file_size)
            fault = f"brings the contents to {total:,} bytes, over the limit of {limit:,}."
            raise BadArchive(self.path, fault, largest.filename)


def _write_in_background(file: IO[bytes], chunks: Iterator[bytes]) -> None:
    """Each chunk is written while the next is inflated."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as writer:
        writing = writer.submit(int)
        for chunk in chunks:
            writing.result()
            writing = writer.submit(file.write, chunk)
        writing.result()


def content_limit(archive_size: int) -> int:
    return min(MAX_CONTENT_BYTES, max(MAX_RATIO_FROM_BYTES, MAX_RATIO * archive_size))


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    with path.open("rb") as file:
        yield Archive(path, file)
