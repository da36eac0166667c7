"""Names with values: variables, the keys of a template, and macros."""

import re
from typing import NamedTuple

from wheelkiln.config import yamlnodes
from wheelkiln.config.flags import without_enclosed
from wheelkiln.config.shapes import SWITCH_WORDS, Schema, Shape
from wheelkiln.config.typography import refuse_pasted_characters
from wheelkiln.config.yamlnodes import Node, Scalar
from wheelkiln.errors import ConfigError, Located, Problems

# It matches an identifier, which may have a macro's parameters: NAME or NAME(a, ...).
_NAME = r"[A-Za-z_]\w*(\([\w, .]*\))?"


class _Definition(NamedTuple):
    """A definition is one macro or variable as it was written, before it is checked."""

    name: Scalar
    value: Scalar | None


class Variables(Shape[dict[str, str | None]]):
    """This shape is variables, as `{NAME: value}` or as a list of `NAME=value`."""

    label = "a mapping of names to values"
    is_collection = True
    # It finds a second NAME=value in the value of an item. One that starts with a dash holds flags.
    _second_definition = r"^(?!-).*[\s,;][A-Z_][A-Z0-9_]*="

    def read(self, node: Node, key: str) -> dict[str, str | None]:
        """Return the values by name, with None for a name that stands alone.

        Raise ConfigError with every bad name and every bad value.
        """
        problems = Problems()
        if isinstance(node, yamlnodes.Mapping):
            definitions = self._read_mapping(node, problems)
        else:
            definitions = self._read_list(node, key, problems)
        values: dict[str, str | None] = {}
        for name, value in definitions:
            with problems.gathering():
                _check_name(name, key)
                values[name.text] = self._read_value(name, value) if value else None
        problems.raise_any()
        return values

    def _read_mapping(self, node: yamlnodes.Mapping, problems: Problems) -> list[_Definition]:
        """Return the definitions in `{NAME: value}`."""
        definitions = []
        for name, value in node.entries.values():
            if not isinstance(value, Scalar):
                message = f"the value of {name.text} must be text."
                problems.add(message, "Quote it.", at=value.location)
            # This is not `is_null`, because `NULL` is C here, and not YAML's null.
            elif value.text or value.quoted:
                definitions.append(_Definition(name, value))
            else:
                with problems.gathering():
                    _check_name_without_value(name)
                definitions.append(_Definition(name, None))
        return definitions

    def _read_list(self, node: Node, key: str, problems: Problems) -> list[_Definition]:
        """Return the definitions in a list of `NAME=value`, or in one such text."""
        definitions = []
        previous_value = ""
        for item in yamlnodes.flatten(node):
            with problems.gathering():
                text = Located(self.text_of(item, key), item.location)
                refuse_pasted_characters(text)
                name_text, equals_sign, value = text.text.partition("=")
                after_bare_comma = isinstance(item, Scalar) and item.after_bare_comma
                name = Scalar(name_text, item.location, after_bare_comma=after_bare_comma)
                # [A=1,B] is two names, but [TYPES=int,float] may be one.
                if not equals_sign and previous_value and not previous_value.isdigit():
                    _check_name_without_value(name)
                previous_value = value
                if re.search(self._second_definition, without_enclosed(value)):
                    message = f"{text.text!r} may be one item of {key}, or several."
                    hint = f"Write {key} as a mapping: {{A: 1, B: 2}}"
                    raise ConfigError(message, hint, at=item.location)
                value_node = Scalar(value, item.location) if equals_sign else None
                definitions.append(_Definition(name, value_node))
        return definitions

    def _read_value(self, name: Scalar, value: Scalar) -> str:
        """Return the text of a value, or raise ConfigError if it has several lines."""
        if re.search(r"[\r\n]", value.text):
            raise ConfigError(f"the value of {name.text} must be on one line.", at=name.location)
        return self.text_of(value, name.text)

    def schema(self) -> Schema:
        return {"type": ["object", "array", "string"]}


class Macros(Variables):
    """This shape is macros, which are written as variables are. A boolean is 1 or 0."""

    # It finds a second NAME= or -DNAME, or a name after a number, which is no expression of C.
    _second_definition = r"[\s,;]([A-Za-z_]\w*=(?!=)|-D[A-Za-z_])|^[0-9.]+[\s,;]+[A-Za-z_]\w*$"

    def _read_value(self, name: Scalar, value: Scalar) -> str:
        """Return a macro's text. For `#if`, a word such as true or ON would be 0."""
        text = super()._read_value(name, value)
        if value.quoted:
            return text
        if text in ("~", "null", "Null"):
            message = f"{text} may mean that {name.text} has no value, or that it is not defined."
            hint = f"Write 1 or 0, or remove {name.text}. If the word itself is meant, quote it."
            raise ConfigError(message, hint, at=value.location)
        switch = SWITCH_WORDS.get(text.lower())
        if switch:
            return "1" if switch == "on" else "0"
        return text


def _check_name(name: Scalar, key: str) -> None:
    """Raise ConfigError unless a name is an identifier."""
    if not re.fullmatch(_NAME, name.text):
        hint = "Write NAME: value, with no -D, and quote a value that holds a comma."
        raise ConfigError(f"{name.text!r} cannot be a name in {key}.", hint, at=name.location)


def _check_name_without_value(name: Scalar) -> None:
    """Raise ConfigError if a name that stands alone may be the rest of the value before it."""
    if name.after_bare_comma and re.fullmatch(_NAME, name.text):
        raise ConfigError(
            f"YAML reads {name.text} as a name, because a comma ends the value before it.",
            "Quote that value, or put a space after the comma.",
            at=name.location,
        )
