"""NVIDIA's well-known GPUs. A GPU's number is its compute capability without the dot."""

from wheelkiln.gpu.model import Gpu, VendorId

NAMES = {
    35: "K40", 37: "K80",
    50: "GTX 750", 52: "M40, GTX 980", 53: "Jetson Nano",
    60: "P100", 61: "P40, GTX 1080", 62: "Jetson TX2",
    70: "V100", 72: "Jetson Xavier", 75: "T4, RTX 20",
    80: "A100", 86: "A10, RTX 30", 87: "Jetson Orin", 89: "L4, L40S, RTX 40",
    90: "H100, H200",
    100: "B200", 103: "B300", 107: "Rubin", 110: "Jetson Thor",
    120: "RTX 50", 121: "GB10",
}  # fmt: skip
# Jetson Thor is 10.1 before CUDA 13, and 11.0 from then on.
THOR_BEFORE_CUDA_13 = 101
THOR = 110
# The GPUs of Tegra chips, as in the Jetsons. NVIDIA names no model with 8.8, but its linkers
# treat that as they do Jetson Orin.
TEGRA = frozenset({32, 53, 62, 72, 87, 88, THOR})
# Those that share machine code with no other GPU under any driver.
EARLY_TEGRA = frozenset({32, 53, 62, 72})
# Stands for the GPUs to come, on which only plain PTX runs.
FUTURE = Gpu(VendorId.NVIDIA, 1000)

_LAST_GENERATION_OF_GROWTH = 9


def current_number(number: int) -> int:
    """Return the number that a GPU has today, given any that it has had."""
    return THOR if number == THOR_BEFORE_CUDA_13 else number


def popularity(number: int) -> int:
    """Return a guess at how many users a GPU has.

    It has twice as many with each generation up to 9.0, and few if it is a Jetson.
    """
    if number in TEGRA:
        return 1
    return 1 << min(number // 10, _LAST_GENERATION_OF_GROWTH)


def find_model(word: str) -> int | None:
    """Return the number of the GPU that is sold under a name such as A100, or None."""
    for number, names in NAMES.items():
        if word.upper() in names.upper().split(", "):
            return number
    return None
