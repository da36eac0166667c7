"""Packs debug info where gdb looks for it: under .build-id/, by each binary's build id."""

from collections.abc import Iterable
from pathlib import Path
from typing import cast

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import NoteSection

from wheelkiln.errors import WheelkilnError
from wheelkiln.files import replacing
from wheelkiln.wheel.deflate import LEVELS
from wheelkiln.wheel.members import opened
from wheelkiln.wheel.zipwriter import writing_zip


def write_debug_archive(wheel: Path, debug_files: Iterable[Path], epoch: int) -> Path:
    path = wheel.with_suffix(".debug.zip")
    members = {_member_name(file): file for file in debug_files}
    with (
        replacing(path) as file,
        writing_zip(file, epoch=epoch, level=LEVELS["default"]) as archive,
    ):
        for name, source in sorted(members.items()):
            with opened(source) as content:
                archive.add(name, content, lambda _chunk: None)
    return path


def _member_name(debug_file: Path) -> str:
    with debug_file.open("rb") as stream:
        for section in ELFFile(stream).iter_sections("SHT_NOTE"):
            for note in cast(NoteSection, section).iter_notes():
                if note["n_type"] == "NT_GNU_BUILD_ID":
                    return f".build-id/{note['n_desc'][:2]}/{note['n_desc'][2:]}.debug"
    raise WheelkilnError(
        f"{debug_file} has no build id.", None, "Remove --build-id=none from linkopts."
    )
