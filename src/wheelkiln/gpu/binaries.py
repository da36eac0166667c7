"""Finds the GPU code of a wheel's member."""

import os
from typing import IO

from wheelkiln.binary import formats
from wheelkiln.binary.sections import Section
from wheelkiln.gpu.nvidia import fatbin

LOOSE = "fatbin"
GPU_SECTIONS = (*fatbin.LOADED, *fatbin.RELOCATABLE)


def format_of(name: str, head: bytes) -> str:
    """As `formats.format_of`, or LOOSE for a file that is nothing but containers."""
    return LOOSE if head.startswith(fatbin.MAGIC) else formats.format_of(name, head)


def sections(file: IO[bytes], kind: str) -> list[Section]:
    if kind == LOOSE:
        return [Section(fatbin.LOADED[0], 0, file.seek(0, os.SEEK_END))]
    return formats.sections(file, kind)
