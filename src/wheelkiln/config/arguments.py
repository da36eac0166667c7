"""Values that a tool gets as they are typed: flags, commands and variables."""

import re
import shlex
from itertools import pairwise

from wheelkiln import console
from wheelkiln.config import yamlnodes
from wheelkiln.config.shapes import (
    ONE_LINE,
    TEXT_OR_LIST,
    ListOf,
    LocatedText,
    Schema,
    Shape,
    items_of,
)
from wheelkiln.config.yamlnodes import Node, Scalar
from wheelkiln.errors import ConfigError, Located, Location, Problem, Problems


def split_command(text: str, location: Location) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        message = f"cannot be split into words: {str(error).lower()}."
        raise ConfigError(message, at=location) from None


class Flags(Shape[tuple[Located, ...]]):
    """Each list item is one argument. A single text with spaces is split as a shell would."""

    label = "a list of flags"
    _list = ListOf(LocatedText("a flag on one line", ONE_LINE), label)

    def read(self, node: Node, key: str) -> tuple[Located, ...]:
        if isinstance(node, Scalar) and re.search(r"\s", node.text):
            _warn_of_lost_backslash(node)
        return self.words(node, key)

    def words(self, node: Node, key: str) -> tuple[Located, ...]:
        if isinstance(node, Scalar) and re.search(r"\s", self.text_of(node, key)):
            parts = (
                Scalar(w, node.location, True) for w in split_command(node.text, node.location)
            )
            node = yamlnodes.Sequence(tuple(parts), node.location)
        _refuse_split_flag([item for item in items_of(node) if isinstance(item, Scalar)])
        return self._list.read(node, key)

    def schema(self) -> Schema:
        return TEXT_OR_LIST


def _warn_of_lost_backslash(node: Scalar) -> None:
    """Before a letter it escapes nothing, so it was meant to stay."""
    if any(re.findall(r"""'[^']*'|"(?:\\.|[^"\\])*"|(\\\w)|\\.""", node.text)):
        message = f"{node.text} is split as a shell would, which drops a backslash."
        hint = "Write paths with /, or write the flags as a list."
        console.warn(Problem(message, node.location, (hint,)))


def _refuse_split_flag(flags: list[Scalar]) -> None:
    for index, (flag, following) in enumerate(pairwise(flags)):
        takes_commas = flag.text.startswith("-X") or not following.text.startswith("-")
        if flag.text in ("-Wl", "-Wa", "-Wp") or (takes_commas and following.after_bare_comma):
            parts = [flag.text, following.text]
            for later in flags[index + 2 :]:
                if not later.after_bare_comma:
                    break
                parts.append(later.text)
            message = f"YAML splits {','.join(parts)} at its commas, into {len(parts)} flags."
            raise ConfigError(message, f'Quote it: "{",".join(parts)}"', at=flag.location)


class Command(Shape[tuple[str, ...]]):
    label = "a command"

    def read(self, node: Node, key: str) -> tuple[str, ...]:
        if not (words := tuple(word.text for word in Flags().words(node, key))):
            raise self.mismatch(node, key)
        return words

    def schema(self) -> Schema:
        return TEXT_OR_LIST


class Variables(Shape[dict[str, str | None]]):
    """`{NAME: value}`, or a list of `NAME=value`. A name alone has the value None."""

    label = "a mapping of names to values"
    _NAME = r"[A-Za-z_]\w*(\([\w, .]*\))?"

    def read(self, node: Node, key: str) -> dict[str, str | None]:
        problems = Problems()
        values: dict[str, str | None] = {}
        for name, value in self._pairs(node, key):
            if not re.fullmatch(self._NAME, name.text):
                hint = "Write NAME: value, with no -D, and quote a value that holds a comma."
                problems.add(f"{name.text!r} cannot be a name in {key}.", hint, at=name.location)
            elif value is None and name.after_bare_comma and isinstance(node, yamlnodes.Mapping):
                problems.add(
                    f"YAML reads {name.text} as a name, because a comma ends the value before it.",
                    "Quote that value, or put a space after the comma.",
                    at=name.location,
                )
            elif value and re.search(r"[\r\n]", value):
                problems.add(f"the value of {name.text} must be on one line.", at=name.location)
            values[name.text] = value
        problems.raise_any()
        return values

    def _pairs(self, node: Node, key: str) -> list[tuple[Scalar, str | None]]:
        if isinstance(node, yamlnodes.Mapping):
            return [(name, self._value(name, value)) for name, value in node.entries.values()]
        pairs: list[tuple[Scalar, str | None]] = []
        for item in items_of(node):
            name, equals, text = self.text_of(item, key).partition("=")
            pairs.append((Scalar(name, item.location), text if equals else None))
        return pairs

    def _value(self, name: Scalar, node: Node) -> str | None:
        if not isinstance(node, Scalar):
            message = f"the value of {name.text} must be text."
            raise ConfigError(message, "Quote it.", at=node.location)
        # `NULL` is C, not YAML's null.
        return self.text_of(node, name.text) if node.text or node.quoted else None

    def schema(self) -> Schema:
        return {"type": ["object", "array", "string"]}
