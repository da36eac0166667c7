"""General kinds of value. Each reads itself from YAML and describes itself as JSON Schema."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from wheelkiln.config import yamlnodes
from wheelkiln.config.typography import QUOTES
from wheelkiln.config.yamlnodes import Node, Scalar
from wheelkiln.errors import ConfigError, Located, Problems, suggestion

T = TypeVar("T")
Schema = dict[str, Any]

ONE_LINE = r"[^\r\n]+"
# This is the inside of a character class: what "\t", "\a" or "\P" stands for in double quotes.
CONTROL_CHARACTERS = r"\x00-\x1f\x85\u2028\u2029"
ESCAPE_HINT = "In double quotes, YAML reads a backslash as an escape. Write / or use single quotes."
TEXT_OR_LIST: Schema = {"type": ["string", "number", "array"]}
SWITCH_WORDS = {
    "on": "on", "true": "on", "yes": "on", "1": "on",
    "off": "off", "false": "off", "no": "off", "0": "off",
}  # fmt: skip


def means_off(word: str) -> bool:
    """Return whether a word is off, false, no or 0, in any letter case."""
    return SWITCH_WORDS.get(word.lower()) == "off"


class Shape(ABC, Generic[T]):
    """A shape is a kind of value in YAML, such as a size. It checks a node and makes a T of it."""

    label: str  # It completes the message "KEY must be ...", and stands in the manual.
    # Whether one value is written as a list or a mapping. If not, a list in a matrix can only be
    # several values, and `--set KEY=[a]` is plain text.
    is_collection = False

    @abstractmethod
    def read(self, node: Node, key: str) -> T:
        """Return the value of a node, or raise ConfigError with every problem in it.

        `key` is what messages call the value, such as `mode` or `an item of deps`.
        """

    @abstractmethod
    def schema(self) -> Schema:
        """Return the JSON Schema with which an editor checks such a value."""

    def spell(self, value: T, typed: str) -> str:
        """Return a value as messages and the names of variants show it.

        `typed` holds the words that the value was read from, which serve unless it is text itself.
        """
        return value if isinstance(value, str) else typed

    def mismatch(self, node: Node, key: str, *hints: str | None) -> ConfigError:
        """Return the error "KEY must be LABEL, not NODE" for a node that does not have this shape.

        If no hint is passed for a scalar, not even None, one is guessed from its text.
        """
        if isinstance(node, Scalar):
            actual = repr(node.text)
            if not hints:
                hints = (_guess_typing_mistake(node),)
        elif isinstance(node, yamlnodes.Sequence):
            actual = "a list"
        else:
            actual = "a mapping"
        return ConfigError(f"{key} must be {self.label}, not {actual}.", *hints, at=node.location)

    def text_of(self, node: Node, key: str) -> str:
        """Return the text of a scalar. Raise ConfigError for a list or a mapping."""
        if isinstance(node, yamlnodes.Mapping):
            raise self.mismatch(node, key, "Quote text that starts with { or holds ': '.")
        if isinstance(node, yamlnodes.Sequence):
            raise self.mismatch(node, key)
        if not node.quoted and re.match(f"[{QUOTES}]", node.text):
            message = f"{key} starts with a curly quote, which YAML takes as part of {node.text}."
            hint = "Type straight ones. If it is part of the value, put straight ones around it."
            raise ConfigError(message, hint, at=node.location)
        return node.text

    def entries_of(self, node: Node, key: str) -> list[yamlnodes.Entry]:
        """Return the entries of a mapping, or none for a null. Raise ConfigError for the rest."""
        if isinstance(node, yamlnodes.Mapping):
            return list(node.entries.values())
        if yamlnodes.is_null(node):
            return []
        hint = None
        if isinstance(node, Scalar) and ":" in node.text:
            hint = "Put a space after the colon."
        raise self.mismatch(node, key, hint)


def _guess_typing_mistake(node: Scalar) -> str | None:
    """Return a hint for a refused scalar that shows an escape, a backslash or a list's commas."""
    if node.quoted and re.search(f"[{CONTROL_CHARACTERS}]", node.text.strip("\n")):
        return ESCAPE_HINT
    if "\\" in node.text:
        return "Write paths with /, also on Windows."
    if re.search("[,;]", node.text):
        return "Where several values are allowed, write them as a list: [a, b]"
    return None


