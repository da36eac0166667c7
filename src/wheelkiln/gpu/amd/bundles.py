"""Reads the offload bundles in which HIP keeps GPU code.

A plain bundle is a table of entries, and then their bytes. A compressed one is a plain one in a
single stream. docs/explanation/size.md has the layouts.
"""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from wheelkiln.binary.sections import Unreadable, after_padding, read_at
from wheelkiln.gpu.amd.targets import Target, features_of, find_target

PLAIN_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"
SECTIONS = (".hip_fatbin", ".hip_fat")  # Windows cuts the name to eight letters.
MAX_IMAGES = 500_000
MAX_TABLE_BYTES = 64 << 10

HEADER = struct.Struct("<24sQ")  # the magic, and the number of entries
ENTRY = struct.Struct("<3Q")  # the offset, the size, and the length of the ID that follows
# By version: the method, the total size from version 2 on, and the size once expanded.
_COMPRESSED_HEADERS = {
    1: struct.Struct("<6xHI8x"),
    2: struct.Struct("<6xH2I8x"),
    3: struct.Struct("<6xH2Q8x"),
}
# The first bytes of a plain bundle, and of a compressed one of each known version.
STARTS = (
    PLAIN_MAGIC,
    *(COMPRESSED_MAGIC + version.to_bytes(2, "little") for version in _COMPRESSED_HEADERS),
)
_ZLIB = 0
_ZSTD = 1
_BUNDLE_ALIGNMENT = 4096
# This much of a compressed stream holds the table: two whole blocks of zstd.
_MAX_COMPRESSED_TABLE_BYTES = 256 << 10
# What precedes the target in an entry's ID. Its last part is empty, "unknown" or left out.
_TRIPLE = re.compile(r"(amdgcn|spirv64)-amd-amdhsa-(unknown-|-)?")
_STREAM_STARTS = {_ZLIB: b"\x78", _ZSTD: b"\x28\xb5\x2f\xfd"}


class Entry(NamedTuple):
    """One row of a bundle's table."""

    offset: int  # from the start of its bundle
    size: int
    id: str  # such as hipv4-amdgcn-amd-amdhsa--gfx942:xnack-

    @property
    def target_id(self) -> str:
        """The end of the ID, such as gfx942:xnack-. It is empty if the entry is for no GPU."""
        triple = _TRIPLE.search(self.id)
        return self.id[triple.end() :] if triple else ""


class Table(NamedTuple):
    """The table at the start of a plain bundle."""

    entries: list[Entry]
    size: int  # in bytes, with the bundle's header


class Image(NamedTuple):
    """The code for one target in a bundle, and its place in the file."""

    label: str  # such as gfx942
    code: Target | None  # without features, and None for what is no code of a known kind
    container: int  # the offset of its bundle
    start: int
    end: int
    expanded: int  # its size once decompressed
    target_id: str  # such as gfx942:xnack-
    # Whether its bundle is compressed. Then `start` and `end` mark only its share of the stream,
    # in proportion to `expanded`.
    shares_stream: bool = False
    is_empty: bool = False

    @property
    def features(self) -> tuple[str, ...]:
        """What it asks of the GPU's mode, such as xnack+."""
        return features_of(self.target_id)


def containers(stream: IO[bytes], start: int, end: int) -> Iterator[list[Image]]:
    """Yield the images of each bundle between two offsets. A bundle is one translation unit."""
    count = 0
    offset = after_padding(stream, start, end)
    while offset < end:
        if read_at(stream, offset, len(COMPRESSED_MAGIC)) == COMPRESSED_MAGIC:
            images, bundle_end = _read_compressed_bundle(stream, offset, end)
        else:
            images, bundle_end = _read_plain_bundle(stream, offset, end)
        count += 1 + len(images)  # The bundle counts too, so that empty ones reach the limit.
        if count > MAX_IMAGES:
            raise Unreadable(f"has over {MAX_IMAGES:,} GPU images")
        yield images
        offset = after_padding(stream, bundle_end, end)


def starts_container(stream: IO[bytes], offset: int, end: int) -> bool:
    """Return whether a magic number in a binary's data starts a bundle, and is no mere constant.

    Raise Unreadable for a bundle whose end cannot be found.
    """
    head = read_at(stream, offset, min(_BUNDLE_ALIGNMENT, end - offset))
    head = head.ljust(_BUNDLE_ALIGNMENT, b"\0")
    if head.startswith(PLAIN_MAGIC):
        # SYCL and OpenMP bundle code for other makers' devices in the same way.
        _magic, count = HEADER.unpack_from(head)
        return 0 < count <= MAX_TABLE_BYTES // ENTRY.size and b"-amd-amdhsa-" in head
    version = int.from_bytes(head[len(COMPRESSED_MAGIC) :][:2], "little")
    if version not in _COMPRESSED_HEADERS:
        return False
    layout = _COMPRESSED_HEADERS[version]
    method, *_sizes = layout.unpack_from(head)
    if method not in _STREAM_STARTS or not head.startswith(_STREAM_STARTS[method], layout.size):
        return False
    if version == 1:
        raise Unreadable(f"has a compressed bundle that states no size, at byte {offset:,}")
    return True


