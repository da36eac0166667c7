"""Compares a shrunk wheel with its original, to prove that only what was to go has changed."""

from collections.abc import Iterator, Sequence, Set
from itertools import zip_longest
from pathlib import Path
from typing import IO, NamedTuple

from wheelkiln.binary import formats
from wheelkiln.binary.elf.stripping import Stripper
from wheelkiln.binary.sections import Section, Unreadable, blocks
from wheelkiln.console import printable
from wheelkiln.gpu import binaries
from wheelkiln.gpu.nvidia import fatbin
from wheelkiln.gpu.vendors import BY_SECTION, Code, Image
from wheelkiln.wheel.wheelfile import WheelFile, open_wheel


class _FilePair(NamedTuple):
    """One member, unpacked from the original wheel and from the shrunk one."""

    old: IO[bytes]
    new: IO[bytes]


def find_differences(
    old_path: Path, new_path: Path, dropped: Set[Code], ignored: Set[str]
) -> list[str]:
    """Return a phrase for each way in which two wheels differ that shrinking does not explain.

    The new wheel may lack debug info, symbol tables and the `dropped` GPU code, and may compress
    its GPU code differently. Members whose names are in `ignored` are not compared.
    """
    with open_wheel(old_path) as old, open_wheel(new_path) as new:
        old_names = old.members_by_name.keys() - ignored
        new_names = new.members_by_name.keys() - ignored
        differences = [f"{name} is in only one of them" for name in sorted(old_names ^ new_names)]
        for name in sorted(old_names & new_names):
            for difference in _compare_member(old, new, name, dropped):
                differences.append(f"{name} {difference}")
    return [printable(difference) for difference in differences]


def _compare_member(old: WheelFile, new: WheelFile, name: str, dropped: Set[Code]) -> list[str]:
    """Return how a member that both wheels have differs, in phrases that follow its name."""
    old_member = old.members_by_name[name]
    new_member = new.members_by_name[name]
    # Equal sizes and CRCs stand for equal members.
    if old_member.CRC == new_member.CRC and old_member.file_size == new_member.file_size:
        return []
    file_format = binaries.format_of(name, old.head(old_member, formats.HEAD_BYTES))
    differences = []
    with old.unpacked(old_member) as old_file, new.unpacked(new_member) as new_file:
        try:
            for difference in _compare_binary(_FilePair(old_file, new_file), file_format, dropped):
                differences.append(difference)
        except Unreadable as fault:
            differences.append(str(fault))
    return differences


def _compare_binary(files: _FilePair, file_format: str, dropped: Set[Code]) -> Iterator[str]:
    """Yield each difference between two versions of a binary that shrinking does not explain."""
    old_sections = binaries.sections(files.old, file_format)
    new_sections = binaries.sections(files.new, file_format)
    if not old_sections:  # No step edits a file that has none.
        yield "has changed"
    old_binary = formats.read_binary(files.old, file_format)
    new_binary = formats.read_binary(files.new, file_format)
    if old_binary != new_binary:
        yield "exports or imports other symbols"

    new_names = [section.name for section in new_sections]
    if file_format == formats.ELF:
        strippable = {section.name for section in Stripper(files.old).removable().values()}
        stripped = strippable.difference(new_names)
        old_sections = [section for section in old_sections if section.name not in stripped]
    if [section.name for section in old_sections] != new_names:
        yield "has other sections"
        return

    for old, new in zip(old_sections, new_sections, strict=True):
        if old.name in BY_SECTION:
            # GPU code is edited where it lies, so its section must not even have moved. Only a
            # loose file may have become shorter.
            has_moved = old != new and file_format != binaries.LOOSE
            if has_moved or not _has_same_gpu_code(files, old, new, dropped):
                yield f"has other GPU code in {old.name}"
        elif not _has_same_bytes(files, old, new):
            yield f"has other bytes in {old.name}"


def _has_same_gpu_code(files: _FilePair, old: Section, new: Section, dropped: Set[Code]) -> bool:
    """Return whether a section has the same containers in both files, but for `dropped` code."""
    vendor = BY_SECTION[old.name]
    old_containers = vendor.containers(files.old, old.start, old.end)
    new_containers = vendor.containers(files.new, new.start, new.end)
    for old_images, new_images in zip_longest(old_containers, new_containers):
        if old_images is None or new_images is None:
            return False
        if not _has_same_images(files, old_images, new_images, dropped):
            return False
    return True


def _has_same_images(
    files: _FilePair, old_images: Sequence[Image], new_images: Sequence[Image], dropped: Set[Code]
) -> bool:
    """Return whether a container has all its old images, but for those of `dropped` code.

    A dropped image may also have stayed, where a GPU still needs it.
    """
    new_labels = {image.label for image in new_images}
    expected = [
        image for image in old_images if image.label in new_labels or image.code not in dropped
    ]
    if len(expected) != len(new_images):
        return False
    pairs = zip(expected, new_images, strict=True)
    return all(_is_same_image(files, old, new) for old, new in pairs)


def _is_same_image(files: _FilePair, old: Image, new: Image) -> bool:
    """Return whether two images hold the same GPU code, however each is compressed."""
    if old.label != new.label or old.expanded != new.expanded:
        return False
    if old.container != new.container:  # The host code has each container's address.
        return False
    if isinstance(old, fatbin.Image) and isinstance(new, fatbin.Image) and old.flags != new.flags:
        # The flags name the codec, so this image was recompressed.
        old_contents = fatbin.contents(files.old, old)
        new_contents = fatbin.contents(files.new, new)
        return old.version == new.version and old_contents == new_contents
    return _has_same_bytes(files, old, new)


def _has_same_bytes(files: _FilePair, old: Section | Image, new: Section | Image) -> bool:
    """Return whether a part of the old file has the same bytes as a part of the new one."""
    if old.end - old.start != new.end - new.start:
        return False
    old_blocks = blocks(files.old, old.start, old.end)
    new_blocks = blocks(files.new, new.start, new.end)
    pairs = zip(old_blocks, new_blocks, strict=True)
    return all(old_block == new_block for old_block, new_block in pairs)
