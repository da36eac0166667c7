"""Finds the places in a wheel's member where GPU code lies."""

import os
from collections.abc import Iterator
from typing import IO

from wheelkiln.binary import formats
from wheelkiln.binary.sections import Section, Unreadable, read_at
from wheelkiln.gpu.vendors import NVIDIA, VENDORS, GpuVendor

# The format of a file that is nothing but CUDA's containers.
LOOSE = NVIDIA.loose_format

_BLOCK_BYTES = 1 << 20
# Blocks overlap by this much, so that the start of a container is found across their border.
_OVERLAP_BYTES = max(max(map(len, vendor.container_starts)) for vendor in VENDORS)
_MAX_FALSE_STARTS = 1000


def format_of(name: str, head: bytes) -> str:
    """Return the format of the file that has this name and starts with the bytes `head`.

    A file that is nothing but GPU containers has a format of its own, such as fatbin.
    """
    for vendor in VENDORS:
        if head.startswith(vendor.loose_starts):
            return vendor.loose_format
    return formats.format_of(name, head)


def sections(file: IO[bytes], kind: str) -> list[Section]:
    """Return the sections of a file whose format is `kind`, as `format_of` names it."""
    for vendor in VENDORS:
        if kind == vendor.loose_format:
            return vendor.loose_sections(file)
    return formats.sections(file, kind)


def has_stray_containers(file: IO[bytes]) -> bool:
    """Return whether a whole container of GPU code lies anywhere in a file.

    This is for a file in which no section is known to hold any. One that has too many places that
    look like a container's start is taken to have a container, and is not searched to its end.
    """
    size = file.seek(0, os.SEEK_END)
    for false_starts, (vendor, start) in enumerate(_find_possible_starts(file, size)):
        if false_starts >= _MAX_FALSE_STARTS or _is_container(vendor, file, start, size):
            return True
    return False


def _find_possible_starts(file: IO[bytes], size: int) -> Iterator[tuple[GpuVendor, int]]:
    """Yield each offset that has the first bytes of a container, with that container's vendor."""
    for block_start in range(0, size, _BLOCK_BYTES):
        block = read_at(file, block_start, _BLOCK_BYTES + _OVERLAP_BYTES)
        for vendor in VENDORS:
            for magic in vendor.container_starts:
                offset = block.find(magic)
                # A match that starts in the overlap belongs to the next block.
                while 0 <= offset < _BLOCK_BYTES:
                    yield vendor, block_start + offset
                    offset = block.find(magic, offset + 1)


def _is_container(vendor: GpuVendor, file: IO[bytes], start: int, end: int) -> bool:
    """Return whether a readable container that holds some code lies at the offset `start`."""
    try:
        images = next(vendor.containers(file, start, end))
    except Unreadable:
        return False
    return any(not image.is_empty for image in images)
