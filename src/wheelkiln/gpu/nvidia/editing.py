"""Edits a fatbin container where it lies, so that no address in its binary changes."""

import struct
from collections.abc import Iterable, Iterator, Set
from typing import IO

from wheelkiln.binary import formats
from wheelkiln.binary.elf import ElfFile
from wheelkiln.binary.sections import move_up, read_at, zero_fill
from wheelkiln.gpu.nvidia import drivers, fatbin
from wheelkiln.gpu.nvidia.capabilities import Code
from wheelkiln.gpu.nvidia.fatbin import Image

_MAX_RECOMPRESSED_BYTES = 256 << 20
_MAX_BATCH_BYTES = 32 << 20
# Level 19 saves a further tenth, in forty times as long.
_ZSTD_LEVEL = 9
_PAYLOAD_ALIGNMENT = 8
# Older GPUs, which are Kepler and before, get no driver after 470.
_FIRST_CAPABILITY_WITH_ZSTD = 50

# The last field of a container's header: the size of all its images.
_CONTAINER_SIZE = struct.Struct("<Q")
# The fields of an image's header.
_IMAGE_HEADER_BYTES = 64
_VERSION_FIELD = slice(2, 4)
_STORED_SIZES_FIELD = slice(8, 20)  # the payload's size with its padding, and without
_FLAGS_FIELD = slice(40, 48)
_OBFUSCATION_FIELD = slice(48, 56)
_EXPANDED_SIZE_FIELD = slice(56, 64)

_KNOWN_VERSION = b"\1\1"
# The low bits describe the build. NVIDIA documents no flag, and the meaning of 0x1000000 is
# unknown. An edit copies all but the codec's unchanged.
_KNOWN_FLAGS = 0x7F | fatbin.LZ4 | fatbin.ZSTD | fatbin.SUFFIX_A | fatbin.SUFFIX_F | 0x1000000


def find_edit_obstacle(file: IO[bytes], images: list[Image]) -> str | None:
    """Return what is not understood about the container of these images, or None if all is."""
    container_start = read_at(file, images[0].container, len(fatbin.CONTAINER_START))
    if container_start != fatbin.CONTAINER_START:
        return "a header of an unknown version"
    for image in images:
        header = read_at(file, image.start, _IMAGE_HEADER_BYTES)
        if header[_VERSION_FIELD] != _KNOWN_VERSION or image.label.startswith("other"):
            return "an entry of an unknown kind"
        unknown_flags = image.flags & ~_KNOWN_FLAGS
        if unknown_flags:
            return f"an entry with the unknown flags {unknown_flags:#x}"
        if any(header[_OBFUSCATION_FIELD]):
            return "an obfuscated entry"
    return None


def keep_only(file: IO[bytes], images: list[Image], kept: list[Image]) -> None:
    """Edit the container of `images` in place, so that only those in `kept` remain."""
    _rewrite_container(file, images, [(image, None) for image in kept])


def recompress(file: IO[bytes], images: list[Image]) -> bool:
    """Store each image of a container with zstd, where that is smaller. Return whether any was."""
    return _rewrite_container(file, images, _compress_images(file, images))


def can_recompress(image: Image) -> bool:
    """Return whether an image is code that is not in zstd yet, and is small enough to expand."""
    if not image.code or image.is_zstd:
        return False
    return image.expanded <= _MAX_RECOMPRESSED_BYTES


def find_zstd_obstacle(file: IO[bytes], file_format: str, codes: Set[Code]) -> str | None:
    """Return why zstd would cost a file more than a newer driver, or None if it would not.

    `codes` are those of its images that have functions. The reason continues a sentence that starts
    with the file's name.
    """
    is_linked = file_format == formats.PE
    if file_format == formats.ELF:
        is_linked = ElfFile(file).is_loadable
    if not is_linked:
        return "may be read by a linker, and those before CUDA 12.4 know no zstd"
    # No such driver is known to skip an image in zstd, so the other images stay as they are too.
    too_old = sorted(code for code in codes if code.number < _FIRST_CAPABILITY_WITH_ZSTD)
    if too_old:
        names = ", ".join(map(str, too_old))
        return f"has {names}, for GPUs that driver {drivers.FOR_ZSTD} does not support"
    return None


def cut_off_padding(file: IO[bytes], size: int) -> None:
    """End a file of `size` bytes, which is nothing but containers, with the last of them.

    cuobjdump skips zeros between two containers, but takes those at the end for a bad header.
    """
    file.truncate(max(end for _start, end in fatbin.extents(file, 0, size)))


def _rewrite_container(
    file: IO[bytes], images: list[Image], kept: Iterable[tuple[Image, bytes | None]]
) -> bool:
    """Move the kept images to the front of their container, and fill the rest with zeros.

    `images` are all that the container has. Each kept one may come with a zstd frame, which
    replaces its payload if that saves room. Return whether the images take less room than before.
    """
    start = images[0].start
    old_end = images[-1].end
    end = start
    for image, frame in kept:
        old_size = image.end - image.start
        replacement = _pack_zstd_image(file, image, frame) if frame else None
        if replacement and len(replacement) < old_size:
            file.seek(end)
            end += file.write(replacement)
        else:
            move_up(file, image.start, image.end, to=end)
            end += old_size
    zero_fill(file, end, old_end)
    file.seek(start - _CONTAINER_SIZE.size)
    file.write(_CONTAINER_SIZE.pack(end - start))
    return end < old_end


def _pack_zstd_image(file: IO[bytes], image: Image, frame: bytes) -> bytearray:
    """Return the header and padded payload that store an image as this zstd frame."""
    header = bytearray(read_at(file, image.start, image.header_size))
    padded = frame + bytes(-len(frame) % _PAYLOAD_ALIGNMENT)
    header[_STORED_SIZES_FIELD] = struct.pack("<QI", len(padded), len(frame))
    header[_FLAGS_FIELD] = struct.pack("<Q", (image.flags & ~fatbin.LZ4) | fatbin.ZSTD)
    header[_EXPANDED_SIZE_FIELD] = struct.pack("<Q", image.expanded)
    return header + padded


def _compress_images(file: IO[bytes], images: list[Image]) -> Iterator[tuple[Image, bytes | None]]:
    """Yield each image with its content as a zstd frame, or with None if it must stay as it is."""
    from concurrent.futures import ThreadPoolExecutor

    from wheelkiln.machine import available_cpus

    with ThreadPoolExecutor(available_cpus()) as pool:
        for batch in _split_into_batches(images):
            # Only this thread reads the file, and it reads a whole batch before it yields any.
            contents = (_read_if_recompressible(file, image) for image in batch)
            frames = pool.map(_compress, contents)
            yield from zip(batch, frames, strict=True)


def _split_into_batches(images: list[Image]) -> Iterator[list[Image]]:
    """Yield the images in runs that are small enough to be held in memory at once."""
    batch: list[Image] = []
    batch_bytes = 0
    for image in images:
        if batch and batch_bytes + image.expanded > _MAX_BATCH_BYTES:
            yield batch
            batch = []
            batch_bytes = 0
        batch.append(image)
        batch_bytes += image.expanded
    yield batch


def _read_if_recompressible(file: IO[bytes], image: Image) -> bytes | bytearray | None:
    """Return the decompressed bytes of an image, or None if it cannot be stored with zstd."""
    return fatbin.contents(file, image) if can_recompress(image) else None


def _compress(content: bytes | bytearray | None) -> bytes | None:
    """Return some bytes as one zstd frame, or None if there are none."""
    import cramjam

    if not content:
        return None
    return bytes(cramjam.zstd.compress(content, level=_ZSTD_LEVEL))
