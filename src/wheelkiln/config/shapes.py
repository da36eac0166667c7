"""General kinds of value. Each reads itself from YAML and describes itself as JSON Schema."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from wheelkiln import console
from wheelkiln.config import yamlnodes
from wheelkiln.config.yamlnodes import Node, Scalar
from wheelkiln.errors import ConfigError, Located, Problem, Problems, suggestion

T = TypeVar("T")
Schema = dict[str, Any]

ONE_LINE = r"[^\r\n]+"
# What "\t", "\a" or "\P" stands for in double quotes.
ESCAPED = r"\x00-\x1f\x85\u2028\u2029"
ESCAPE_HINT = "In double quotes, YAML reads a backslash as an escape. Write / or use single quotes."
TEXT_OR_LIST: Schema = {"type": ["string", "number", "array"]}
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d\u201e"
SWITCH_WORDS = {
    **dict.fromkeys(("on", "true", "yes", "1"), "on"),
    **dict.fromkeys(("off", "false", "no", "0"), "off"),
}


class Shape(ABC, Generic[T]):
    label: str

    @abstractmethod
    def read(self, node: Node, key: str) -> T:
        """Raises ConfigError with every problem in `node`."""

    @abstractmethod
    def schema(self) -> Schema: ...

    def mismatch(self, node: Node, key: str, *hints: str) -> ConfigError:
        found = "a list" if isinstance(node, yamlnodes.Sequence) else "a mapping"
        if isinstance(node, Scalar):
            found, hints = repr(node.text), hints or (_likely_slip(node),)
        return ConfigError(f"{key} must be {self.label}, not {found}.", *hints, at=node.location)

    def text_of(self, node: Node, key: str) -> str:
        if not isinstance(node, Scalar):
            is_mapping = isinstance(node, yamlnodes.Mapping)
            hint = "Quote text that starts with { or holds ': '." if is_mapping else ""
            raise self.mismatch(node, key, hint)
        if not node.quoted and node.text.startswith(tuple(_CURLY_QUOTES)):
            # Only a warning, since a macro's or a variable's value may be meant so.
            message = f"{key} starts with a curly quote, which YAML takes as part of {node.text}."
            console.warn(Problem(message, node.location, ('Type a straight one: "',)))
        return node.text


def _likely_slip(node: Scalar) -> str:
    if node.quoted and re.search(f"[{ESCAPED}]", node.text.strip("\n")):
        return ESCAPE_HINT
    if "\\" in node.text:
        return "Write paths with /, also on Windows."
    if re.search("[,;]", node.text):
        return "Where several values are allowed, write them as a list: [a, b]"
    return ""


class Text(Shape[str]):
    def __init__(
        self, label: str = "text", pattern: str = r"(?s).*", *, lowers: bool = False
    ) -> None:
        self.label = label
        self._pattern, self._lowers = pattern, lowers

    def read(self, node: Node, key: str) -> str:
        text = self.text_of(node, key)
        text = text.lower() if self._lowers else text
        if not re.fullmatch(self._pattern, text):
            raise self.mismatch(node, key)
        return text

    def schema(self) -> Schema:
        return {"type": ["string", "number"]}


class Prose(Text):
    """It is only shown, so any quotes may be part of it."""

    def read(self, node: Node, key: str) -> str:
        return node.text if isinstance(node, Scalar) else super().read(node, key)


class TextOrOff(Text):
    """Gives lower-case text, and "" for off."""

    def read(self, node: Node, key: str) -> str:
        text = self.text_of(node, key).lower()
        if SWITCH_WORDS.get(text) == "off":
            return ""
        if not re.fullmatch(self._pattern, text):
            raise self.mismatch(node, key)
        return text

    def schema(self) -> Schema:
        return {"type": ["string", "number", "boolean"]}


class Choice(Shape[str]):
    def __init__(self, *choices: str, aliases: Mapping[str, str] | None = None) -> None:
        self.choices = choices
        self.label = f"{', '.join(choices[:-1])} or {choices[-1]}"
        self._meanings = {**(aliases or {}), **{choice: choice for choice in choices}}

    def read(self, node: Node, key: str) -> str:
        text = self.text_of(node, key)
        if text.lower() not in self._meanings:
            raise self.mismatch(node, key, suggestion(text, self.choices))
        return self._meanings[text.lower()]

    def schema(self) -> Schema:
        # An editor's YAML parser has already turned `on` and `17` into a boolean and a number.
        booleans = [True, False] if "off" in self.choices else []
        numbers = [int(word) for word in self._meanings if word.isdigit()]
        return {"enum": [*self._meanings, *booleans, *numbers]}


class Boolean(Shape[bool]):
    label = "true or false"

    def read(self, node: Node, key: str) -> bool:
        text = self.text_of(node, key).lower()
        if text not in SWITCH_WORDS:
            raise self.mismatch(node, key)
        return SWITCH_WORDS[text] == "on"

    def schema(self) -> Schema:
        return {"enum": [True, False, *SWITCH_WORDS]}


class Integer(Shape[int]):
    def __init__(self, minimum: int) -> None:
        self.label = f"a whole number from {minimum}"
        self._minimum = minimum

    def read(self, node: Node, key: str) -> int:
        text = self.text_of(node, key)
        if not re.fullmatch("[0-9]{1,11}", text) or int(text) < self._minimum:
            raise self.mismatch(node, key)
        return int(text)

    def schema(self) -> Schema:
        return {"type": "integer", "minimum": self._minimum}


class LocatedText(Shape[Located]):
    """Text together with its location."""

    def __init__(
        self, label: str = "text", pattern: str = r"(?s).+", *, lowers: bool = False
    ) -> None:
        self._text = Text(label, pattern, lowers=lowers)
        self.label = label

    def read(self, node: Node, key: str) -> Located:
        return Located(self._text.read(node, key), node.location)

    def schema(self) -> Schema:
        return self._text.schema()


class ListOf(Shape[tuple[T, ...]]):
    """A list, or one item standing for a list of one."""

    def __init__(self, item: Shape[T], label: str) -> None:
        self._item = item
        self.label = label

    def read(self, node: Node, key: str) -> tuple[T, ...]:
        problems = Problems()
        values = []
        for item in items_of(node):
            with problems.gathering():
                values.append(self._item.read(item, f"an item of {key}"))
        problems.raise_any()
        return tuple(values)

    def schema(self) -> Schema:
        return {"anyOf": [{"type": "array", "items": self._item.schema()}, self._item.schema()]}


class Named(Shape[dict[Located, T]]):
    """A mapping whose keys the user chooses."""

    def __init__(self, name: LocatedText, value: Shape[T]) -> None:
        self._name = name
        self.value = value
        self.label = "a mapping"

    def read(self, node: Node, key: str) -> dict[Located, T]:
        problems = Problems()
        values = {}
        for entry in entries_of(self, node, key):
            name = Located(entry.key.text, entry.key.location)
            with problems.gathering():
                self._name.read(entry.key, f"a name in {key}")
            with problems.gathering():
                values[name] = self.value.read(entry.value, name.text)
        problems.raise_any()
        return values

    def schema(self) -> Schema:
        return {"type": "object", "additionalProperties": or_empty(self.value.schema())}


class Field(NamedTuple):
    shape: Shape[Any]
    doc: str


class Record(Shape[dict[str, Any]]):
    """A mapping with known keys. A key with no value counts as absent."""

    label = "a mapping"

    def __init__(self, **fields: Field) -> None:
        self.fields = fields

    def read(self, node: Node, key: str) -> dict[str, Any]:
        problems = Problems()
        values = {}
        for name, value in entries_of(self, node, key):
            if name.text not in self.fields:
                message = f"{name.text} is not a key of {key}."
                problems.add(message, self.hint(name.text), at=name.location)
            elif not yamlnodes.is_null(value):
                with problems.gathering():
                    values[name.text] = self.fields[name.text].shape.read(value, name.text)
        problems.raise_any()
        return values

    def hint(self, unknown_key: str) -> str:
        return suggestion(unknown_key, self.fields)

    def schema(self) -> Schema:
        properties = {
            name: {"description": field.doc, **or_empty(field.shape.schema())}
            for name, field in self.fields.items()
        }
        return {"type": "object", "properties": properties, "additionalProperties": False}


class Unread(Shape[yamlnodes.Mapping]):
    """A mapping that another part of the product judges."""

    label = "a mapping"

    def read(self, node: Node, key: str) -> yamlnodes.Mapping:
        if not isinstance(node, yamlnodes.Mapping):
            raise self.mismatch(node, key)
        return node

    def schema(self) -> Schema:
        return {"type": "object"}


def items_of(node: Node) -> list[Node]:
    """Lists within lists are flattened, so that an alias can add a shared list."""
    if isinstance(node, yamlnodes.Sequence):
        return [item for child in node.items for item in items_of(child)]
    return [] if yamlnodes.is_null(node) else [node]


def entries_of(shape: Shape[Any], node: Node, key: str) -> list[yamlnodes.Entry]:
    if yamlnodes.is_null(node):
        return []
    if not isinstance(node, yamlnodes.Mapping):
        lacks_space = isinstance(node, Scalar) and ":" in node.text
        raise shape.mismatch(node, key, "Put a space after the colon." if lacks_space else "")
    return list(node.entries.values())


def or_empty(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}
