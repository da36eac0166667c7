"""A binary's translation units, with the driver that each of their images needs."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import IO

from wheelkiln.gpu.nvidia import drivers, fatbin
from wheelkiln.gpu.nvidia.capabilities import Code
from wheelkiln.gpu.nvidia.fatbin import Image

_MOST_OPENED = 128 << 20  # expanded bytes of one binary's cubins
_ABI_VERSION, _ELF_VERSION, _FIRST_ABI_WITH_NOTES = slice(8, 9), slice(20, 24), b"\x08"
_TOOLKIT_NOTE = re.compile(rb"Cuda compilation tools, release ([0-9]{1,3})\.")

# What the headers of a unit's images say. Units of one shape are taken to be of one toolkit.
_Shape = frozenset[tuple[Code, int, tuple[int, int], int]]
_Unit = frozenset[tuple[Code, int]]
_Counted = tuple[tuple[_Unit, int], ...]


class Units:
    """Gathers those of one binary. Opening every cubin would make `size` half as slow again."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._loaded, self._relocatable = Counter[_Shape](), Counter[_Shape]()
        self._smallest_cubins: dict[_Shape, Image] = {}

    def add(self, images: list[Image], section: str) -> None:
        """Not a stub. An empty image beside full ones still loads, as `#if` leaves it."""
        if all(image.is_empty for image in images):
            return
        shape = frozenset(
            (image.code, _driver(image), image.version, image.payload.start - image.start)
            for image in images
            if image.code
        )
        (self._relocatable if section in fatbin.RELOCATABLE else self._loaded)[shape] += 1
        for cubin in (image for image in images if image.code and not image.code.is_ptx):
            if cubin.expanded < self._smallest_cubins.setdefault(shape, cubin).expanded:
                self._smallest_cubins[shape] = cubin

    def counted(self) -> tuple[_Counted, _Counted]:
        """The loaded units, and the relocatable ones."""
        floors = dict(self._toolkits_drivers())
        return _counted(self._loaded, floors), _counted(self._relocatable, floors)

    def _toolkits_drivers(self) -> Iterator[tuple[_Shape, int]]:
        """Cubins too large to open are taken to be of the newest toolkit among the others."""
        opened = newest = 0
        for shape, cubin in sorted(self._smallest_cubins.items(), key=lambda p: p[1].expanded):
            if (opened := opened + cubin.expanded) > _MOST_OPENED:
                yield shape, newest
                continue
            driver = drivers.for_toolkit(_cuda_major(fatbin.contents(self._stream, cubin)))
            newest = max(newest, driver)
            yield shape, driver


def _counted(shapes: Counter[_Shape], floors: dict[_Shape, int]) -> _Counted:
    units = Counter[_Unit]()
    for shape, count in shapes.items():
        floor = floors.get(shape, 0)
        units[frozenset((code, max(driver, floor)) for code, driver, *_ in shape)] += count
    return tuple(units.items())


def _driver(image: Image) -> int:
    is_ptx = image.code and image.code.is_ptx
    return max(drivers.for_ptx(image.version) if is_ptx else 0, drivers.FOR_ZSTD * image.is_zstd)


def _cuda_major(cubin: bytes | bytearray) -> int:
    """An older cubin has 129 for CUDA 12.9 as its ELF version. A newer one has a note."""
    if cubin[_ABI_VERSION] < _FIRST_ABI_WITH_NOTES:
        return int.from_bytes(cubin[_ELF_VERSION], "little") // 10
    note = _TOOLKIT_NOTE.search(cubin)
    return int(note[1]) if note else 0
