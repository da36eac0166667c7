"""Reads an untrusted ZIP file within stated limits, and tells what each part costs compressed."""

import hashlib
import os
import re
import struct
import zipfile
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO, BinaryIO, NamedTuple

from zlib_ng import zlib_ng

from wheelkiln.console import printable
from wheelkiln.errors import ConfigError, Location
from wheelkiln.files import writing_to

MAX_DIRECTORY_BYTES = 32 << 20
MAX_CONTENT_BYTES = 64 << 30
# Contents over MAX_RATIO_FROM_BYTES may be at most MAX_RATIO times as large as their archive.
MAX_RATIO = 200
MAX_RATIO_FROM_BYTES = 512 << 20

# A path that starts with a slash or a drive letter, or that has ".." as one of its parts.
ESCAPING_PATH = re.compile(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)")

# The record that ends a ZIP file: its magic, the directory's size and the comment's size.
_END_RECORD = struct.Struct("<4s8xI4xH")
_END_RECORD_MAGIC = b"PK\5\6"
_LONGEST_COMMENT = 0xFFFF
_LOCAL_HEADER = struct.Struct("<4s2xHH4x3I2H")
_LOCAL_HEADER_MAGIC = b"PK\3\4"
_ENCRYPTED_FLAG = 1
_RAW_DEFLATE = -15  # zlib's `wbits` for a stream without a header

SMALL_READ = 1 << 14
_LARGE_READ = 1 << 18
_LARGEST_INFLATED_CHUNK = 1 << 20
_WORTH_A_THREAD = 16 << 20


class BadArchive(ConfigError):
    """An archive, or one member of it, is damaged or over a limit.

    `fault` continues a sentence that starts with the member's name, or else with "This file".
    """

    def __init__(self, path: Path, fault: str, member: str = "") -> None:
        subject = printable(member) or "This file"
        self.fault = f"{subject} {fault}"
        super().__init__(self.fault, at=Location(str(path)))


class Positions:
    """A map from offsets in a member's content to offsets in its compressed bytes.

    `Archive.chunks` fills it in while it inflates the member.
    """

    def __init__(self) -> None:
        self._content_offsets = array("Q", [0])
        self._compressed_offsets = array("Q", [0])

    def note(self, content_offset: int, compressed_offset: int) -> None:
        """Record that this many compressed bytes gave this much of the content."""
        self._content_offsets.append(content_offset)
        self._compressed_offsets.append(compressed_offset)

    def cost(self, start: int, end: int) -> int:
        """Return how many compressed bytes the content from `start` to `end` takes."""
        return self._compressed_offset(end) - self._compressed_offset(start)

    def _compressed_offset(self, content_offset: int) -> int:
        """Return an offset's place in the compressed bytes, between the nearest recorded ones."""
        content = self._content_offsets
        compressed = self._compressed_offsets
        after = bisect_right(content, content_offset)
        if after == len(content):
            return compressed[-1]
        before = after - 1
        content_step = content[after] - content[before]
        compressed_step = compressed[after] - compressed[before]
        distance = content_offset - content[before]
        return compressed[before] + compressed_step * distance // content_step


class LocalHeader(NamedTuple):
    """The header in front of a member's data. It repeats what the ZIP's directory says."""

    flags: int
    method: int
    crc: int
    compressed_size: int
    size: int
    name: bytes


