"""What the steps that edit binaries share."""

import hashlib
import shutil
from collections.abc import Callable, Container
from pathlib import Path
from typing import IO

from wheelkiln import console
from wheelkiln.binary.formats import HEAD_BYTES
from wheelkiln.binary.sections import Unreadable
from wheelkiln.gpu import binaries
from wheelkiln.wheel.members import Marked, Packed, Source, opened
from wheelkiln.wheel.model import Wheel

# Takes a member's name, format and file, and says whether it changed the file.
Edit = Callable[[str, str, IO[bytes]], bool]


def edited(wheel: Wheel, work: Path, formats: Container[str], edit: Edit) -> Wheel:
    """Members are copied into `work`. Those that an earlier step left there are edited there.

    `edit` may raise Unreadable, before it has written anything. If it changes no member, the
    result is `wheel` itself.
    """
    changed = {}
    for name, source in wheel.members.items():
        if (kind := binaries.format_of(name, _head(source))) not in formats:
            continue
        copy = work / hashlib.sha256(name.encode()).hexdigest()
        is_there = isinstance(source, Marked) and source.path == copy
        marked = source if is_there else _copy(source, copy)
        with copy.open("r+b") as file:
            try:
                if edit(name, kind, file):
                    changed[name] = marked
            except Unreadable as fault:
                console.warn(f"{console.printable(f'{name} {fault}')}. It is left alone.")
        if name not in changed and not is_there:
            copy.unlink()
    return wheel._replace(members={**wheel.members, **changed}) if changed else wheel


def _head(source: Source) -> bytes:
    if isinstance(source, Packed):
        return source.archive.head(source.entry, HEAD_BYTES)
    with opened(source) as content:
        return content.stream.read(HEAD_BYTES)


def _copy(source: Source, path: Path) -> Marked:
    with opened(source) as content, path.open("wb") as file:
        if isinstance(source, Packed):
            source.archive.unpack(source.entry, file)
        else:
            shutil.copyfileobj(content.stream, file)
    return Marked(path, content.mode)
