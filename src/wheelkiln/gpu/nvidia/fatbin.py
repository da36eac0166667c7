"""Reads the containers in which CUDA keeps GPU code. See docs/explanation/size.md."""

import os
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

from wheelkiln.binary.sections import Unreadable
from wheelkiln.gpu.nvidia.capabilities import Code

MAGIC = b"\x50\xed\x55\xba"
MAX_IMAGES = 500_000
# The sections that hold containers. Windows cuts their names to eight letters.
LOADED, RELOCATABLE = (".nv_fatbin", ".nv_fatb"), ("__nv_relfatbin", "__nv_rel")

_CONTAINER_START = MAGIC + b"\1\0\x10\0"
_BLOCK, _MOST_TRIES = 1 << 20, 1000
_CONTAINER = struct.Struct("<4s2xHQ")
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_PTX, _CUBIN, _LTO = 1, 2, 8
_LZ4, _ZSTD, _SUFFIX_A, _SUFFIX_F = 0x2000, 0x8000, 0x100000, 0x200000
# An image without functions is a few kilobytes of headers. Larger ones are not opened.
_LARGEST_STUB = 16 << 10


class Image(NamedTuple):
    label: str  # sm_80, ptx_90, lto_90
    code: Code | None  # None for what no GPU loads
    start: int
    end: int
    is_empty: bool


def containers(stream: IO[bytes], start: int, end: int) -> Iterator[list[Image]]:
    """One list for each translation unit."""
    count = 0
    while (start := _after_padding(stream, start, end)) < end:
        magic, header_size, size = _unpack(_CONTAINER, stream, start, end)
        if magic != MAGIC or header_size < _CONTAINER.size or start + header_size + size > end:
            raise Unreadable(f"has a corrupt fatbin header at byte {start:,}")
        images: list[Image] = []
        offset, start = start + header_size, start + header_size + size
        count += 1
        while offset < start and count + len(images) <= MAX_IMAGES:
            images.append(_image(stream, offset, start))
            offset = images[-1].end
        if (count := count + len(images)) > MAX_IMAGES:
            raise Unreadable(f"has over {MAX_IMAGES:,} GPU images")
        yield images


def _after_padding(stream: IO[bytes], offset: int, end: int) -> int:
    stream.seek(offset)
    while offset < end and (block := stream.read(min(4096, end - offset))):
        if rest := block.lstrip(b"\0"):
            return offset + len(block) - len(rest)
        offset += len(block)
    return end


def _unpack(layout: struct.Struct, stream: IO[bytes], offset: int, end: int) -> tuple:  # type: ignore[type-arg]
    stream.seek(offset)
    if len(raw := stream.read(min(layout.size, end - offset))) < layout.size:
        raise Unreadable(f"has a fatbin header that is cut off at byte {offset:,}")
    return layout.unpack(raw)


def _image(stream: IO[bytes], start: int, limit: int) -> Image:
    kind, header_size, padded, packed, number, flags, size = _unpack(_ENTRY, stream, start, limit)
    end = start + header_size + padded
    if header_size < _ENTRY.size or end > limit or packed > padded or not 10 <= number < 1000:
        raise Unreadable(f"has a corrupt fatbin entry at byte {start:,}")
    suffix = "a" if flags & _SUFFIX_A else "f" if flags & _SUFFIX_F else ""
    if kind not in (_PTX, _CUBIN):
        return Image(
            f"{'lto' if kind == _LTO else 'other'}_{number}{suffix}", None, start, end, False
        )
    is_empty = False
    if max(size, padded) <= _LARGEST_STUB:
        stream.seek(start + header_size)
        payload = _decompressed(stream.read(packed or padded), flags, size, start)
        signs = (b".entry", b".func") if kind == _PTX else (b".text.",)
        is_empty = not any(sign in payload for sign in signs)
    code = Code(number, suffix, kind == _PTX)
    return Image(str(code), code, start, end, is_empty)


def _decompressed(payload: bytes, flags: int, size: int, start: int) -> bytes:
    if not flags & (_LZ4 | _ZSTD):
        return payload
    import cramjam

    plain = bytearray(size)
    try:
        if flags & _ZSTD:
            cramjam.zstd.decompress_into(payload, plain)
        else:
            cramjam.lz4.decompress_block_into(payload, plain, output_len=size)
    except (cramjam.DecompressionError, OSError):
        raise Unreadable(f"has GPU code that does not decompress, at byte {start:,}") from None
    return bytes(plain)


def refuse_stray_containers(file: IO[bytes], fault: str) -> None:
    """For a file in which no section is known to have any: is there a whole container anyway?"""
    size, tries = os.fstat(file.fileno()).st_size, 0
    for start in range(0, size, _BLOCK):
        file.seek(start)
        block, at = file.read(_BLOCK + len(_CONTAINER_START) - 1), -1
        while (at := block.find(_CONTAINER_START, at + 1)) >= 0:
            if (tries := tries + 1) > _MOST_TRIES or _is_container(file, start + at, size):
                raise Unreadable(fault)


def _is_container(file: IO[bytes], start: int, end: int) -> bool:
    try:
        return not all(image.is_empty for image in next(containers(file, start, end)))
    except Unreadable:
        return False


def unit_of(images: list[Image]) -> Iterator[frozenset[Code]]:
    """Nothing for a stub. An empty image beside full ones still loads, as `#if` leaves it."""
    if not all(image.is_empty for image in images):
        yield frozenset(image.code for image in images if image.code)
