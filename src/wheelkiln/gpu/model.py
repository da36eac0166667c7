"""What a GPU is: a vendor, and a number in that vendor's scheme."""

from enum import IntEnum
from typing import NamedTuple


class VendorId(IntEnum):
    """A maker of GPUs. Reports list the makers in this order."""

    NVIDIA = 1
    AMD = 2


class Gpu(NamedTuple):
    """All GPUs that run the same code, such as those of compute capability 8.6.

    GPUs sort by vendor, and then by number.
    """

    vendor: VendorId
    number: int  # 86 for NVIDIA's capability 8.6, and 0x942 for AMD's target gfx942
