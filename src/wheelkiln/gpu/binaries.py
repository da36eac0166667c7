"""Finds the GPU code of a wheel's member."""

import os
from collections.abc import Iterator
from typing import IO

from wheelkiln.binary import formats
from wheelkiln.binary.sections import Section, Unreadable, read_at
from wheelkiln.gpu.amd import bundles
from wheelkiln.gpu.nvidia import fatbin
from wheelkiln.gpu.vendors import VENDORS, GpuVendor

LOOSE, LOOSE_BUNDLE = "fatbin", "a loose offload bundle"
_BLOCK, _LONGEST_START, _MOST_TRIES = 1 << 20, len(bundles.PLAIN), 1000


def format_of(name: str, head: bytes) -> str:
    """As `formats.format_of`, or one of two for a file that is nothing but containers."""
    if head.startswith(bundles.STARTS):
        return LOOSE_BUNDLE
    return LOOSE if head.startswith(fatbin.MAGIC) else formats.format_of(name, head)


def sections(file: IO[bytes], kind: str) -> list[Section]:
    if kind == LOOSE:
        return [Section(fatbin.LOADED[0], 0, file.seek(0, os.SEEK_END))]
    if kind == LOOSE_BUNDLE:  # rocBLAS has thousands, each for one target.
        raise Unreadable(f"is {kind}, which only its own program knows when to load")
    return formats.sections(file, kind)


def refuse_stray_containers(file: IO[bytes], fault: str) -> None:
    """For a file in which no section is known to have any: is there a whole container anyway?"""
    size = file.seek(0, os.SEEK_END)
    for tries, (vendor, start) in enumerate(_possible_starts(file, size)):
        if tries >= _MOST_TRIES or _is_container(vendor, file, start, size):
            raise Unreadable(fault)


def _possible_starts(file: IO[bytes], size: int) -> Iterator[tuple[GpuVendor, int]]:
    for start in range(0, size, _BLOCK):
        block = read_at(file, start, _BLOCK + _LONGEST_START)
        for vendor in VENDORS:
            for magic in vendor.container_starts:
                at = -1
                while 0 <= (at := block.find(magic, at + 1)) < _BLOCK:
                    yield vendor, start + at


def _is_container(vendor: GpuVendor, file: IO[bytes], start: int, end: int) -> bool:
    try:
        return not all(image.is_empty for image in next(vendor.containers(file, start, end)))
    except Unreadable:
        return False
