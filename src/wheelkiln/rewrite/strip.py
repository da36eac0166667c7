"""Removes the symbol tables and debug info of a wheel's libraries and programs."""

from pathlib import Path
from typing import IO, NamedTuple

from wheelkiln.binary import formats
from wheelkiln.binary.elf.stripping import Stripper
from wheelkiln.rewrite.binaries import edit_binaries
from wheelkiln.wheel.model import Wheel


class Strip(NamedTuple):
    """The step that strips a wheel's ELF binaries, in copies that it makes under `work`."""

    work: Path

    def __call__(self, wheel: Wheel) -> Wheel:
        """Return the wheel with its binaries stripped, or `wheel` itself if all of them were."""
        return edit_binaries(wheel, self.work, [formats.ELF], _strip_binary)


def _strip_binary(_name: str, file_format: str, file: IO[bytes]) -> bool:
    """Strip one file in place if it is a library or a program. Return whether it changed."""
    # An object file needs its symbols, and a file of debug info is nothing else.
    if not formats.read_binary(file, file_format):
        return False
    # This also refuses sections that overlap or run past the end, which Stripper relies on.
    if not formats.sections(file, file_format):
        return False
    return Stripper(file).strip()
