"""Packs debug info where gdb looks for it: under .build-id/, by each binary's build id."""

from collections.abc import Iterable
from pathlib import Path

from wheelkiln.binary import elf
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
        if build_id := elf.build_id(stream):
            return f".build-id/{build_id[:2]}/{build_id[2:]}.debug"
    hint = "Remove --build-id=none from linkopts."
    raise WheelkilnError(f"{debug_file} has no build id.", hint)