class Archive:
    """An open ZIP file whose directory is sound and within the limits, or else BadArchive.

    `entries` is all that its directory lists, and `members` is the files among those.
    `trailing_bytes` is how much longer the file is than its end record says.
    """

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
        self._file = file
        self.size = os.fstat(file.fileno()).st_size
        self.trailing_bytes = self._check_end_record()
        try:
            self.zip = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
            raise BadArchive(path, f"is a damaged ZIP file: {error}.") from None
        self.entries = self.zip.infolist()
        for entry in self.entries:
            # On Windows, zipfile makes a backslash a slash. The name must be the same everywhere.
            if "\\" in entry.orig_filename:
                entry.filename = entry.orig_filename.partition("\0")[0]
                self.zip.NameToInfo[entry.filename] = entry
        self.members = [entry for entry in self.entries if not entry.filename.endswith("/")]
        self._enforce_limits()

    def local_header(self, member: zipfile.ZipInfo) -> LocalHeader:
        """Read the header in front of a member's data, and leave the file at that data."""
        offset = min(max(member.header_offset, 0), self.size)
        self._file.seek(offset)
        # A header that is cut off is padded, so that it can be judged like any other.
        raw = self._file.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
        fields = _LOCAL_HEADER.unpack(raw)
        magic, flags, method, crc, compressed_size, size, name_size, extra_size = fields
        if magic != _LOCAL_HEADER_MAGIC:
            raise BadArchive(self.path, "is not where the directory says.", member.filename)
        name = self._file.read(name_size)
        self._file.seek(extra_size, os.SEEK_CUR)
        return LocalHeader(flags, method, crc, compressed_size, size, name)

    def chunks(
        self,
        member: zipfile.ZipInfo,
        positions: Positions | None = None,
        read_size: int = SMALL_READ,
    ) -> Iterator[bytes]:
        """Yield a member's content piece by piece, and check its size and CRC after the last.

        `positions`, if given, learns where each piece lay in the compressed bytes.
        """
        if positions:
            # Small reads give fine positions, and large ones speed. This aims at 8,192 reads.
            read_size = min(max(member.compress_size // 8192, 256), 8192)
        crc = 0
        size = 0
        try:
            for chunk, compressed_offset in self._inflate(member, read_size):
                crc = zlib_ng.crc32(chunk, crc)
                size += len(chunk)
                if size > member.file_size:
                    break
                if positions and chunk:
                    positions.note(size, compressed_offset)
                yield chunk
        except zlib_ng.error as error:  # type: ignore[misc]
            raise BadArchive(self.path, f"is damaged: {error}.", member.filename) from None
        if size != member.file_size or crc != member.CRC:
            raise BadArchive(self.path, "is damaged: its size or CRC is wrong.", member.filename)

    def head(self, member: zipfile.ZipInfo, size: int) -> bytes:
        """Return the first `size` bytes of a member's content, without inflating the rest."""
        start = b""
        for chunk in self.chunks(member):
            start += chunk
            if len(start) >= size:
                break
        return start[:size]

    def read(self, member: zipfile.ZipInfo, limit: int = 64 << 20) -> bytes:
        """Return a member's whole content. Raise BadArchive if it has over `limit` bytes."""
        if member.file_size > limit:
            raise BadArchive(self.path, f"is over the limit of {limit:,} bytes.", member.filename)
        return b"".join(self.chunks(member))

    def digest(self, member: zipfile.ZipInfo, algorithm: str = "sha256") -> bytes:
        """Return the digest of a member's content, by an algorithm that hashlib has."""
        hasher = hashlib.new(algorithm)
        for chunk in self.chunks(member):
            hasher.update(chunk)
        return hasher.digest()

    def compressed_chunks(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        """Yield a member's bytes as the archive stores them, without inflating or checking."""
        self.local_header(member)  # This moves the file to the data.
        for start in range(0, member.compress_size, _LARGE_READ):
            yield self._file.read(min(_LARGE_READ, member.compress_size - start))

    @contextmanager
    def unpacked(
        self, member: zipfile.ZipInfo, positions: Positions | None = None
    ) -> Iterator[IO[bytes]]:
        """Unpack a member into a temporary file, and yield that file at its start.

        It goes to disk, because a binary's table of sections comes last, and it may be huge.
        """
        with writing_to(gettempdir()), TemporaryFile() as file:
            self.unpack(member, file, positions)
            file.seek(0)
            yield file

    def unpack(
        self, member: zipfile.ZipInfo, file: IO[bytes], positions: Positions | None = None
    ) -> None:
        """Write a member's content to `file`, and fill in `positions` if that is given."""
        chunks = self.chunks(member, positions, _LARGE_READ)
        if positions or member.file_size < _WORTH_A_THREAD:
            file.writelines(chunks)
        else:
            _write_in_background(file, chunks)

    def _inflate(self, member: zipfile.ZipInfo, read_size: int) -> Iterator[tuple[bytes, int]]:
        """Yield each piece of a member's content, with the compressed bytes used up so far."""
        is_known_method = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if member.flag_bits & _ENCRYPTED_FLAG or not is_known_method:
            fault = "is encrypted, or neither stored nor deflated, which PyPI refuses."
            raise BadArchive(self.path, fault, member.filename)
        self.local_header(member)  # This moves the file to the data.
        inflater = zlib_ng.decompressobj(_RAW_DEFLATE)
        bytes_read = 0
        while not inflater.eof:
            compressed = self._file.read(min(read_size, member.compress_size - bytes_read))
            if not compressed:
                return
            bytes_read += len(compressed)
            if member.compress_type == zipfile.ZIP_STORED:
                yield compressed, bytes_read
                continue
            # A few bytes can inflate to very many, so one read may give several pieces.
            while not inflater.eof:
                chunk = inflater.decompress(compressed, _LARGEST_INFLATED_CHUNK)
                if not chunk:
                    break
                compressed = inflater.unconsumed_tail
                yield chunk, bytes_read - len(compressed)

    def _check_end_record(self) -> int:
        """Check the record that ends the ZIP file, and return how many stray bytes follow it.

        This comes before zipfile, which reads a directory of any size into memory.
        """
        self._file.seek(max(0, self.size - _END_RECORD.size - _LONGEST_COMMENT))
        _, magic, rest = self._file.read().rpartition(_END_RECORD_MAGIC)
        ending = magic + rest
        if not magic or len(ending) < _END_RECORD.size:
            self._file.seek(0)
            if self._file.read(len(_LOCAL_HEADER_MAGIC)) == _LOCAL_HEADER_MAGIC:
                raise BadArchive(self.path, "is cut off: download or build it again.")
            raise BadArchive(self.path, "is not a ZIP file.")
        _, directory_size, comment_size = _END_RECORD.unpack_from(ending)
        if directory_size > MAX_DIRECTORY_BYTES:
            raise BadArchive(self.path, f"lists over {MAX_DIRECTORY_BYTES:,} bytes of members.")
        return int(len(ending) - _END_RECORD.size - comment_size)

    def _enforce_limits(self) -> None:
        """Raise BadArchive if members escape their directory, overlap, or unpack to too much."""
        for entry in self.entries:
            if ESCAPING_PATH.search(entry.filename):
                raise BadArchive(self.path, "would unpack outside its directory.", entry.filename)
        if sum(member.compress_size for member in self.members) > self.size:
            largest = max(self.members, key=lambda member: member.compress_size)
            raise BadArchive(self.path, "overlaps another member, or the end.", largest.filename)
        total = sum(member.file_size for member in self.members)
        limit = content_limit(self.size)
        if total > limit:
            largest = max(self.members, key=lambda member: member.file_size)
            fault = f"brings the contents to {total:,} bytes, over the limit of {limit:,}."
            raise BadArchive(self.path, fault, largest.filename)


def _write_in_background(file: IO[bytes], chunks: Iterator[bytes]) -> None:
    """Write the chunks to `file` on another thread, each while the next is being inflated."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as writer:
        last_write = None
        for chunk in chunks:
            # Waiting keeps chunks from piling up in memory, and raises a failed write's error.
            if last_write:
                last_write.result()
            last_write = writer.submit(file.write, chunk)
        if last_write:
            last_write.result()


def content_limit(archive_size: int) -> int:
    """Return the most bytes that an archive of this size may unpack to."""
    allowed_by_ratio = max(MAX_RATIO_FROM_BYTES, MAX_RATIO * archive_size)
    return min(MAX_CONTENT_BYTES, allowed_by_ratio)
