"""What the formats have in common."""

from collections.abc import Iterator
from typing import IO, NamedTuple

_BLOCK = 1 << 20


class Unreadable(Exception):
    """The text says why, and goes after the name of the file."""


class Section(NamedTuple):
    name: str
    start: int
    end: int


def blocks(file: IO[bytes], start: int, end: int) -> Iterator[tuple[int, bytes]]:
    """Each with its offset. The file may be used between them."""
    for at in range(start, end, _BLOCK):
        yield at, read_at(file, at, min(_BLOCK, end - at))


def zero_fill(file: IO[bytes], start: int, end: int) -> None:
    file.seek(start)
    file.writelines(bytes(min(_BLOCK, end - at)) for at in range(start, end, _BLOCK))


def move_up(file: IO[bytes], start: int, end: int, to: int) -> None:
    for at, block in blocks(file, start, end) if to != start else ():
        file.seek(to + at - start)
        file.write(block)


def read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def after_padding(file: IO[bytes], offset: int, end: int) -> int:
    """Where the zeros from `offset` on end."""
    file.seek(offset)
    while offset < end and (block := file.read(min(4096, end - offset))):
        if rest := block.lstrip(b"\0"):
            return offset + len(block) - len(rest)
        offset += len(block)
    return end