def read_table(stream: IO[bytes], start: int, max_bundle_size: int) -> Table:
    """Return the table of the plain bundle at the offset `start`, or raise Unreadable."""
    corrupt = f"has a corrupt offload bundle at byte {start:,}"
    max_table_size = min(max_bundle_size, MAX_TABLE_BYTES)
    # What is cut off is filled up with 0xFF, which gives sizes that fail the checks below.
    header = read_at(stream, start, HEADER.size).ljust(HEADER.size, b"\xff")
    magic, count = HEADER.unpack(header)
    table_size = HEADER.size
    if magic != PLAIN_MAGIC or table_size > max_table_size:
        raise Unreadable(corrupt)

    entries = []
    for _ in range(count):
        row = stream.read(ENTRY.size).ljust(ENTRY.size, b"\xff")
        offset, size, id_length = ENTRY.unpack(row)
        table_size += ENTRY.size + id_length
        if table_size > max_table_size:
            raise Unreadable(corrupt)
        entries.append(Entry(offset, size, stream.read(id_length).decode("latin-1")))
    if not _fit_without_overlap(entries, table_size, max_bundle_size):
        raise Unreadable(corrupt)
    return Table(entries, table_size)


def _fit_without_overlap(entries: list[Entry], start: int, end: int) -> bool:
    """Return whether the entries' bytes lie between two offsets, and no two share any."""
    position = start
    for entry in sorted(entries):
        if not entry.size:
            continue
        if entry.offset < position:
            return False
        position = entry.offset + entry.size
    return position <= end


def _read_plain_bundle(stream: IO[bytes], start: int, end: int) -> tuple[list[Image], int]:
    """Return the images of the plain bundle at `start`, and the offset at which it ends."""
    table = read_table(stream, start, end - start)
    images = []
    for entry in table.entries:
        if entry.size:
            image_start = start + entry.offset
            images.append(_make_image(entry, start, image_start, image_start + entry.size))
    bundle_end = max((image.end for image in images), default=start + table.size)
    return images, bundle_end


def _read_compressed_bundle(stream: IO[bytes], start: int, end: int) -> tuple[list[Image], int]:
    """Return the images of the compressed bundle at `start`, and the offset at which it ends.

    Only the table at the start of its stream is expanded.
    """
    corrupt = f"has a corrupt compressed bundle at byte {start:,}"
    version = int.from_bytes(read_at(stream, start + len(COMPRESSED_MAGIC), 2), "little")
    if version not in _COMPRESSED_HEADERS:
        raise Unreadable(f"has a compressed bundle of the unknown version {version}")
    layout = _COMPRESSED_HEADERS[version]
    header = read_at(stream, start, layout.size).ljust(layout.size)
    if version == 1:  # It does not state its size.
        method, expanded_size = layout.unpack(header)
        bundle_end = _find_next_bundle(stream, start, end)
    else:
        method, total_size, expanded_size = layout.unpack(header)
        bundle_end = start + total_size
    data = range(start + layout.size, bundle_end)
    if not data or bundle_end > end or method not in (_ZLIB, _ZSTD):
        raise Unreadable(corrupt)

    compressed = read_at(stream, data.start, min(len(data), _MAX_COMPRESSED_TABLE_BYTES))
    try:
        table = read_table(io.BytesIO(_expand_table(compressed, method)), 0, expanded_size)
    except Unreadable:
        raise Unreadable(corrupt) from None
    return _share_stream(table.entries, start, data), bundle_end


def _share_stream(entries: list[Entry], bundle_start: int, data: range) -> list[Image]:
    """Return an image for each entry that has bytes, placed at its share of a compressed stream.

    `data` is where the stream lies. It is divided in proportion to the entries' expanded sizes.
    """
    total_size = sum(entry.size for entry in entries)
    images = []
    size_so_far = 0
    share_start = data.start
    for entry in entries:
        if not entry.size:
            continue
        size_so_far += entry.size
        share_end = data.start + len(data) * size_so_far // total_size
        image = _make_image(entry, bundle_start, share_start, share_end)
        images.append(image._replace(shares_stream=True))
        share_start = share_end
    return images


def _find_next_bundle(stream: IO[bytes], start: int, end: int) -> int:
    """Return the offset of the bundle that follows the one at `start`, or else `end`."""
    for offset in range(start + _BUNDLE_ALIGNMENT, end, _BUNDLE_ALIGNMENT):
        if read_at(stream, offset, len(PLAIN_MAGIC)).startswith(STARTS):
            return offset
    return end


def _expand_table(compressed: bytes, method: int) -> bytes | bytearray:
    """Return as much of a stream's start as a table may fill. Damage gives no valid table."""
    if method == _ZLIB:
        import zlib

        try:
            return zlib.decompressobj().decompress(compressed, MAX_TABLE_BYTES)
        except zlib.error:
            return b""
    import cramjam

    table = bytearray(MAX_TABLE_BYTES)
    # It fills the buffer as far as it gets, and then objects that it is full, or the input cut.
    with suppress(cramjam.DecompressionError, OSError):
        cramjam.zstd.decompress_into(compressed, table)
    return table


def _make_image(entry: Entry, bundle_start: int, start: int, end: int) -> Image:
    """Return the image that a table's entry describes, placed from `start` to `end` in the file."""
    target = find_target(entry.target_id)
    if target:
        label = target.name
    elif "spirv" in entry.id:
        label = "spirv"
    else:
        label = "other_hip"
    return Image(label, target, bundle_start, start, end, entry.size, entry.target_id)
