"""A binary's translation units, by the targets that each has."""

from collections import Counter
from typing import IO

from wheelkiln.gpu.amd.bundles import Image
from wheelkiln.gpu.amd.targets import Target

_Unit = frozenset[tuple[Target, int]]
_Counted = tuple[tuple[_Unit, int], ...]


class Units:
    """No image asks for a driver, and none is linked at load time."""

    def __init__(self, _stream: IO[bytes]) -> None:
        self._units = Counter[_Unit]()

    def add(self, images: list[Image], _section: str) -> None:
        if images:
            self._units[frozenset((image.code, 0) for image in images if image.code)] += 1

    def counted(self) -> tuple[_Counted, _Counted]:
        return tuple(self._units.items()), ()
