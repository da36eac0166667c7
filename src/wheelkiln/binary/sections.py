"""What the formats have in common."""

from typing import NamedTuple


class Unreadable(Exception):
    """The text says why, and goes after the name of the file."""


class Section(NamedTuple):
    name: str
    start: int
    end: int