class Text(Shape[str]):
    """This shape is text that matches a regular expression as a whole."""

    def __init__(
        self, label: str = "text", pattern: str = r"(?s).*", *, lower_case: bool = False
    ) -> None:
        """With `lower_case`, text is put in lower case before it is matched and returned."""
        self.label = label
        self._pattern = pattern
        self._lower_case = lower_case

    def read(self, node: Node, key: str) -> str:
        """Return a scalar's text, or raise ConfigError if it is not acceptable."""
        text = self.text_of(node, key)
        if self._lower_case:
            text = text.lower()
        if not self.accepts(text):
            raise self.mismatch(node, key)
        return text

    def accepts(self, text: str) -> bool:
        """Return whether the whole text matches the pattern."""
        return bool(re.fullmatch(self._pattern, text))

    def schema(self) -> Schema:
        return {"type": ["string", "number"]}


class Prose(Text):
    """This shape is text that is only shown to people, so any quotes may be part of it."""

    def read(self, node: Node, key: str) -> str:
        """Return a scalar's text with no check. Raise ConfigError for other nodes."""
        if isinstance(node, Scalar):
            return node.text
        return super().read(node, key)


class TextOrOff(Text):
    """This shape is text that matches a pattern, or a word such as off that turns a setting off."""

    def read(self, node: Node, key: str) -> str:
        """Return a scalar's text in lower case, or "" for off. Raise ConfigError for the rest."""
        text = self.text_of(node, key).lower()
        if means_off(text):
            return ""
        if not self.accepts(text):
            raise self.mismatch(node, key)
        return text

    def schema(self) -> Schema:
        return {"type": ["string", "number", "boolean"]}


class Choice(Shape[str]):
    """This shape is one of a few fixed words, in any letter case."""

    def __init__(self, *choices: str, aliases: Mapping[str, str] | None = None) -> None:
        """Take the choices, and other words for them such as {"arm64": "aarch64"}."""
        self.choices = choices
        self.label = f"{', '.join(choices[:-1])} or {choices[-1]}"
        self._choice_by_word = dict(aliases or {})
        for choice in choices:
            self._choice_by_word[choice] = choice

    def read(self, node: Node, key: str) -> str:
        """Return the choice that a scalar names, or raise ConfigError with the closest one."""
        text = self.text_of(node, key)
        if text.lower() not in self._choice_by_word:
            raise self.mismatch(node, key, suggestion(text, self.choices))
        return self._choice_by_word[text.lower()]

    def schema(self) -> Schema:
        """Return a JSON Schema that lists every word for a choice."""
        allowed: list[object] = list(self._choice_by_word)
        # An editor's YAML parser has already turned `on` and `17` into a boolean and a number.
        if "off" in self.choices:
            allowed += [True, False]
        allowed += [int(word) for word in self._choice_by_word if word.isdigit()]
        return {"enum": allowed}


class Boolean(Shape[bool]):
    """This shape is true or false, which may also be written on, yes, 1, off, no or 0."""

    label = "true or false"

    def read(self, node: Node, key: str) -> bool:
        """Return whether a scalar is a word for true. Raise ConfigError if it is for neither."""
        word = self.text_of(node, key).lower()
        if word not in SWITCH_WORDS:
            raise self.mismatch(node, key)
        return SWITCH_WORDS[word] == "on"

    def spell(self, value: bool, typed: str) -> str:
        """Return the word that was typed, in lower case, for messages and names of variants."""
        return typed.lower()

    def schema(self) -> Schema:
        return {"enum": [True, False, *SWITCH_WORDS]}


class Integer(Shape[int]):
    """This shape is a whole number with a lower bound."""

    def __init__(self, minimum: int) -> None:
        self.label = f"a whole number from {minimum}"
        self.minimum = minimum

    def read(self, node: Node, key: str) -> int:
        """Return the number in a scalar. Raise ConfigError if it is too small or too long."""
        text = self.text_of(node, key)
        if not re.fullmatch("[0-9]{1,11}", text) or int(text) < self.minimum:
            raise self.mismatch(node, key)
        return int(text)

    def schema(self) -> Schema:
        return {"type": "integer", "minimum": self.minimum}


