"""AMD's targets, such as gfx942, and the GPUs that the code for each runs on."""

import re
from typing import NamedTuple

from wheelkiln.gpu.model import Gpu, VendorId

# From the table of generic processors in LLVM's guide to its AMDGPU backend.
FAMILIES = {
    "gfx9-generic": (0x900, 0x902, 0x904, 0x906, 0x909, 0x90C),
    "gfx9-4-generic": (0x940, 0x941, 0x942, 0x950),
    "gfx10-1-generic": (0x1010, 0x1011, 0x1012, 0x1013),
    "gfx10-3-generic": (0x1030, 0x1031, 0x1032, 0x1033, 0x1034, 0x1035, 0x1036),
    "gfx11-generic": (0x1100, 0x1101, 0x1102, 0x1103, 0x1150, 0x1151, 0x1152, 0x1153),
    "gfx12-generic": (0x1200, 0x1201),
}
_MAJOR = r"[6-9]|[1-9][0-9]"
# A major version, a minor version and a stepping, as in gfx90a and gfx1100.
_SINGLE_GPU = re.compile(rf"gfx(?P<number>(?:{_MAJOR})[0-9][0-9a-f])")
_FAMILY = re.compile(rf"gfx(?P<major>{_MAJOR})(?:-(?P<minor>[0-9]))?-generic")


class Target(NamedTuple):
    """One kind of HIP code: for one GPU or a family of them, without features such as :xnack+."""

    number: int  # A family has the number of its first GPU.
    name: str

    def __str__(self) -> str:
        return self.name

    @property
    def vendor(self) -> VendorId:
        """The maker of the GPUs that it is for."""
        return VendorId.AMD

    @property
    def is_ptx(self) -> bool:
        """Whether the driver compiles it when it is loaded, which AMD's never does."""
        return False

    @property
    def title(self) -> str:
        """Its name for people, which is the one that compilers take too."""
        return self.name

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        """The GPUs that it runs on, from the lowest number up."""
        return tuple(Gpu(VendorId.AMD, number) for number in self._gpu_numbers)

    @property
    def preference(self) -> tuple[object, ...]:
        """A sort key. Among code that runs, the runtime loads the highest: the most specific."""
        return -len(self._gpu_numbers), self.number

    def runs_on(self, gpu: Gpu) -> bool:
        """Return whether code for this target runs on a GPU."""
        return gpu.vendor is VendorId.AMD and gpu.number in self._gpu_numbers

    @property
    def _gpu_numbers(self) -> tuple[int, ...]:
        """The numbers of a family's GPUs, or else the target's own number alone."""
        return FAMILIES.get(self.name, (self.number,))


def strip_features(target_id: str) -> str:
    """Return the name in a target ID, such as gfx90a in gfx90a:xnack+."""
    return target_id.partition(":")[0]


def find_target(target_id: str) -> Target | None:
    """Return the target in a lower-case ID such as gfx90a:xnack+ or gfx11-generic, or None."""
    name = strip_features(target_id)
    single_gpu = _SINGLE_GPU.fullmatch(name)
    if single_gpu:
        return Target(int(single_gpu["number"], 16), name)
    family = _FAMILY.fullmatch(name)
    if family:
        first_gpu = f"{family['major']}{family['minor'] or 0}0"
        return Target(int(first_gpu, 16), name)
    return None


def gfx_name(number: int) -> str:
    """Return the name of a GPU's target, such as gfx90a for 0x90A."""
    return f"gfx{number:x}"
