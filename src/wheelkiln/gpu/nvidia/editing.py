"""Edits a container where it lies, so that no address in its binary changes."""

import struct
from collections.abc import Iterable, Iterator
from typing import IO

from wheelkiln.binary.sections import move_up, read_at, zero_fill
from wheelkiln.gpu.nvidia import fatbin
from wheelkiln.gpu.nvidia.fatbin import Image

LARGEST_RECOMPRESSED = 256 << 20
# Level 19 saves a further tenth, in forty times as long.
_ZSTD_LEVEL, _BATCH_BYTES = 9, 32 << 20
_ENTRY_VERSION = b"\1\1"
_SIZES, _FLAGS, _OBFUSCATION, _EXPANDED = slice(8, 20), slice(40, 48), slice(48, 56), slice(56, 64)
# The low bits describe the build, and 0x300000 the suffix. NVIDIA documents none of them, and the
# meaning of 0x1000000 is unknown. An edit copies all but the codec's unchanged.
_KNOWN_FLAGS = 0x7F | fatbin.LZ4 | fatbin.ZSTD | 0x300000 | 0x1000000


def oddity(file: IO[bytes], images: list[Image]) -> str:
    """What is not understood about a container, if anything."""
    if read_at(file, images[0].container, 8) != fatbin.CONTAINER_START:
        return "a header of an unknown version"
    for image in images:
        header = read_at(file, image.start, 64)
        if header[2:4] != _ENTRY_VERSION or image.label.startswith("other"):
            return "an entry of an unknown kind"
        if unknown := image.flags & ~_KNOWN_FLAGS:
            return f"an entry with the unknown flags {unknown:#x}"
        if any(header[_OBFUSCATION]):
            return "an obfuscated entry"
    return ""


def keep_only(file: IO[bytes], images: list[Image], kept: list[Image]) -> None:
    _rewrite(file, images, ((image, b"") for image in kept))


def recompress(file: IO[bytes], images: list[Image]) -> bool:
    """Stores each image with zstd, where that is smaller. Says whether any was."""
    return _rewrite(file, images, _with_frames(file, images))


def can_recompress(image: Image) -> bool:
    return bool(image.code) and not image.is_zstd and image.expanded <= LARGEST_RECOMPRESSED


def _rewrite(file: IO[bytes], images: list[Image], kept: Iterable[tuple[Image, bytes]]) -> bool:
    """Each entry moves up, with its zstd frame if it has one. Zeros fill the rest."""
    end = first = images[0].start
    for image, frame in kept:
        if frame and len(entry := _zstd_entry(file, image, frame)) < image.end - image.start:
            file.seek(end)
            end += file.write(entry)
        else:
            move_up(file, image.start, image.end, to=end)
            end += image.end - image.start
    zero_fill(file, end, images[-1].end)
    file.seek(first - 8)
    file.write(struct.pack("<Q", end - first))
    return end < images[-1].end


def _zstd_entry(file: IO[bytes], image: Image, frame: bytes) -> bytearray:
    header = bytearray(read_at(file, image.start, image.payload.start - image.start))
    padded = frame + bytes(-len(frame) % 8)
    header[_SIZES] = struct.pack("<QI", len(padded), len(frame))
    header[_FLAGS] = struct.pack("<Q", image.flags & ~fatbin.LZ4 | fatbin.ZSTD)
    header[_EXPANDED] = struct.pack("<Q", image.expanded)
    return header + padded


def _with_frames(file: IO[bytes], images: list[Image]) -> Iterator[tuple[Image, bytes]]:
    from concurrent.futures import ThreadPoolExecutor

    from wheelkiln.machine import available_cpus

    with ThreadPoolExecutor(available_cpus()) as pool:
        for batch in _batches(images):
            plain = (fatbin.contents(file, i) if can_recompress(i) else b"" for i in batch)
            yield from zip(batch, pool.map(_frame, plain), strict=True)


def _batches(images: list[Image]) -> Iterator[list[Image]]:
    """As many as are held in memory at once."""
    batch: list[Image] = []
    held = 0
    for image in images:
        if batch and held + image.expanded > _BATCH_BYTES:
            yield batch
            batch, held = [], 0
        batch.append(image)
        held += image.expanded
    yield batch


def _frame(plain: bytes | bytearray) -> bytes:
    import cramjam

    return bytes(cramjam.zstd.compress(plain, level=_ZSTD_LEVEL)) if plain else b""
