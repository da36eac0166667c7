"""Flags that choose the build machine's own CPU or GPUs, and a wheel's list of those it got.

wheelkiln notes such flags in each binary that it links. The list is for what no binary can say:
the flags of code that another tool built, and how the GPUs were chosen.
"""

import re
from collections.abc import Iterable

from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.wheelfile import WheelFile

_LIST = "wheelkiln-native.txt"  # It lies in .dist-info, and has one flag on each line.

# These are the spellings of gcc and clang, rustc, Intel's compilers and NVIDIA's HPC compilers.
_FOR_OWN_CPU = re.compile(
    r"-m(arch|cpu)=native(\+[\w+-]+)?|(-C)?target-cpu=native|-xHost|-xHOST|-tp=(native|host)"
)
# These are the spellings of nvcc and of clang.
_FOR_OWN_GPUS = re.compile(r"(-arch|--gpu-architecture|--offload-arch|--cuda-gpu-arch)=native")


def is_for_own_cpu(flag: str) -> bool:
    """Return whether a flag asks for the instructions of the CPU that the compiler runs on."""
    return bool(_FOR_OWN_CPU.fullmatch(flag))


def is_for_own_gpus(flag: str) -> bool:
    """Return whether a flag asks for code for the GPUs of the machine that the compiler runs on."""
    return bool(_FOR_OWN_GPUS.fullmatch(flag))


def with_native_flags(wheel: Wheel, flags: Iterable[str]) -> Wheel:
    """Return the wheel with a list of these flags. Without flags or binaries, it stays as it is."""
    text = "".join(f"{flag}\n" for flag in sorted(set(flags)))
    if not text or wheel.name.platforms == ["any"]:
        return wheel
    return wheel._replace(members={**wheel.members, f"{wheel.dist_info}/{_LIST}": text.encode()})


def read_native_flags(wheel: WheelFile) -> list[str]:
    """Return the flags on a wheel's list. Most wheels have no list."""
    content = wheel.read_member(f"{wheel.dist_info}/{_LIST}") or b""
    return content.decode(errors="replace").splitlines()
