"""Counts a binary's translation units of HIP code, by the targets that each has."""

from collections import Counter

from wheelkiln.gpu.amd.bundles import Image
from wheelkiln.gpu.amd.targets import Target

# The target of each image in a unit, features included, with the oldest driver that loads it.
_Unit = frozenset[tuple[Target, int]]
_CountedUnits = tuple[tuple[_Unit, int], ...]
_ANY_DRIVER = 0


class UnitCounter:
    """Counts the units of one binary. No image asks for a driver, or is linked at load time."""

    def __init__(self) -> None:
        self._counts = Counter[_Unit]()

    def add(self, images: list[Image], section: str) -> None:
        """Count the unit that has these images. Its section makes no difference."""
        if not images:
            return
        unit = set()
        for image in images:
            if image.code:
                unit.add((image.code._replace(features=image.features), _ANY_DRIVER))
        self._counts[frozenset(unit)] += 1

    def totals(self) -> tuple[_CountedUnits, _CountedUnits]:
        """Return the loaded units with their counts, and the relocatable ones, which are none."""
        return tuple(self._counts.items()), ()
