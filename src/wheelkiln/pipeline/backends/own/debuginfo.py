"""Packs debug info where gdb looks for it: under .build-id/, by each binary's build id."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from wheelkiln.binary import elf
from wheelkiln.errors import WheelkilnError
from wheelkiln.files import replacing
from wheelkiln.wheel import authorship
from wheelkiln.wheel.archive import Archive
from wheelkiln.wheel.deflate import LEVELS
from wheelkiln.wheel.members import Members, Packed, opened
from wheelkiln.wheel.zipwriter import writing_zip


def write_debug_archive(wheel: Path, debug_files: Iterable[Path], epoch: int) -> Path:
    """Pack the debug files into NAME.debug.zip beside NAME.whl, and return that path.

    `epoch` is the time that every member gets, in seconds since 1970.
    """
    members = {_member_name(debug_file): debug_file for debug_file in debug_files}
    return _write_archive(wheel, members, epoch)


def join_debug_archives(wheel: Path, plain_wheels: Iterable[Path], epoch: int) -> None:
    """Give a wheel one debug archive with all that those of its members hold, if they have any."""
    with ExitStack() as stack:
        members: dict[str, Packed] = {}
        for path in filter(Path.exists, map(_archive_beside, plain_wheels)):
            archive = Archive(path, stack.enter_context(path.open("rb")))
            members |= {entry.filename: Packed(archive, entry) for entry in archive.members}
        if members:
            _write_archive(wheel, members, epoch)


def _archive_beside(wheel: Path) -> Path:
    return wheel.with_suffix(".debug.zip")


def _write_archive(wheel: Path, members: Members, epoch: int) -> Path:
    """Write the debug archive of a wheel, and return its path."""
    path = _archive_beside(wheel)
    with (
        replacing(path, may_replace=authorship.may_replace(path)) as stream,
        writing_zip(stream, epoch=epoch, level=LEVELS["default"]) as archive,
    ):
        for name, debug_file in sorted(members.items()):
            with opened(debug_file) as content:
                # This archive has no RECORD, so nothing has to hash the chunks.
                archive.add(name, content, lambda _chunk: None)
    return path


def _member_name(debug_file: Path) -> str:
    """Return the path under which gdb finds a debug file, such as .build-id/ab/cdef.debug."""
    with debug_file.open("rb") as stream:
        build_id = elf.build_id(stream)
    if not build_id:
        hint = "Remove --build-id=none from linkopts."
        raise WheelkilnError(f"{debug_file} has no build id.", hint)
    return f".build-id/{build_id[:2]}/{build_id[2:]}.debug"
