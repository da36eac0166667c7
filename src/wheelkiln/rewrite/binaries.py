"""Edits the binaries of a wheel in working copies, for the steps that strip or drop code."""

import hashlib
import shutil
from collections.abc import Callable, Container
from pathlib import Path
from typing import IO

from wheelkiln import console
from wheelkiln.binary.formats import HEAD_BYTES
from wheelkiln.binary.sections import Unreadable
from wheelkiln.files import open_for_writing
from wheelkiln.gpu import binaries
from wheelkiln.wheel import checksums
from wheelkiln.wheel.members import Marked, Packed, Source, opened
from wheelkiln.wheel.model import Wheel

# Takes a member's name, its format and its open file, and returns whether it changed the file.
Edit = Callable[[str, str, IO[bytes]], bool]


def edit_binaries(wheel: Wheel, work: Path, formats: Container[str], edit: Edit) -> Wheel:
    """Return the wheel with `edit` applied to each member that has one of these formats.

    Members are copied into the directory `work`, and those that an earlier step left there are
    edited there. If no member changes, the result is `wheel` itself.

    `edit` may raise Unreadable before it has written anything. That member is then left alone,
    with a warning, as is one that has a checksum file beside it.
    """
    changed = {}
    for name, source in wheel.members.items():
        file_format = binaries.format_of(name, _read_head(source))
        if file_format not in formats:
            continue
        checksum_file = checksums.find_beside(name, wheel.members)
        if checksum_file:
            console.warn(console.printable(checksums.describe_left_alone(name, checksum_file)))
            continue
        copy = working_copy(name, source, work)
        path = copy.path
        was_edited_before = copy is source
        with open_for_writing(path, "r+b") as file:
            try:
                if edit(name, file_format, file):
                    changed[name] = copy
            except Unreadable as fault:
                problem = console.printable(f"{name} {fault}")
                console.warn(f"{problem}. It is left alone.")
        if name not in changed and not was_edited_before:
            path.unlink()
    if not changed:
        return wheel
    return wheel._replace(members={**wheel.members, **changed})


def working_copy(name: str, source: Source, work: Path) -> Marked:
    """Return a member as a file in the directory `work`. One that lies there already stays."""
    path = work / hashlib.sha256(name.encode()).hexdigest()
    if isinstance(source, Marked) and source.path == path:
        return source
    return _copy_member(source, path)


def _read_head(source: Source) -> bytes:
    """Return as many of a member's first bytes as it takes to tell its format."""
    if isinstance(source, Packed):
        return source.archive.head(source.entry, HEAD_BYTES)
    with opened(source) as content:
        return content.stream.read(HEAD_BYTES)


def _copy_member(source: Source, path: Path) -> Marked:
    """Write a member's content to `path`, and return that file with the member's mode."""
    with opened(source) as content, open_for_writing(path, "wb") as file:
        if isinstance(source, Packed):
            source.archive.unpack(source.entry, file)
        else:
            shutil.copyfileobj(content.stream, file)
    return Marked(path, content.mode)