class WithLocation(Shape[Located]):
    """This shape reads text as another does, and keeps where it was written for later errors."""

    def __init__(self, text: Shape[str]) -> None:
        self._text = text
        self.label = text.label

    def read(self, node: Node, key: str) -> Located:
        """Return the node's text, as the inner shape checks it, together with its location."""
        return Located(self._text.read(node, key), node.location)

    def schema(self) -> Schema:
        return self._text.schema()


def located_text(label: str, pattern: str, *, lower_case: bool = False) -> WithLocation:
    """Return the shape of text that must match a pattern, and that keeps its location."""
    return WithLocation(Text(label, pattern, lower_case=lower_case))


class ListOf(Shape[tuple[T, ...]]):
    """This shape is a list of values of one shape. One item may stand for a list of one."""

    is_collection = True

    def __init__(self, item: Shape[T], label: str) -> None:
        self._item = item
        self.label = label

    def read(self, node: Node, key: str) -> tuple[T, ...]:
        """Return the value of each item, or raise ConfigError with the problems of all of them."""
        problems = Problems()
        values = []
        for item in yamlnodes.flatten(node):
            with problems.gathering():
                values.append(self._item.read(item, f"an item of {key}"))
        problems.raise_any()
        return tuple(values)

    def schema(self) -> Schema:
        as_list = {"type": "array", "items": self._item.schema()}
        return {"anyOf": [as_list, self._item.schema()]}


class Named(Shape[dict[Located, T]]):
    """This shape is a mapping whose keys the user chooses, such as the names of variants."""

    label = "a mapping"

    def __init__(self, name: Shape[Located], value: Shape[T]) -> None:
        self._name = name
        self._value = value

    def read(self, node: Node, key: str) -> dict[Located, T]:
        """Return the values by name, or raise ConfigError with every bad name and bad value."""
        problems = Problems()
        values = {}
        for entry in self.entries_of(node, key):
            name = Located(entry.key.text, entry.key.location)
            with problems.gathering():
                self._name.read(entry.key, f"a name in {key}")
            with problems.gathering():
                values[name] = self._value.read(entry.value, name.text)
        problems.raise_any()
        return values

    def schema(self) -> Schema:
        return {"type": "object", "additionalProperties": or_null(self._value.schema())}


class Field(NamedTuple):
    """A field gives the shape of one key's value in a Record, and its sentence in the manual."""

    shape: Shape[Any]
    doc: str


class Record(Shape[dict[str, Any]]):
    """This shape is a mapping with known keys. A key with no value counts as absent."""

    label = "a mapping"

    def __init__(self, **fields: Field) -> None:
        self.fields = fields

    def read(self, node: Node, key: str) -> dict[str, Any]:
        """Return the values by key, or raise ConfigError with every unknown key and bad value."""
        problems = Problems()
        values = {}
        for entry in self.entries_of(node, key):
            name = entry.key.text
            if name not in self.fields:
                message = f"{name} is not a key of {key}."
                problems.add(message, self.hint_for(name), at=entry.key.location)
            elif not yamlnodes.is_null(entry.value):
                with problems.gathering():
                    values[name] = self.fields[name].shape.read(entry.value, name)
        problems.raise_any()
        return values

    def hint_for(self, unknown_key: str) -> str:
        """Return a hint that names the closest known key, or else all of them."""
        return suggestion(unknown_key, self.fields)

    def schema(self) -> Schema:
        """Return the JSON Schema of an object that may have these keys and no others."""
        properties = {}
        for name, field in self.fields.items():
            properties[name] = {"description": field.doc, **or_null(field.shape.schema())}
        return {"type": "object", "properties": properties, "additionalProperties": False}


class Unread(Shape[yamlnodes.Mapping]):
    """This shape is a mapping whose contents another part of wheelkiln checks."""

    label = "a mapping"

    def read(self, node: Node, key: str) -> yamlnodes.Mapping:
        """Return the node as it is, or raise ConfigError if it is no mapping."""
        if not isinstance(node, yamlnodes.Mapping):
            raise self.mismatch(node, key)
        return node

    def schema(self) -> Schema:
        return {"type": "object"}


def or_null(schema: Schema) -> Schema:
    """Return a JSON Schema that also allows null, which is what a key with no value has."""
    return {"anyOf": [schema, {"type": "null"}]}
