"""Counts a binary's translation units of CUDA code, with the driver that each image needs."""

import re
from collections import Counter
from typing import IO, NamedTuple

from wheelkiln.gpu.nvidia import drivers, fatbin
from wheelkiln.gpu.nvidia.capabilities import Code
from wheelkiln.gpu.nvidia.fatbin import Image

_MAX_OPENED_BYTES = 128 << 20  # of one binary's cubins, once expanded

# A cubin is an ELF file. These are fields of its header.
_ABI_VERSION_FIELD = slice(8, 9)
_ELF_VERSION_FIELD = slice(20, 24)
_FIRST_ABI_WITH_NOTES = b"\x08"
_TOOLKIT_NOTE = re.compile(rb"Cuda compilation tools, release (?P<major>[0-9]{1,3})\.")


class _Header(NamedTuple):
    """What can be told about an image without opening it."""

    code: Code
    driver: int  # the oldest that its PTX version and its compression allow
    version: tuple[int, int]
    size: int


# The headers of a unit's images. Units of one shape are taken to come from one toolkit.
_Shape = frozenset[_Header]
# The code of each image in a unit, with the oldest driver that loads it.
_Unit = frozenset[tuple[Code, int]]
_CountedUnits = tuple[tuple[_Unit, int], ...]


class UnitCounter:
    """Counts the translation units of one binary.

    Only a cubin's content names its toolkit, and opening every cubin would make `size` half as
    slow again. So units are grouped by shape, and only the smallest cubin of each is opened.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._loaded = Counter[_Shape]()
        self._relocatable = Counter[_Shape]()
        self._smallest_cubins: dict[_Shape, Image] = {}

    def add(self, images: list[Image], section: str) -> None:
        """Count the unit that has these images, unless none of them has a function.

        An empty image beside full ones does count: `#if` leaves such images, and they still load.
        """
        if all(image.is_empty for image in images):
            return
        shape = _shape_of(images)
        if section in fatbin.RELOCATABLE_SECTIONS:
            self._relocatable[shape] += 1
        else:
            self._loaded[shape] += 1
        for image in images:
            if not image.code or image.code.is_ptx:
                continue
            smallest = self._smallest_cubins.get(shape)
            if not smallest or image.expanded < smallest.expanded:
                self._smallest_cubins[shape] = image

    def totals(self) -> tuple[_CountedUnits, _CountedUnits]:
        """Return the loaded units with their counts, and then the relocatable ones."""
        toolkit_drivers = self._find_toolkit_drivers()
        loaded = _count_units(self._loaded, toolkit_drivers)
        relocatable = _count_units(self._relocatable, toolkit_drivers)
        return loaded, relocatable

    def _find_toolkit_drivers(self) -> dict[_Shape, int]:
        """Return the oldest driver that the toolkit allows, for each shape that has a cubin.

        Cubins too large to open are taken to come from the newest toolkit among the others.
        """
        toolkit_drivers = {}
        opened_bytes = 0
        newest_driver = 0
        cubins = self._smallest_cubins
        for shape in sorted(cubins, key=lambda shape: cubins[shape].expanded):
            opened_bytes += cubins[shape].expanded
            if opened_bytes > _MAX_OPENED_BYTES:
                toolkit_drivers[shape] = newest_driver
                continue
            cuda_major = _read_cuda_major(fatbin.contents(self._stream, cubins[shape]))
            toolkit_drivers[shape] = drivers.for_toolkit(cuda_major)
            newest_driver = max(newest_driver, toolkit_drivers[shape])
        return toolkit_drivers


def _shape_of(images: list[Image]) -> _Shape:
    """Return what the headers say about those images of a unit that a GPU loads."""
    headers = []
    for image in images:
        if not image.code:
            continue
        driver = drivers.for_ptx(image.version) if image.code.is_ptx else 0
        if image.is_zstd:
            driver = max(driver, drivers.FOR_ZSTD)
        headers.append(_Header(image.code, driver, image.version, image.header_size))
    return frozenset(headers)


def _count_units(shapes: Counter[_Shape], toolkit_drivers: dict[_Shape, int]) -> _CountedUnits:
    """Turn counts of shapes into counts of units, whose images need their toolkit's driver too."""
    units = Counter[_Unit]()
    for shape, count in shapes.items():
        toolkit_driver = toolkit_drivers.get(shape, 0)
        unit = frozenset((header.code, max(header.driver, toolkit_driver)) for header in shape)
        units[unit] += count
    return tuple(units.items())


def _read_cuda_major(cubin: bytes | bytearray) -> int:
    """Return the major version of the CUDA that compiled a cubin, or 0 if it does not say.

    An older cubin has 129 for CUDA 12.9 as its ELF version. A newer one has a note.
    """
    if cubin[_ABI_VERSION_FIELD] < _FIRST_ABI_WITH_NOTES:
        return int.from_bytes(cubin[_ELF_VERSION_FIELD], "little") // 10
    note = _TOOLKIT_NOTE.search(cubin)
    return int(note["major"]) if note else 0
