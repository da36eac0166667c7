"""Which NVIDIA driver GPU code needs. A driver is its branch's number, such as 580."""

import re

from wheelkiln.errors import ConfigError, Location

# Both tables, and this, are NVIDIA's. docs/reference/capabilities.md names the sources.
FOR_ZSTD = 550
_BY_CUDA_MAJOR = {11: 450, 12: 525, 13: 580}
_BY_PTX_ISA = {
    (6, 0): 384, (6, 1): 387, (6, 2): 396, (6, 3): 400, (6, 4): 418, (6, 5): 440,
    (7, 0): 445, (7, 1): 455, (7, 2): 460, (7, 3): 465, (7, 4): 470, (7, 5): 495, (7, 6): 510,
    (7, 7): 515, (7, 8): 520,
    (8, 0): 525, (8, 1): 530, (8, 2): 535, (8, 3): 545, (8, 4): 550, (8, 5): 555, (8, 6): 565,
    (8, 7): 570, (8, 8): 575,
    (9, 0): 580, (9, 1): 590, (9, 2): 595, (9, 3): 610, (9, 4): 615,
}  # fmt: skip
_ASK_THE_MACHINE = "nvidia-smi --query-gpu=driver_version --format=csv,noheader"


def for_cuda_major(major: int) -> int | None:
    """The oldest driver for that CUDA's runtime and machine code, if it is known."""
    return _BY_CUDA_MAJOR.get(major)


def cuda_major_under(driver: int) -> int | None:
    return max(
        (major for major, oldest in _BY_CUDA_MAJOR.items() if oldest <= driver), default=None
    )


def for_toolkit(major: int) -> int:
    """A toolkit after the table's end needs at least what the last one did."""
    return max((driver for known, driver in _BY_CUDA_MAJOR.items() if known <= major), default=0)


def for_ptx(isa: tuple[int, int]) -> int:
    return max((driver for known, driver in _BY_PTX_ISA.items() if known <= isa), default=0)


def parse(text: str, location: Location) -> int:
    """The branch of 550, 550.54.15 or r550."""
    word = text.strip().lower()
    if driver := re.fullmatch(r"[rv]?([1-9][0-9]{2})(\.[0-9]+){0,2}", word):
        return int(driver[1])
    is_cuda = re.fullmatch(r"(cuda[ -]?)?[1-9][0-9]?(\.[0-9]+){0,2}|cu[0-9]{2,3}", word)
    what = "a CUDA version, not a driver's" if is_cuda else "not a driver version"
    raise ConfigError(
        f"{text!r} is {what}.",
        f"Write one such as 550 or 550.54.15. This prints a machine's: {_ASK_THE_MACHINE}",
        at=location,
    )
