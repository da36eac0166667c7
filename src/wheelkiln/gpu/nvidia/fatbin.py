"""Reads the containers in which CUDA keeps GPU code.

A container holds the images of one translation unit, each after a header of its own.
docs/explanation/size.md has the layouts.
"""

import struct
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from wheelkiln.binary.sections import Unreadable, after_padding
from wheelkiln.gpu.nvidia.capabilities import Code

MAGIC = b"\x50\xed\x55\xba"
CONTAINER_START = MAGIC + b"\1\0\x10\0"  # with version 1, and a header of 16 bytes
MAX_IMAGES = 500_000
# The sections that hold containers. Windows cuts their names to eight letters.
LOADED_SECTIONS = (".nv_fatbin", ".nv_fatb")
RELOCATABLE_SECTIONS = ("__nv_relfatbin", "__nv_rel")

# The flags of an image.
LZ4 = 0x2000
ZSTD = 0x8000
SUFFIX_A = 0x100000
SUFFIX_F = 0x200000

# The kinds of image.
_PTX = 1
_CUBIN = 2
_LTO = 8

_CONTAINER_HEADER = struct.Struct("<4s2xHQ")
_IMAGE_HEADER = struct.Struct("<H2xIQI4xHHI8xQ8xQ")
_PLAUSIBLE_CAPABILITIES = range(10, 1000)
_MAX_PLAUSIBLE_HEADER_BYTES = 64 << 10
# A stub is an image without functions: a few kilobytes of headers. Larger ones are not opened.
_MAX_STUB_BYTES = 16 << 10


class Image(NamedTuple):
    """The code for one capability in a container, and its place in the file."""

    label: str  # such as sm_80, ptx_90 or lto_90
    code: Code | None  # None for what no GPU loads
    container: int  # the offset of its container
    start: int  # the offset of its header
    end: int
    version: tuple[int, int]  # of the PTX ISA, or of the cubin format
    flags: int
    payload: range  # where its stored bytes lie in the file
    expanded: int  # its size once decompressed
    is_empty: bool = False  # whether it has no functions

    @property
    def is_zstd(self) -> bool:
        """Whether it is compressed with zstd."""
        return bool(self.flags & ZSTD)

    @property
    def header_size(self) -> int:
        """The number of bytes before its payload."""
        return self.payload.start - self.start

    @property
    def shares_stream(self) -> bool:
        """Whether it is compressed together with other images, which it never is in a fatbin."""
        return False

    @property
    def target_id(self) -> None:
        """The target with its features, which only AMD's images have."""
        return None

    @property
    def features(self) -> tuple[str, ...]:
        """What it asks of the GPU's mode, which is nothing."""
        return ()


def starts_container(stream: IO[bytes], offset: int, end: int) -> bool:
    """Return whether CONTAINER_START in a binary's data starts a container.

    Programs that make containers have those bytes as a constant, which no image's header follows.
    """
    first_image = offset + _CONTAINER_HEADER.size
    if first_image + _IMAGE_HEADER.size > end:
        return False
    _magic, _header_size, size = _read_header(_CONTAINER_HEADER, stream, offset, end)
    kind, header_size, _, _, _, _, number, _, _ = _read_header(
        _IMAGE_HEADER, stream, first_image, end
    )
    return (
        kind > 0
        and _IMAGE_HEADER.size <= header_size <= min(size, _MAX_PLAUSIBLE_HEADER_BYTES)
        and number in _PLAUSIBLE_CAPABILITIES
    )


def containers(stream: IO[bytes], start: int, end: int) -> Iterator[list[Image]]:
    """Yield the images of each container between two offsets, or raise Unreadable."""
    count = 0
    for container, container_end in extents(stream, start, end):
        _magic, header_size, _size = _read_header(_CONTAINER_HEADER, stream, container, end)
        count += 1  # The container counts too, so that empty ones reach the limit.

        images = []
        offset = container + header_size
        while offset < container_end and count <= MAX_IMAGES:
            image = _read_image(stream, container, offset, container_end)
            images.append(image)
            count += 1
            offset = image.end
        if count > MAX_IMAGES:
            raise Unreadable(f"has over {MAX_IMAGES:,} GPU images")
        yield images


def extents(stream: IO[bytes], start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield where each container between two offsets starts and ends, or raise Unreadable."""
    container = after_padding(stream, start, end)
    while container < end:
        magic, header_size, size = _read_header(_CONTAINER_HEADER, stream, container, end)
        container_end = container + header_size + size
        if magic != MAGIC or header_size < _CONTAINER_HEADER.size or container_end > end:
            raise Unreadable(f"has a corrupt fatbin header at byte {container:,}")
        yield container, container_end
        container = after_padding(stream, container_end, end)


def _read_header(
    layout: struct.Struct, stream: IO[bytes], offset: int, end: int
) -> tuple[Any, ...]:
    """Return the fields of the header at `offset`. Raise Unreadable if it reaches past `end`."""
    stream.seek(offset)
    header = stream.read(min(layout.size, end - offset))
    if len(header) < layout.size:
        raise Unreadable(f"has a fatbin header that is cut off at byte {offset:,}")
    return layout.unpack(header)


def _read_image(stream: IO[bytes], container: int, start: int, container_end: int) -> Image:
    """Return the image at the offset `start`, in the container at the offset `container`."""
    kind, header_size, padded_size, compressed_size, minor, major, number, flags, plain_size = (
        _read_header(_IMAGE_HEADER, stream, start, container_end)
    )
    payload_start = start + header_size
    end = payload_start + padded_size
    if (
        header_size < _IMAGE_HEADER.size
        or end > container_end
        or compressed_size > padded_size
        or number not in _PLAUSIBLE_CAPABILITIES
    ):
        raise Unreadable(f"has a corrupt fatbin entry at byte {start:,}")

    label, code = _identify_image(kind, number, flags)
    payload = range(payload_start, payload_start + (compressed_size or padded_size))
    expanded = plain_size if flags & (LZ4 | ZSTD) else len(payload)
    image = Image(label, code, container, start, end, (major, minor), flags, payload, expanded)
    may_be_stub = max(plain_size, padded_size) <= _MAX_STUB_BYTES
    if code and may_be_stub and not _has_functions(code, contents(stream, image)):
        return image._replace(is_empty=True)
    return image


def _identify_image(kind: int, number: int, flags: int) -> tuple[str, Code | None]:
    """Return the label for an image with these header fields, and its code if a GPU loads it."""
    if flags & SUFFIX_A:
        suffix = "a"
    elif flags & SUFFIX_F:
        suffix = "f"
    else:
        suffix = ""
    if kind in (_PTX, _CUBIN):
        code = Code(number, suffix, is_ptx=kind == _PTX)
        return str(code), code
    prefix = "lto" if kind == _LTO else "other"
    return f"{prefix}_{number}{suffix}", None


def _has_functions(code: Code, content: bytes | bytearray) -> bool:
    """Return whether the decompressed bytes of a PTX file or a cubin hold any function."""
    if code.is_ptx:
        return b".entry" in content or b".func" in content
    return b".text." in content


def contents(stream: IO[bytes], image: Image) -> bytes | bytearray:
    """Return the decompressed bytes of an image, or raise Unreadable.

    The caller must mind `image.expanded`, since that many bytes are allocated.
    """
    stream.seek(image.payload.start)
    # Compression adds little to what it cannot shrink, so a longer payload is corrupt anyway.
    payload = stream.read(min(len(image.payload), 2 * image.expanded + _MAX_STUB_BYTES))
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
