"""Values that a tool gets as they are typed: flags, commands and variables."""

import re
import shlex
from itertools import pairwise
from typing import NamedTuple

from wheelkiln import console
from wheelkiln.config import yamlnodes
from wheelkiln.config.shapes import ONE_LINE, TEXT_OR_LIST, ListOf, Schema, Shape, located_text
from wheelkiln.config.yamlnodes import Node, Scalar
from wheelkiln.errors import ConfigError, Located, Location, Problem, Problems

# These hand what follows their comma to the linker, the assembler and the preprocessor.
_FLAGS_THAT_NEED_A_COMMA = ("-Wl", "-Wa", "-Wp")
# It matches single quotes, double quotes, or an escape outside both. Only a backslash before a
# letter or digit is captured.
_QUOTED_OR_ESCAPED = r"""'[^']*'|"(?:\\.|[^"\\])*"|(\\\w)|\\."""
# It matches an identifier, which may have a macro's parameters: NAME or NAME(a, ...).
_VARIABLE_NAME = r"[A-Za-z_]\w*(\([\w, .]*\))?"


def split_command(text: str, location: Location) -> list[str]:
    """Split text into words as a POSIX shell does. Raise ConfigError if a quote is left open."""
    try:
        return shlex.split(text)
    except ValueError as error:
        message = f"cannot be split into words: {str(error).lower()}."
        raise ConfigError(message, at=location) from None


class Flags(Shape[tuple[Located, ...]]):
    """This shape is a list with one argument in each item, or one text to split as a shell does."""

    label = "a list of flags"
    is_collection = True
    _list = ListOf(located_text("a flag on one line", ONE_LINE), label)

    def read(self, node: Node, key: str) -> tuple[Located, ...]:
        """Return the flags in a node, and warn if splitting its text loses a backslash."""
        if isinstance(node, Scalar) and _has_whitespace(node.text):
            _warn_of_lost_backslash(node)
        return self.read_words(node, key)

    def read_words(self, node: Node, key: str) -> tuple[Located, ...]:
        """Return the items of a list, or the words of one text as a shell splits them."""
        if isinstance(node, Scalar) and _has_whitespace(self.text_of(node, key)):
            words = split_command(node.text, node.location)
            items = [Scalar(word, node.location, quoted=True) for word in words]
            node = yamlnodes.Sequence(tuple(items), node.location)
        scalars = [item for item in yamlnodes.flatten(node) if isinstance(item, Scalar)]
        _refuse_flag_split_at_commas(scalars)
        return self._list.read(node, key)

    def schema(self) -> Schema:
        return TEXT_OR_LIST


def _has_whitespace(text: str) -> bool:
    return bool(re.search(r"\s", text))


def _warn_of_lost_backslash(node: Scalar) -> None:
    """Warn if text has a backslash before a letter, outside quotes, which splitting will drop.

    It escapes nothing there, so it was meant to stay, as in a path of Windows.
    """
    if any(re.findall(_QUOTED_OR_ESCAPED, node.text)):
        message = f"{node.text} is split as a shell would, which drops a backslash."
        hint = "Write paths with /, or write the flags as a list."
        console.warn(Problem(message, node.location, (hint,)))


def _refuse_flag_split_at_commas(flags: list[Scalar]) -> None:
    """Raise ConfigError if YAML has cut one flag into several items, as in `[-Wl,-z,now]`."""
    for index, (flag, following) in enumerate(pairwise(flags)):
        if not _is_one_flag(flag, following):
            continue
        pieces = [flag.text, following.text]
        for later in flags[index + 2 :]:
            if not later.after_bare_comma:
                break
            pieces.append(later.text)
        whole = ",".join(pieces)
        message = f"YAML splits {whole} at its commas, into {len(pieces)} flags."
        raise ConfigError(message, f'Quote it: "{whole}"', at=flag.location)


def _is_one_flag(flag: Scalar, following: Scalar) -> bool:
    """Return whether two neighbouring items of a list were meant as one flag with a comma."""
    if flag.text in _FLAGS_THAT_NEED_A_COMMA:
        return True
    if not following.after_bare_comma:
        return False
    # [-O2,-g] is two flags, but [-Xptxas=-v,-O3] and [-fsanitize=address,undefined] are one each.
    return flag.text.startswith("-X") or not following.text.startswith("-")


class Command(Shape[tuple[str, ...]]):
    """This shape is a program with its arguments, as a list or as one line for a shell."""

    label = "a command"
    is_collection = True

    def read(self, node: Node, key: str) -> tuple[str, ...]:
        """Return the words of a command, or raise ConfigError if it has none."""
        words = Flags().read_words(node, key)
        if not words:
            raise self.mismatch(node, key)
        return tuple(word.text for word in words)

    def schema(self) -> Schema:
        return TEXT_OR_LIST


class _Definition(NamedTuple):
    """A definition is one macro or variable as it was written, before it is checked."""

    name: Scalar
    value: str | None


class Variables(Shape[dict[str, str | None]]):
    """This shape is macros or variables, as `{NAME: value}` or as a list of `NAME=value`."""

    label = "a mapping of names to values"
    is_collection = True

    def read(self, node: Node, key: str) -> dict[str, str | None]:
        """Return the values by name, with None for a name that stands alone.

        Raise ConfigError with every bad name, and every value of several lines.
        """
        is_mapping = isinstance(node, yamlnodes.Mapping)
        problems = Problems()
        values: dict[str, str | None] = {}
        for definition in self._list_definitions(node, key):
            name = definition.name
            if not re.fullmatch(_VARIABLE_NAME, name.text):
                hint = "Write NAME: value, with no -D, and quote a value that holds a comma."
                problems.add(f"{name.text!r} cannot be a name in {key}.", hint, at=name.location)
            elif is_mapping and definition.value is None and name.after_bare_comma:
                problems.add(
                    f"YAML reads {name.text} as a name, because a comma ends the value before it.",
                    "Quote that value, or put a space after the comma.",
                    at=name.location,
                )
            elif definition.value and re.search(r"[\r\n]", definition.value):
                problems.add(f"the value of {name.text} must be on one line.", at=name.location)
            values[name.text] = definition.value
        problems.raise_any()
        return values

    def _list_definitions(self, node: Node, key: str) -> list[_Definition]:
        """Return the names and values in a mapping, or in a list of `NAME=value`."""
        definitions = []
        if isinstance(node, yamlnodes.Mapping):
            for entry in node.entries.values():
                definitions.append(_Definition(entry.key, self._read_value(entry)))
            return definitions
        for item in yamlnodes.flatten(node):
            name, equals_sign, text = self.text_of(item, key).partition("=")
            value = text if equals_sign else None
            definitions.append(_Definition(Scalar(name, item.location), value))
        return definitions

    def _read_value(self, entry: yamlnodes.Entry) -> str | None:
        """Return the text after `NAME:`, or None if nothing is written there."""
        name = entry.key.text
        node = entry.value
        if not isinstance(node, Scalar):
            raise ConfigError(f"the value of {name} must be text.", "Quote it.", at=node.location)
        # This is not `is_null`, because `NULL` is C here, and not YAML's null.
        if not node.text and not node.quoted:
            return None
        return self.text_of(node, name)

    def schema(self) -> Schema:
        return {"type": ["object", "array", "string"]}
