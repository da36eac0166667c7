"""Removes the symbol tables and debug info of a wheel's libraries and programs."""

from pathlib import Path
from typing import IO, NamedTuple

from wheelkiln.binary import formats
from wheelkiln.binary.dynamic import read_dynamic
from wheelkiln.binary.stripping import Stripper
from wheelkiln.rewrite.binaries import edited
from wheelkiln.wheel.model import Wheel


class Strip(NamedTuple):
    work: Path

    def __call__(self, wheel: Wheel) -> Wheel:
        return edited(wheel, self.work, ["elf"], _strip)


def _strip(_name: str, kind: str, file: IO[bytes]) -> bool:
    """An object file needs its symbols, and a file of debug info is nothing else."""
    return bool(read_dynamic(file) and formats.sections(file, kind)) and Stripper(file).strip()
