"""A Value is JSON-like data in which every part knows the file and line that it came from."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from wheelkiln.config import yamlnodes
from wheelkiln.errors import Location, suggestion

# A plain JSON object, without locations.
Json = dict[str, Any]

_LONGEST_QUOTED_TEXT = 80
_ELLIPSIS = "..."


class UnknownKey(NamedTuple):
    """A key that does not belong in its object, with a hint on what was meant."""

    name: str
    location: Location
    hint: str


class Value(NamedTuple):
    """An object, list or scalar from a file, with its location.

    `fields`, `items` and `text` are empty if the data is of another type, so that a check can
    look into a value that it has not validated.
    """

    data: dict[str, Value] | list[Value] | str | float | bool | None
    location: Location
    # The keys of a YAML mapping that have no value. They are not in `data`.
    empty_keys: tuple[yamlnodes.Scalar, ...] = ()

    @property
    def fields(self) -> dict[str, Value]:
        """The fields of an object, or none if this is no object."""
        return self.data if isinstance(self.data, dict) else {}

    @property
    def items(self) -> list[Value]:
        """The items of a list, or none if this is no list."""
        return self.data if isinstance(self.data, list) else []

    @property
    def text(self) -> str:
        """The text of a string, or an empty one if this is no string."""
        return self.data if isinstance(self.data, str) else ""

    def get(self, key: str) -> Value:
        """Return a field. A missing one is null, at the location of the object that lacks it."""
        return self.fields.get(key, Value(None, self.location))

    def find_unknown_keys(self, known_keys: Collection[str]) -> list[UnknownKey]:
        """Return the keys of this object that are not among `known_keys`."""
        unknown_keys = []
        for key, field in self.fields.items():
            if key not in known_keys:
                unknown_keys.append(UnknownKey(key, field.location, suggestion(key, known_keys)))
        for empty_key in self.empty_keys:
            if empty_key.text not in known_keys:
                # YAML reads `{name: Lee, Ann}` as the name Lee and an empty key Ann.
                hint = "Between braces, quote a value that holds a comma."
                unknown_keys.append(UnknownKey(empty_key.text, empty_key.location, hint))
        return unknown_keys

    def to_plain(self) -> Any:
        """Return the data as plain dicts, lists and scalars, without locations."""
        if isinstance(self.data, dict):
            return {key: field.to_plain() for key, field in self.data.items()}
        if isinstance(self.data, list):
            return [item.to_plain() for item in self.data]
        return self.data

    def as_list(self) -> Value:
        """Return this value as a list: null becomes an empty one, and one item a list of one."""
        if isinstance(self.data, list):
            return self
        if self.data is None:
            return Value([], self.location)
        return Value([self], self.location)

    def describe(self) -> str:
        """Return how a message names this value, such as `a list`, `'MIT'` or `null`."""
        if isinstance(self.data, dict):
            return "an object"
        if isinstance(self.data, list):
            return "a list"
        if self.data is None:
            return "null"
        if not isinstance(self.data, str):
            return str(self.data).lower()
        if len(self.data) <= _LONGEST_QUOTED_TEXT:
            return repr(self.data)
        beginning = self.data[: _LONGEST_QUOTED_TEXT - len(_ELLIPSIS)]
        return repr(beginning + _ELLIPSIS)


def from_plain(data: Any, location: Location) -> Value:
    """Convert plain dicts, lists and scalars to a Value whose parts all have one location."""
    if isinstance(data, dict):
        fields = {key: from_plain(field, location) for key, field in data.items()}
        return Value(fields, location)
    if isinstance(data, list):
        items = [from_plain(item, location) for item in data]
        return Value(items, location)
    return Value(data, location)


def from_yaml(node: yamlnodes.Node) -> Value:
    """Convert a YAML node to a Value, in which every scalar is text or null.

    A key with no value counts as absent. A field's location is that of its key.
    """
    if isinstance(node, yamlnodes.Scalar):
        text = None if node.is_null else node.text
        return Value(text, node.location)
    if isinstance(node, yamlnodes.Sequence):
        items = [from_yaml(item) for item in node.items]
        return Value(items, node.location)

    fields = {}
    empty_keys = []
    for key, child in node.entries.values():
        if yamlnodes.is_null(child):
            empty_keys.append(key)
        else:
            fields[key.text] = from_yaml(child)._replace(location=key.location)
    return Value(fields, node.location, tuple(empty_keys))
