"""GPU code of a chosen shape, without a compiler."""

import random
import struct
from collections import Counter

from support.wheels import make_wheel
from wheelkiln.gpu.coverage import Library
from wheelkiln.gpu.nvidia.capabilities import parse


def library(*units, relocatable=()):
    """A unit is written `sm_80 ptx_90:575`: each image, and any driver that it needs."""
    return Library(*(tuple(Counter(map(_unit, each)).items()) for each in (units, relocatable)))


def _unit(text):
    images = (word.partition(":") for word in text.split())
    return frozenset((*parse([code]), int(driver or 0)) for code, _, driver in images)


def wheel_of(directory, units, image_bytes=2000):
    """With one loose fatbin, as `fatbin_of` makes it."""
    return make_wheel(directory, {"demo/k.fatbin": fatbin_of(units, image_bytes)})


def fatbin_of(units, image_bytes=2000, noise=random.Random.randbytes, seed=0):
    """Containers that hold the listed codes. With the default `noise`, they do not deflate."""
    dice, fatbin = random.Random(seed), b""
    for unit in units:
        entries = b"".join(_entry(code, noise(dice, image_bytes)) for code in parse(unit.split()))
        fatbin += struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries
    return fatbin


def _entry(code, noise):
    payload = (b".entry" if code.is_ptx else b".text.").ljust(24, b"\0") + noise
    flags = {"": 0, "a": 0x100000, "f": 0x200000}[code.suffix]
    kind = 1 if code.is_ptx else 2
    return (
        struct.pack("<2HIQ12xI8xQ16x", kind, 0x101, 64, len(payload), code.number, flags) + payload
    )
