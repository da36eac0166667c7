"""Sections and other ranges of bytes in a binary of any format, and how to read and edit them."""

from collections.abc import Iterator
from typing import IO, NamedTuple

_BLOCK_BYTES = 1 << 20
_PADDING_READ_BYTES = 4096


class Unreadable(Exception):
    """A binary is damaged, or of a kind that is not read.

    The message continues a sentence that starts with the file's name: "is a corrupt ELF file".
    """


class Section(NamedTuple):
    """A named part of a binary. `start` and `end` are offsets in the file."""

    name: str
    start: int
    end: int


def decode_name(raw: bytes) -> str:
    """Return a name from a binary as text, even if it is not valid UTF-8."""
    return raw.decode(errors="replace")


def round_up(offset: int, alignment: int) -> int:
    """Return the first multiple of `alignment` that is not below `offset`."""
    return offset + -offset % max(alignment, 1)


def read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    """Return `size` bytes from `offset` on, or fewer if the file ends first."""
    file.seek(offset)
    return file.read(size)


def blocks(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    """Yield the bytes from `start` to `end` in blocks. The file may be used between them."""
    for offset in range(start, end, _BLOCK_BYTES):
        yield read_at(file, offset, min(_BLOCK_BYTES, end - offset))


def zero_fill(file: IO[bytes], start: int, end: int) -> None:
    """Overwrite the bytes from `start` to `end` with zeros."""
    file.seek(start)
    for offset in range(start, end, _BLOCK_BYTES):
        file.write(bytes(min(_BLOCK_BYTES, end - offset)))


def move_up(file: IO[bytes], start: int, end: int, to: int) -> None:
    """Copy the bytes from `start` to `end` to the earlier offset `to`. The two may overlap."""
    if to == start:
        return
    for number, block in enumerate(blocks(file, start, end)):
        file.seek(to + number * _BLOCK_BYTES)
        file.write(block)


def after_padding(file: IO[bytes], offset: int, end: int) -> int:
    """Return where the first byte from `offset` on lies that is not zero, or else `end`."""
    file.seek(offset)
    while offset < end:
        block = file.read(min(_PADDING_READ_BYTES, end - offset))
        if not block:
            break
        rest = block.lstrip(b"\0")
        if rest:
            return offset + len(block) - len(rest)
        offset += len(block)
    return end
