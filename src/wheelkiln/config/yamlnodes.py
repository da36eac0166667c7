"""A YAML document. Scalars stay text, and every node keeps its location."""

from __future__ import annotations

from typing import NamedTuple

from wheelkiln.errors import Location


class Scalar(NamedTuple):
    text: str
    location: Location
    quoted: bool = False
    after_bare_comma: bool = False  # as `b` in `[a,b]`, which may have meant one value

    @property
    def is_null(self) -> bool:
        return not self.quoted and self.text in ("", "~", "null", "Null", "NULL")


class Sequence(NamedTuple):
    items: tuple[Node, ...]
    location: Location


class Entry(NamedTuple):
    key: Scalar
    value: Node


class Mapping(NamedTuple):
    entries: dict[str, Entry]
    location: Location


Node = Scalar | Sequence | Mapping


def is_null(node: Node) -> bool:
    return isinstance(node, Scalar) and node.is_null
