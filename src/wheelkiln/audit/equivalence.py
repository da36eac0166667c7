"""Whether a shrunk wheel still is the wheel that it was made from."""

from collections.abc import Iterator, Set
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import IO

from wheelkiln.binary.dynamic import read_dynamic
from wheelkiln.binary.formats import HEAD_BYTES
from wheelkiln.binary.sections import Section, Unreadable, blocks
from wheelkiln.binary.stripping import Stripper
from wheelkiln.console import printable
from wheelkiln.gpu import binaries
from wheelkiln.gpu.nvidia import fatbin
from wheelkiln.gpu.vendors import BY_SECTION, Code, Image
from wheelkiln.wheel.archive import open_archive

_Files = tuple[IO[bytes], IO[bytes]]  # the old one and the new one


def differences(old: Path, new: Path, dropped: Set[Code], unlisted: Set[str]) -> list[str]:
    """`unlisted` are RECORD and its signatures. Equal sizes and CRCs stand for equal members."""
    with open_archive(old) as before, open_archive(new) as after:
        olds, news = (
            {m.filename: m for m in archive.members if m.filename not in unlisted}
            for archive in (before, after)
        )
        found = [f"{name} is in only one of them" for name in sorted(olds.keys() ^ news.keys())]
        for name in sorted(olds.keys() & news.keys()):
            if (olds[name].CRC, olds[name].file_size) != (news[name].CRC, news[name].file_size):
                kind = binaries.format_of(name, before.head(olds[name], HEAD_BYTES))
                with before.unpacked(olds[name]) as first, after.unpacked(news[name]) as second:
                    try:
                        found += (f"{name} {d}" for d in _of_binary((first, second), kind, dropped))
                    except Unreadable as fault:
                        found.append(f"{name} {fault}")
    return list(map(printable, found))


def _of_binary(files: _Files, kind: str, dropped: Set[Code]) -> Iterator[str]:
    olds, news = (binaries.sections(file, kind) for file in files)
    if not olds:
        yield "has changed"
    if kind == "elf":
        if read_dynamic(files[0]) != read_dynamic(files[1]):
            yield "exports or imports other symbols"
        gone = {s.name for s in Stripper(files[0]).removable().values()} - {s.name for s in news}
        olds = [section for section in olds if section.name not in gone]
    if [section.name for section in olds] != [section.name for section in news]:
        yield "has other sections"
        return
    for old, new in zip(olds, news, strict=True):
        if old.name not in BY_SECTION:
            if not _are_equal(files, range(old.start, old.end), range(new.start, new.end)):
                yield f"has other bytes in {old.name}"
        elif old != new or not _has_same_images(files, old, dropped):
            yield f"has other GPU code in {old.name}"


def _has_same_images(files: _Files, section: Section, dropped: Set[Code]) -> bool:
    read = BY_SECTION[section.name].containers
    for olds, news in zip_longest(*(read(file, section.start, section.end) for file in files)):
        if olds is None or news is None:
            return False
        labels = {image.label for image in news}
        kept = [image for image in olds if image.label in labels or image.code not in dropped]
        if len(kept) != len(news) or not all(map(partial(_is_same, files), kept, news)):
            return False
    return True


def _is_same(files: _Files, old: Image, new: Image) -> bool:
    # The host code has each container's address.
    if (old.label, old.container, old.expanded) != (new.label, new.container, new.expanded):
        return False
    if isinstance(old, fatbin.Image) and isinstance(new, fatbin.Image) and old.flags != new.flags:
        first, second = fatbin.contents(files[0], old), fatbin.contents(files[1], new)
        return (old.version, first) == (new.version, second)
    return _are_equal(files, range(old.start, old.end), range(new.start, new.end))


def _are_equal(files: _Files, old: range, new: range) -> bool:
    pairs = zip(
        blocks(files[0], old.start, old.stop), blocks(files[1], new.start, new.stop), strict=True
    )
    return len(old) == len(new) and all(first == second for (_, first), (_, second) in pairs)
