"""Which NVIDIA driver GPU code needs. A driver is its branch's number, such as 580."""

import re

from wheelkiln.errors import ConfigError, Location

# These figures are NVIDIA's, and each is the oldest driver that will do.
# docs/reference/capabilities.md names the sources.
FOR_ZSTD = 550
FOR_THOR_AS_11 = 580
FOR_SHARING_WITH_TEGRA = 595  # of machine code, as between sm_80 and Jetson Orin
_BY_CUDA_MAJOR = {11: 450, 12: 525, 13: 580}
_BY_PTX_ISA = {
    (6, 0): 384, (6, 1): 387, (6, 2): 396, (6, 3): 400, (6, 4): 418, (6, 5): 440,
    (7, 0): 445, (7, 1): 455, (7, 2): 460, (7, 3): 465, (7, 4): 470, (7, 5): 495, (7, 6): 510,
    (7, 7): 515, (7, 8): 520,
    (8, 0): 525, (8, 1): 530, (8, 2): 535, (8, 3): 545, (8, 4): 550, (8, 5): 555, (8, 6): 565,
    (8, 7): 570, (8, 8): 575,
    (9, 0): 580, (9, 1): 590, (9, 2): 595, (9, 3): 610, (9, 4): 615,
}  # fmt: skip
# The driver of the first toolkit that knew each GPU.
_FIRST_BY_GPU = {
    70: 384, 75: 410, 80: 450, 86: 455, 87: 470, 88: 580, 89: 520, 90: 520,
    100: 570, 103: 575, 107: 615, 110: 570, 120: 570, 121: 575,
}  # fmt: skip
# The newest driver for the GPUs below each capability: Kepler, and then all before Turing.
_LAST_BELOW_GPU = {50: 470, 75: 580}
# Jetson Nano and TX2 ended earlier, with CUDA 10.2.
_LAST_BY_GPU = {53: 440, 62: 440}

_DRIVER_VERSION = re.compile(r"[rv]?(?P<branch>[1-9][0-9]{2})(\.[0-9]+){0,2}")  # 550.54.15, r550
_CUDA_VERSION = re.compile(r"(cuda[ -]?)?[1-9][0-9]?(\.[0-9]+){0,2}|cu[0-9]{2,3}")  # 12.4, cu124
_VERSION_QUERY = "nvidia-smi --query-gpu=driver_version --format=csv,noheader"


def for_cuda_major(major: int) -> int | None:
    """Return the oldest driver for that CUDA's runtime and machine code, or None if unknown."""
    return _BY_CUDA_MAJOR.get(major)


def cuda_major_under(driver: int) -> int | None:
    """Return the newest major version of CUDA that a driver runs, or None if it runs none."""
    majors = [major for major, oldest in _BY_CUDA_MAJOR.items() if oldest <= driver]
    return max(majors, default=None)


def for_toolkit(major: int) -> int:
    """Return the oldest driver for machine code from that CUDA, or 0 if it is too old to know.

    A toolkit after the table's end needs at least what the last one did.
    """
    drivers = [driver for known, driver in _BY_CUDA_MAJOR.items() if known <= major]
    return max(drivers, default=0)


def for_ptx(isa: tuple[int, int]) -> int:
    """Return the oldest driver for PTX of a version such as (8, 4), or 0 if it is too old to know.

    A version after the table's end needs at least what the last one did.
    """
    drivers = [driver for known, driver in _BY_PTX_ISA.items() if known <= isa]
    return max(drivers, default=0)


def nearest_for_gpu(number: int, driver: int) -> int:
    """Return the driver itself if it supports a GPU such as 86, and else the nearest that does."""
    last_drivers = [last for below, last in _LAST_BELOW_GPU.items() if number < below]
    if number in _LAST_BY_GPU:
        last_drivers.append(_LAST_BY_GPU[number])
    return min([max(driver, _FIRST_BY_GPU.get(number, 0)), *last_drivers])


def parse(text: str, location: Location) -> int:
    """Return the branch of a version such as 550, 550.54.15 or r550, or raise a ConfigError."""
    word = text.strip().lower()
    match = _DRIVER_VERSION.fullmatch(word)
    if match:
        return int(match["branch"])
    if _CUDA_VERSION.fullmatch(word):
        message = f"{text!r} is a CUDA version, not a driver's."
    else:
        message = f"{text!r} is not a driver version."
    hint = f"Write one such as 550 or 550.54.15. This prints a machine's: {_VERSION_QUERY}"
    raise ConfigError(message, hint, at=location)
