"""The GPUs that people know, by target."""

_NAMES_AND_YEARS = {
    0x900: ("MI25, RX Vega", 2017),
    0x906: ("MI50, Radeon VII", 2018),
    0x908: ("MI100", 2020),
    0x90A: ("MI210, MI250", 2022),
    0x942: ("MI300, MI325", 2023),
    0x950: ("MI350, MI355", 2025),
    0x1010: ("RX 5700", 2019),
    0x1030: ("RX 6800, RX 6900", 2020),
    0x1031: ("RX 6700", 2021),
    0x1032: ("RX 6600", 2021),
    0x1100: ("RX 7900, W7900", 2022),
    0x1101: ("RX 7700, RX 7800", 2023),
    0x1102: ("RX 7600", 2023),
    0x1103: ("Radeon 780M", 2023),
    0x1150: ("Radeon 890M", 2024),
    0x1151: ("Radeon 8060S", 2025),
    0x1200: ("RX 9060", 2025),
    0x1201: ("RX 9070", 2025),
}
NAMES = {gpu: names for gpu, (names, _) in _NAMES_AND_YEARS.items()}


def popularity(gpu: int) -> int:
    """A guess at how many users it has: twice as many with each year, up to 2023."""
    _, year = _NAMES_AND_YEARS.get(gpu, ("", 2015))
    return 1 << min(year, 2023) - 2015


def gpu_named(word: str) -> int | None:
    """Such as MI300 or rx7900."""
    spelled = {gpu: names.lower().replace(" ", "").split(",") for gpu, names in NAMES.items()}
    return next((gpu for gpu in spelled if word.lower() in spelled[gpu]), None)
