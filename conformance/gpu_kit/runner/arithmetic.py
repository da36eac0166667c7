"""The numbers that the kernels get, and those that they must give. csrc/unit.cuh is the kernel."""

import hashlib
from array import array

UNITS = 3  # Each translation unit has one kernel.
COUNT = 20_001  # It covers the whole table, and leaves the last block of threads partly idle.


def _noise(seed: bytes, count: int) -> list[int]:
    return array("I", hashlib.shake_128(seed).digest(4 * count)).tolist()


# It repeats beyond the 32 KiB that deflate looks back, so zstd saves bytes and deflate does not.
TABLE = 2 * _noise(b"table", 9_000)
INPUTS = _noise(b"inputs", COUNT)


def expected(unit: int, torch_minor: int) -> list[int]:
    """Return the results of a unit's kernel, in the build for that minor version of torch."""
    salt = torch_minor if unit == UNITS - 1 else 0
    results = []
    for position, value in enumerate(INPUTS):
        product = value * (2 * unit + 3) % 2**32
        mixed = product ^ (product >> 7)
        results.append((mixed + TABLE[position % len(TABLE)] + salt) % 2**32)
    return results
