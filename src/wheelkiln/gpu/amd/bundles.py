"""Reads the offload bundles in which HIP keeps GPU code. See docs/explanation/size.md."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import IO, NamedTuple

from wheelkiln.binary.sections import Unreadable, after_padding, read_at
from wheelkiln.gpu.amd.targets import Target, target_of

PLAIN, COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
STARTS = (PLAIN, *(COMPRESSED + bytes([version, 0]) for version in (1, 2, 3)))
SECTIONS = (".hip_fatbin", ".hip_fat")  # Windows cuts the name to eight letters.
MAX_IMAGES, MAX_TABLE_BYTES = 500_000, 64 << 10

HEADER, ENTRY = struct.Struct("<24sQ"), struct.Struct("<3Q")
# By version: the method, the total size from version 2 on, and the size once expanded.
_COMPRESSED_HEADERS = {1: "<6xHI8x", 2: "<6xH2I8x", 3: "<6xH2Q8x"}
_ZLIB, _ZSTD, _ALIGNMENT = 0, 1, 4096
_HOLDS_THE_TABLE = 256 << 10  # of a stream: two whole blocks of zstd
_TRIPLE = "amdgcn-amd-amdhsa-"


class Entry(NamedTuple):
    offset: int  # in its bundle
    size: int
    id: str

    @property
    def target_id(self) -> str:
        return self.id.partition(_TRIPLE)[2].removeprefix("-")


class Image(NamedTuple):
    label: str  # gfx942
    code: Target | None  # None for what is no machine code of a known kind
    container: int  # where its bundle starts
    start: int
    end: int
    expanded: int
    target_id: str  # gfx942:xnack-
    shares_stream: bool = False  # Then `start` and `end` mark a share of it, by `expanded`.
    is_empty: bool = False


def containers(stream: IO[bytes], start: int, end: int) -> Iterator[list[Image]]:
    """One list for each translation unit."""
    count = 0
    while (start := after_padding(stream, start, end)) < end:
        read = _compressed if read_at(stream, start, 4) == COMPRESSED else _plain
        images, start = read(stream, start, end)
        if (count := count + 1 + len(images)) > MAX_IMAGES:
            raise Unreadable(f"has over {MAX_IMAGES:,} GPU images")
        yield images


def entries(stream: IO[bytes], start: int, room: int) -> tuple[list[Entry], int]:
    """Those of a plain bundle that has at most `room` bytes, and the size of their table."""
    size, found = HEADER.size, []
    most = min(room, MAX_TABLE_BYTES)
    magic, count = HEADER.unpack(read_at(stream, start, size).ljust(size, b"\xff"))
    for _ in range(min(count, most // ENTRY.size + 1)):
        offset, length, id_length = ENTRY.unpack(stream.read(ENTRY.size).ljust(ENTRY.size, b"\xff"))
        if (size := size + ENTRY.size + id_length) > most:
            break
        found.append(Entry(offset, length, stream.read(id_length).decode("latin-1")))
    extents = sorted((entry.offset, entry.offset + entry.size) for entry in found if entry.size)
    edges = (size, *(edge for extent in extents for edge in extent), room)
    if magic != PLAIN or size > most or any(a > b for a, b in pairwise(edges)):
        raise Unreadable(f"has a corrupt offload bundle at byte {start:,}")
    return found, size


def _plain(stream: IO[bytes], start: int, end: int) -> tuple[list[Image], int]:
    found, size = entries(stream, start, end - start)
    images = [
        _image(e, start, start + e.offset, start + e.offset + e.size) for e in found if e.size
    ]
    return images, max((image.end for image in images), default=start + size)


def _compressed(stream: IO[bytes], start: int, end: int) -> tuple[list[Image], int]:
    """Only the table at the stream's start is expanded."""
    corrupt = Unreadable(f"has a corrupt compressed bundle at byte {start:,}")
    version = int.from_bytes(read_at(stream, start + 4, 2), "little")
    if version not in _COMPRESSED_HEADERS:
        raise Unreadable(f"has a compressed bundle of the unknown version {version}")
    header = struct.Struct(_COMPRESSED_HEADERS[version])
    method, *total, expanded = header.unpack(read_at(stream, start, header.size).ljust(header.size))
    first = start + header.size
    stop = start + total[0] if total else _next_bundle(stream, start, end)
    if not first < stop <= end or method not in (_ZLIB, _ZSTD):
        raise corrupt
    table = _table(read_at(stream, first, min(stop - first, _HOLDS_THE_TABLE)), method)
    try:
        found = [entry for entry in entries(io.BytesIO(table), 0, expanded)[0] if entry.size]
    except Unreadable:
        raise corrupt from None
    sums = [0, *accumulate(entry.size for entry in found)]
    edges = (first + (stop - first) * part // (sums[-1] or 1) for part in sums)
    images = (_image(e, start, *share) for e, share in zip(found, pairwise(edges), strict=True))
    return [image._replace(shares_stream=True) for image in images], stop


def _next_bundle(stream: IO[bytes], start: int, end: int) -> int:
    """Version 1 does not state its size."""
    later = range(start + _ALIGNMENT, end, _ALIGNMENT)
    return next((at for at in later if read_at(stream, at, len(PLAIN)).startswith(STARTS)), end)


def _table(packed: bytes, method: int) -> bytes | bytearray:
    if method == _ZLIB:
        import zlib

        try:
            return zlib.decompressobj().decompress(packed, MAX_TABLE_BYTES)
        except zlib.error:
            return b""
    import cramjam

    # It fills the buffer as far as it gets, and then objects that it is full, or the input cut.
    with suppress(cramjam.DecompressionError, OSError):
        cramjam.zstd.decompress_into(packed, table := bytearray(MAX_TABLE_BYTES))
    return table


def _image(entry: Entry, bundle: int, start: int, end: int) -> Image:
    target = target_of(entry.target_id)
    label = str(target or ("spirv" if "spirv" in entry.id else "other_hip"))
    return Image(label, target, bundle, start, end, entry.size, entry.target_id)
