"""GPU code of a chosen shape, without a compiler."""

from collections import Counter

from wheelkiln.gpu.nvidia.capabilities import parse
from wheelkiln.gpu.nvidia.coverage import Library


def library(*units, relocatable=()):
    """A unit is written `sm_80 ptx_90:575`: each image, and any driver that it needs."""
    return Library(*(tuple(Counter(map(_unit, each)).items()) for each in (units, relocatable)))


def _unit(text):
    images = (word.partition(":") for word in text.split())
    return frozenset((*parse([code]), int(driver or 0)) for code, _, driver in images)
