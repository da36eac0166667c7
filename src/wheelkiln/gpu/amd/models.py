"""AMD's well-known GPUs. A GPU's number is its target read as hexadecimal: gfx90a is 0x90A."""

from typing import NamedTuple


class _Model(NamedTuple):
    """The names that the GPUs of one target are sold under, and their year."""

    names: str
    year: int


_MODELS = {
    0x900: _Model("MI25, RX Vega", 2017),
    0x906: _Model("MI50, Radeon VII", 2018),
    0x908: _Model("MI100", 2020),
    0x90A: _Model("MI210, MI250", 2022),
    0x942: _Model("MI300, MI325", 2023),
    0x950: _Model("MI350, MI355", 2025),
    0x1010: _Model("RX 5700", 2019),
    0x1030: _Model("RX 6800, RX 6900", 2020),
    0x1031: _Model("RX 6700", 2021),
    0x1032: _Model("RX 6600", 2021),
    0x1100: _Model("RX 7900, W7900", 2022),
    0x1101: _Model("RX 7700, RX 7800", 2023),
    0x1102: _Model("RX 7600", 2023),
    0x1103: _Model("Radeon 780M", 2023),
    0x1150: _Model("Radeon 890M", 2024),
    0x1151: _Model("Radeon 8060S", 2025),
    0x1200: _Model("RX 9060", 2025),
    0x1201: _Model("RX 9070", 2025),
}
NAMES = {number: model.names for number, model in _MODELS.items()}

_YEAR_OF_UNKNOWN_GPUS = 2015
_LAST_YEAR_OF_GROWTH = 2023


def popularity(number: int) -> int:
    """Return a guess at how many users a GPU has: twice as many with each year, up to 2023."""
    model = _MODELS.get(number)
    if not model:
        return 1
    return 1 << (min(model.year, _LAST_YEAR_OF_GROWTH) - _YEAR_OF_UNKNOWN_GPUS)


def find_model(word: str) -> int | None:
    """Return the number of the GPU that is sold under a name such as MI300 or rx7900, or None."""
    for number, names in NAMES.items():
        if word.lower() in names.lower().replace(" ", "").split(","):
            return number
    return None
