"""JSON-like data in which every part knows where it was written."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from wheelkiln.config import yamlnodes
from wheelkiln.errors import Location, suggestion


class Value(NamedTuple):
    data: dict[str, Value] | list[Value] | str | float | bool | None
    location: Location
    empty_keys: tuple[yamlnodes.Scalar, ...] = ()

    @property
    def fields(self) -> dict[str, Value]:
        return self.data if isinstance(self.data, dict) else {}

    @property
    def items(self) -> list[Value]:
        return self.data if isinstance(self.data, list) else []

    @property
    def text(self) -> str:
        return self.data if isinstance(self.data, str) else ""

    def unknown_keys(self, known: Collection[str]) -> Iterator[tuple[str, Location, str]]:
        """Each with its location and a hint. YAML reads `{name: Lee, Ann}` as an empty key Ann."""
        for key, child in self.fields.items():
            if key not in known:
                yield key, child.location, suggestion(key, known)
        for empty in self.empty_keys:
            if empty.text not in known:
                yield (
                    empty.text,
                    empty.location,
                    "Between braces, quote a value that holds a comma.",
                )

    def get(self, key: str) -> Value:
        """A missing field is null, at the location of the object that lacks it."""
        return self.fields.get(key, Value(None, self.location))

    def plain(self) -> Any:
        if isinstance(self.data, dict):
            return {key: child.plain() for key, child in self.data.items()}
        if isinstance(self.data, list):
            return [child.plain() for child in self.data]
        return self.data

    def as_list(self) -> Value:
        """One item stands for a list of one."""
        if isinstance(self.data, list):
            return self
        return Value([] if self.data is None else [self], self.location)

    def shown(self) -> str:
        if isinstance(self.data, dict | list):
            return "a list" if isinstance(self.data, list) else "an object"
        if isinstance(self.data, str):
            return repr(self.data if len(self.data) <= 80 else f"{self.data[:77]}...")
        return "null" if self.data is None else str(self.data).lower()


def from_plain(data: Any, location: Location) -> Value:
    if isinstance(data, dict):
        return Value({key: from_plain(child, location) for key, child in data.items()}, location)
    if isinstance(data, list):
        return Value([from_plain(child, location) for child in data], location)
    return Value(data, location)


def from_yaml(node: yamlnodes.Node) -> Value:
    """A key with no value counts as absent. A field's location is its key's."""
    if isinstance(node, yamlnodes.Scalar):
        return Value(None if node.is_null else node.text, node.location)
    if isinstance(node, yamlnodes.Sequence):
        return Value([from_yaml(item) for item in node.items], node.location)
    fields = {
        key.text: from_yaml(child)._replace(location=key.location)
        for key, child in node.entries.values()
        if not yamlnodes.is_null(child)
    }
    empty = tuple(key for key, child in node.entries.values() if yamlnodes.is_null(child))
    return Value(fields, node.location, empty)
