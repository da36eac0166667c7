"""Reads the containers in which CUDA keeps GPU code. See docs/explanation/size.md."""

import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

from wheelkiln.binary.sections import Unreadable, after_padding
from wheelkiln.gpu.nvidia.capabilities import Code

MAGIC = b"\x50\xed\x55\xba"
MAX_IMAGES = 500_000
# The sections that hold containers. Windows cuts their names to eight letters.
LOADED, RELOCATABLE = (".nv_fatbin", ".nv_fatb"), ("__nv_relfatbin", "__nv_rel")

CONTAINER_START = MAGIC + b"\1\0\x10\0"
_CONTAINER = struct.Struct("<4s2xHQ")
_ENTRY = struct.Struct("<H2xIQI4xHHI8xQ8xQ")
_PTX, _CUBIN, _LTO = 1, 2, 8
LZ4, ZSTD, _SUFFIX_A, _SUFFIX_F = 0x2000, 0x8000, 0x100000, 0x200000
# An image without functions is a few kilobytes of headers. Larger ones are not opened.
_LARGEST_STUB = 16 << 10


class Image(NamedTuple):
    label: str  # sm_80, ptx_90, lto_90
    code: Code | None  # None for what no GPU loads
    container: int  # where that starts
    start: int
    end: int
    version: tuple[int, int]  # of the PTX ISA, or of the cubin format
    flags: int
    payload: range  # its place in the file
    expanded: int
    is_empty: bool = False

    @property
    def is_zstd(self) -> bool:
        return bool(self.flags & ZSTD)


def containers(stream: IO[bytes], start: int, end: int) -> Iterator[list[Image]]:
    """One list for each translation unit."""
    count = 0
    while (start := after_padding(stream, start, end)) < end:
        magic, header_size, size = _unpack(_CONTAINER, stream, start, end)
        if magic != MAGIC or header_size < _CONTAINER.size or start + header_size + size > end:
            raise Unreadable(f"has a corrupt fatbin header at byte {start:,}")
        images: list[Image] = []
        container, offset, start = start, start + header_size, start + header_size + size
        count += 1
        while offset < start and count + len(images) <= MAX_IMAGES:
            images.append(_image(stream, container, offset, start))
            offset = images[-1].end
        if (count := count + len(images)) > MAX_IMAGES:
            raise Unreadable(f"has over {MAX_IMAGES:,} GPU images")
        yield images


def _unpack(layout: struct.Struct, stream: IO[bytes], offset: int, end: int) -> tuple:  # type: ignore[type-arg]
    stream.seek(offset)
    if len(raw := stream.read(min(layout.size, end - offset))) < layout.size:
        raise Unreadable(f"has a fatbin header that is cut off at byte {offset:,}")
    return layout.unpack(raw)


def _image(stream: IO[bytes], container: int, start: int, limit: int) -> Image:
    fields = _unpack(_ENTRY, stream, start, limit)
    kind, header_size, padded, packed, minor, major, number, flags, size = fields
    end = start + header_size + padded
    if header_size < _ENTRY.size or end > limit or packed > padded or not 10 <= number < 1000:
        raise Unreadable(f"has a corrupt fatbin entry at byte {start:,}")
    suffix = "a" if flags & _SUFFIX_A else "f" if flags & _SUFFIX_F else ""
    code = Code(number, suffix, kind == _PTX) if kind in (_PTX, _CUBIN) else None
    label = str(code or f"{'lto' if kind == _LTO else 'other'}_{number}{suffix}")
    payload = range(start + header_size, start + header_size + (packed or padded))
    expanded = size if flags & (LZ4 | ZSTD) else len(payload)
    image = Image(label, code, container, start, end, (major, minor), flags, payload, expanded)
    if code and max(size, padded) <= _LARGEST_STUB:
        plain, signs = (
            contents(stream, image),
            (b".entry", b".func") if code.is_ptx else (b".text.",),
        )
        return image._replace(is_empty=not any(sign in plain for sign in signs))
    return image


def contents(stream: IO[bytes], image: Image) -> bytes | bytearray:
    """The caller must mind `image.expanded`, since that many bytes are allocated."""
    stream.seek(image.payload.start)
    # Compression adds little to what it cannot shrink, so a longer payload is corrupt anyway.
    payload = stream.read(min(len(image.payload), 2 * image.expanded + _LARGEST_STUB))
    if not image.flags & (LZ4 | ZSTD):
        return payload
    import cramjam

    plain = bytearray(image.expanded)
    try:
        if image.is_zstd:
            cramjam.zstd.decompress_into(payload, plain)
        else:
            cramjam.lz4.decompress_block_into(payload, plain, output_len=image.expanded)
    except (cramjam.DecompressionError, OSError):
        fault = f"has GPU code that does not decompress, at byte {image.start:,}"
        raise Unreadable(fault) from None
    return plain
