"""AMD's targets, and which runs where. A GPU is its name read as a number: gfx90a is 0x90A."""

import re
from typing import NamedTuple

# From the table of generic processors in LLVM's guide to its AMDGPU backend.
FAMILIES = {
    "gfx9-generic": (0x900, 0x902, 0x904, 0x906, 0x909, 0x90C),
    "gfx9-4-generic": (0x940, 0x941, 0x942, 0x950),
    "gfx10-1-generic": (0x1010, 0x1011, 0x1012, 0x1013),
    "gfx10-3-generic": (0x1030, 0x1031, 0x1032, 0x1033, 0x1034, 0x1035, 0x1036),
    "gfx11-generic": (0x1100, 0x1101, 0x1102, 0x1103, 0x1150, 0x1151, 0x1152, 0x1153),
    "gfx12-generic": (0x1200, 0x1201),
}
_PROCESSOR = re.compile(r"gfx((?:[6-9]|[1-9][0-9])[0-9][0-9a-f])")
_GENERIC = re.compile(r"gfx([6-9]|[1-9][0-9])(?:-([0-9]))?-generic")


class Target(NamedTuple):
    """A processor or a family of them, without features such as :xnack+."""

    number: int  # a family has its first GPU's
    name: str

    @property
    def is_ptx(self) -> bool:
        return False  # Nothing is compiled at load time.

    @property
    def gpus(self) -> tuple[int, ...]:
        return FAMILIES.get(self.name, (self.number,))

    def __str__(self) -> str:
        return self.name


def target_of(target_id: str) -> Target | None:
    """Of gfx942, gfx90a:xnack+ or gfx11-generic, in lower case."""
    name = target_id.partition(":")[0]
    if processor := _PROCESSOR.fullmatch(name):
        return Target(int(processor[1], 16), name)
    if family := _GENERIC.fullmatch(name):
        return Target(int(f"{family[1]}{family[2] or 0}0", 16), name)
    return None


def runs_on(target: Target, gpu: int) -> bool:
    return gpu in target.gpus


def gfx(gpu: int) -> str:
    return f"gfx{gpu:x}"
