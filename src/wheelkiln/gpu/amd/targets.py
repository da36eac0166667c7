"""AMD's targets, such as gfx942, and the GPUs that the code for each runs on."""

import re
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple, Self

from wheelkiln.gpu.model import Gpu, VendorId

# From the table of generic processors in LLVM's guide to its AMDGPU backend, and from its
# GCNProcessors.td.
FAMILIES = {
    "gfx9-generic": (0x900, 0x902, 0x904, 0x906, 0x909, 0x90C),
    "gfx9-4-generic": (0x940, 0x941, 0x942, 0x950),
    "gfx10-1-generic": (0x1010, 0x1011, 0x1012, 0x1013),
    "gfx10-3-generic": (0x1030, 0x1031, 0x1032, 0x1033, 0x1034, 0x1035, 0x1036),
    "gfx11-generic": (0x1100, 0x1101, 0x1102, 0x1103, 0x1150, 0x1151, 0x1152, 0x1153, 0x1154),
    "gfx11-7-generic": (0x1170, 0x1171, 0x1172),
    "gfx12-generic": (0x1200, 0x1201),
    "gfx12-5-generic": (0x1250, 0x1251),
    "gfx13-generic": (0x1310,),
}
# Stands for the GPUs to come, on which only SPIR-V runs.
FUTURE = Gpu(VendorId.AMD, 0x10000)
FIRST_ROCM_FOR_SPIRV = "6.4"

# A GPU runs in a mode, in which each feature is on or off. The default mode comes first.
MODES = tuple(map(frozenset[str], product(("sramecc+", "sramecc-"), ("xnack-", "xnack+"))))
DEFAULT_MODE = MODES[0]

_MAJOR = r"[6-9]|[1-9][0-9]"
# A major version, a minor version and a stepping, as in gfx90a and gfx1100.
_SINGLE_GPU = re.compile(rf"gfx(?P<number>(?:{_MAJOR})[0-9][0-9a-f])")
_FAMILY = re.compile(rf"gfx(?P<major>{_MAJOR})(?:-(?P<minor>[0-9]))?-generic")


class Target(NamedTuple):
    """One kind of HIP code: for one GPU, for a family of them, or SPIR-V for all.

    Sizes and lists of targets disregard features, so only a translation unit's targets have any.
    """

    number: int  # A family has the number of its first GPU.
    name: str
    features: tuple[str, ...] = ()  # what it asks of the GPU's mode, such as xnack+

    def __str__(self) -> str:
        return self.name

    @property
    def vendor(self) -> VendorId:
        """The maker of the GPUs that it is for."""
        return VendorId.AMD

    @property
    def is_ptx(self) -> bool:
        """Whether it is compiled when it is loaded, as SPIR-V is."""
        return self == SPIRV

    @property
    def is_in_doubt(self) -> bool:
        """Whether the file cannot tell that it runs where `runs_on` says.

        That is so if it needs another mode than the default one, or if its family is unknown.
        """
        return self._is_unknown_family or not DEFAULT_MODE.issuperset(self.features)

    @property
    def title(self) -> str:
        """Its name for people, which is the one that compilers take too."""
        return self.name

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        """The GPUs that it is named after, from the lowest number up. SPIR-V has none."""
        return tuple(Gpu(VendorId.AMD, number) for number in self._gpu_numbers)

    @property
    def preference(self) -> tuple[object, ...]:
        """A sort key. Among code that runs, the runtime loads the highest: the most specific."""
        return not self.is_ptx, not self._is_unknown_family, -len(self._gpu_numbers), self.number

    def runs_on(self, gpu: Gpu) -> bool:
        """Return whether code for this target runs on a GPU, or at least may."""
        if gpu.vendor is not VendorId.AMD:
            return False
        if self.is_ptx:
            return True
        if self._is_unknown_family:  # Its name gives the major version and the first GPU.
            return gpu.number >> 8 == self.number >> 8 and gpu.number >= self.number
        return gpu.number in self._gpu_numbers

    def without_features(self) -> Self:
        """Return the same target for any mode."""
        return self._replace(features=())

    @property
    def _is_unknown_family(self) -> bool:
        """Whether it is a generic target that is newer than FAMILIES."""
        return self.name.endswith("-generic") and self.name not in FAMILIES

    @property
    def _gpu_numbers(self) -> tuple[int, ...]:
        """The numbers of a family's GPUs, or else the target's own number alone."""
        if self.is_ptx:
            return ()
        return FAMILIES.get(self.name, (self.number,))


SPIRV = Target(0xFFFF, "amdgcnspirv")  # Its number only sorts it after the others.


def features_of(target_id: str) -> tuple[str, ...]:
    """Return the features in a target ID, such as xnack+ in gfx90a:xnack+."""
    return tuple(sorted(target_id.split(":")[1:]))


def mode_with(features: Iterable[str]) -> frozenset[str]:
    """Return the mode that has these features, and is otherwise the default one."""
    stated = set(features)
    names = {feature[:-1] for feature in stated}
    return frozenset(stated | {feature for feature in DEFAULT_MODE if feature[:-1] not in names})


def strip_features(target_id: str) -> str:
    """Return the name in a target ID, such as gfx90a in gfx90a:xnack+."""
    return target_id.partition(":")[0]


def find_target(target_id: str) -> Target | None:
    """Return the target in a lower-case ID such as gfx90a:xnack+ or gfx11-generic, or None."""
    name = strip_features(target_id)
    if name == SPIRV.name:
        return SPIRV
    single_gpu = _SINGLE_GPU.fullmatch(name)
    if single_gpu:
        return Target(int(single_gpu["number"], 16), name)
    if name in FAMILIES:
        return Target(FAMILIES[name][0], name)
    family = _FAMILY.fullmatch(name)
    if family:
        first_gpu = f"{family['major']}{family['minor'] or 0}0"
        return Target(int(first_gpu, 16), name)
    return None


def gfx_name(number: int) -> str:
    """Return the name of a GPU's target, such as gfx90a for 0x90A."""
    return f"gfx{number:x}"
