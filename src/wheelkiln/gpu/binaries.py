"""Finds the places in a wheel's member where GPU code lies."""

import os
from collections.abc import Iterator, Sequence
from typing import IO

from wheelkiln.binary import formats
from wheelkiln.binary.elf.stripping import DEBUG_PREFIXES
from wheelkiln.binary.sections import Section, Unreadable, read_at
from wheelkiln.gpu.vendors import BY_SECTION, NVIDIA, VENDORS, GpuVendor, Image

# The format of a file that is nothing but CUDA's containers.
LOOSE = NVIDIA.loose_format
SYMBOL_SECTIONS = (".symtab", ".strtab")

_BLOCK_BYTES = 1 << 20
# Blocks overlap by this much, so that the start of a container is found across their border.
_OVERLAP_BYTES = max(max(map(len, vendor.container_starts)) for vendor in VENDORS)
_MAX_FALSE_STARTS = 10_000
_MAX_EMBEDDED_IMAGES = 500_000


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


def embedded_containers(
    file: IO[bytes], file_sections: list[Section]
) -> Iterator[tuple[GpuVendor, Sequence[Image]]]:
    """Yield the vendor and the images of each container that a file has as data.

    Those lie outside the sections for GPU code, and the program hands them to the driver or to a
    linker itself. Raise Unreadable for a damaged one, or if there is too much to search.
    """
    false_starts = 0
    image_count = 0
    for area in _find_data_areas(file, file_sections):
        last_end = area.start
        for offset, vendor in _find_magic_numbers(file, area):
            if offset < last_end:  # It is part of an image.
                continue
            images: Sequence[Image] = []
            if vendor.starts_container(file, offset, area.stop):
                images = next(vendor.containers(file, offset, area.stop))
            if not images:
                false_starts += 1
                if false_starts > _MAX_FALSE_STARTS:
                    raise Unreadable(f"has over {_MAX_FALSE_STARTS:,} false starts of GPU code")
                continue
            image_count += len(images)
            if image_count > _MAX_EMBEDDED_IMAGES:
                raise Unreadable(f"has over {_MAX_EMBEDDED_IMAGES:,} GPU images")
            last_end = max(image.end for image in images)
            yield vendor, images


def _find_data_areas(file: IO[bytes], file_sections: list[Section]) -> Iterator[range]:
    """Yield the parts of a file that lie between its GPU code, symbol tables and debug info.

    Those three are most of a typical library, so leaving them out keeps the search short.
    """
    start = 0
    for section in file_sections:
        name = section.name
        if name in BY_SECTION or name in SYMBOL_SECTIONS or name.startswith(DEBUG_PREFIXES):
            yield range(start, section.start)
            start = section.end
    yield range(start, file.seek(0, os.SEEK_END))


def _find_magic_numbers(file: IO[bytes], area: range) -> Iterator[tuple[int, GpuVendor]]:
    """Yield in order each offset that has the first bytes of a container, with its vendor."""
    for block_start in area[::_BLOCK_BYTES]:
        block_size = min(_BLOCK_BYTES + _OVERLAP_BYTES, area.stop - block_start)
        block = read_at(file, block_start, block_size)
        vendors_by_offset = {}
        for vendor in VENDORS:
            for magic in vendor.container_starts:
                offset = block.find(magic)
                # A match that starts in the overlap belongs to the next block.
                while 0 <= offset < _BLOCK_BYTES:
                    vendors_by_offset[block_start + offset] = vendor
                    offset = block.find(magic, offset + 1)
        yield from sorted(vendors_by_offset.items())
