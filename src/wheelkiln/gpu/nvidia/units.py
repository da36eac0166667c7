"""A binary's translation units, with the driver that each of their images needs."""

import re
from collections import Counter
from typing import IO

from wheelkiln.gpu.nvidia import drivers, fatbin
from wheelkiln.gpu.nvidia.coverage import Library, Unit
from wheelkiln.gpu.nvidia.fatbin import Image

# Expanded bytes. Past these, a unit is taken to come from the same toolkit as the one before it.
_LARGEST_OPENED, _MOST_OPENED = 64 << 20, 256 << 20
_ABI_VERSION, _ELF_VERSION, _FIRST_ABI_WITH_NOTES = slice(8, 9), slice(20, 24), b"\x08"
_TOOLKIT_NOTE = re.compile(rb"Cuda compilation tools, release ([0-9]{1,3})\.")


class Units:
    """Gathers those of one binary."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._loaded, self._relocatable = Counter[Unit](), Counter[Unit]()
        self._opened = self._cuda_major = 0

    def add(self, images: list[Image], *, is_relocatable: bool) -> None:
        """Not a stub. An empty image beside full ones still loads, as `#if` leaves it."""
        if all(image.is_empty for image in images):
            return
        floor = self._toolkits_driver(images)
        unit = frozenset((image.code, max(floor, _driver(image))) for image in images if image.code)
        (self._relocatable if is_relocatable else self._loaded)[unit] += 1

    def library(self) -> Library | None:
        library = Library(tuple(self._loaded.items()), tuple(self._relocatable.items()))
        return library if any(library) else None

    def _toolkits_driver(self, images: list[Image]) -> int:
        """One toolkit makes a whole unit, so its smallest cubin speaks for all."""
        cubins = [image for image in images if image.code and not image.code.is_ptx]
        if not cubins:
            return 0
        smallest = min(cubins, key=lambda image: image.expanded)
        if smallest.expanded <= min(_LARGEST_OPENED, _MOST_OPENED - self._opened):
            self._opened += smallest.expanded
            self._cuda_major = _cuda_major(fatbin.contents(self._stream, smallest))
        return drivers.for_toolkit(self._cuda_major)


def _driver(image: Image) -> int:
    is_ptx = image.code and image.code.is_ptx
    return max(drivers.for_ptx(image.version) if is_ptx else 0, drivers.FOR_ZSTD * image.is_zstd)


def _cuda_major(cubin: bytes | bytearray) -> int:
    """An older cubin has 129 for CUDA 12.9 as its ELF version. A newer one has a note."""
    if cubin[_ABI_VERSION] < _FIRST_ABI_WITH_NOTES:
        return int.from_bytes(cubin[_ELF_VERSION], "little") // 10
    note = _TOOLKIT_NOTE.search(cubin)
    return int(note[1]) if note else 0
