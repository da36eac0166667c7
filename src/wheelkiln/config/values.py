"""Kinds of value that are particular to builds: flags, defines, capabilities, sizes."""

import re
import shlex
from itertools import pairwise
from typing import NamedTuple

from wheelkiln import sizes
from wheelkiln.config import yamlnodes
from wheelkiln.config.shapes import (
    SWITCH_WORDS,
    Field,
    ListOf,
    LocatedText,
    Record,
    Schema,
    Shape,
    Text,
    items_of,
)
from wheelkiln.config.yamlnodes import Node, Scalar
from wheelkiln.errors import ConfigError, Located, Location, Problems, suggestion
from wheelkiln.gpu.nvidia import capabilities

ONE_LINE = r"[^\r\n]+"
PATHS = ListOf(LocatedText("a path", ONE_LINE), "a list of paths")
PATTERNS = ListOf(LocatedText("a pattern", ONE_LINE), "a list of patterns")
NAMES = ListOf(LocatedText("one name", r"[^\s,]+"), "a list of names")
_TEXT_OR_LIST: Schema = {"type": ["string", "number", "array"]}

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
# The setting that each is made from, how many parts of that version it has, and what joins them.
PLACEHOLDERS = {
    "cuda": ("cuda.version", 2, ""),
    "cuda_major": ("cuda.version", 1, ""),
    "rocm": ("rocm.version", 2, "."),
    "torch": ("torch.version", 2, "."),
    "jax": ("jax.version", 2, "."),
    "tensorflow": ("tensorflow.version", 2, "."),
}


def texts(words: tuple[Located, ...]) -> tuple[str, ...]:
    return tuple(word.text for word in words)


def split_command(text: str, location: Location) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        message = f"cannot be split into words: {str(error).lower()}."
        raise ConfigError(message, at=location) from None


class Template(Text):
    """Text that fits the pattern once its placeholders are filled in."""

    def read(self, node: Node, key: str) -> str:
        if isinstance(node, yamlnodes.Mapping):
            raise self.mismatch(node, key, "Quote text that starts with a placeholder.")
        problems, text = Problems(), self.text_of(node, key)
        for name in (name for name in PLACEHOLDER.findall(text) if name not in PLACEHOLDERS):
            hint = suggestion(name, PLACEHOLDERS, list_all=True)
            problems.add(f"{key} has the unknown placeholder {{{name}}}.", hint, at=node.location)
        problems.raise_any()
        if not re.fullmatch(self._pattern, PLACEHOLDER.sub("0", text)):
            raise self.mismatch(node, key)
        return text


class Flags(Shape[tuple[Located, ...]]):
    """Each list item is one argument. A single text with spaces is split as a shell would."""

    label = "a list of flags"
    _list = ListOf(LocatedText("a flag on one line", ONE_LINE), label)

    def read(self, node: Node, key: str) -> tuple[Located, ...]:
        if isinstance(node, Scalar) and re.search(r"\s", node.text):
            parts = (
                Scalar(w, node.location, True) for w in split_command(node.text, node.location)
            )
            node = yamlnodes.Sequence(tuple(parts), node.location)
        _refuse_split_flag([item for item in items_of(node) if isinstance(item, Scalar)])
        return self._list.read(node, key)

    def schema(self) -> Schema:
        return _TEXT_OR_LIST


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
        if not (words := texts(Flags().read(node, key))):
            raise self.mismatch(node, key)
        return words

    def schema(self) -> Schema:
        return _TEXT_OR_LIST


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

    @staticmethod
    def _value(name: Scalar, node: Node) -> str | None:
        if not isinstance(node, Scalar):
            message = f"the value of {name.text} must be text."
            raise ConfigError(message, "Quote it.", at=node.location)
        # `NULL` is C, not YAML's null.
        return node.text if node.text or node.quoted else None

    def schema(self) -> Schema:
        return {"type": ["object", "array", "string"]}


class Capabilities(Shape[tuple[str, ...]]):
    label = "a list of compute capabilities"

    def read(self, node: Node, key: str) -> tuple[str, ...]:
        problems = Problems()
        words: list[str] = []
        for item in items_of(node):
            with problems.gathering():
                text = self.text_of(item, key)
                words += capabilities.canonical(capabilities.split(text), item.location)
        problems.raise_any()
        if not words:
            message = f"{key} is empty."
            raise ConfigError(message, "Name at least one, such as sm_80.", at=node.location)
        return capabilities.canonical(words)

    def schema(self) -> Schema:
        return _TEXT_OR_LIST


class AmdTargets(Shape[tuple[str, ...]]):
    label = "a list of AMD targets"

    def read(self, node: Node, key: str) -> tuple[str, ...]:
        from wheelkiln.gpu.amd.spellings import canonical

        problems = Problems()
        words: list[str] = []
        for item in items_of(node):
            with problems.gathering():
                words += canonical([self.text_of(item, key)], item.location)
        problems.raise_any()
        return canonical(words, node.location)

    def schema(self) -> Schema:
        return {"type": ["string", "array"]}


class Size(Shape[int]):
    label = "a size such as 100M"

    def read(self, node: Node, key: str) -> int:
        return sizes.parse_size(self.text_of(node, key), node.location)

    def schema(self) -> Schema:
        return {"type": "string"}


class Requirement(Shape[str]):
    label = "a requirement such as numpy>=2"

    def read(self, node: Node, key: str) -> str:
        from packaging import requirements

        try:
            return str(requirements.Requirement(self.text_of(node, key)))
        except requirements.InvalidRequirement:
            raise self.mismatch(node, key, "Quote a requirement that holds a comma.") from None

    def schema(self) -> Schema:
        return {"type": "string"}


class Regex(Shape[Located]):
    label = "a regular expression"

    def read(self, node: Node, key: str) -> Located:
        text = self.text_of(node, key)
        try:
            re.compile(text)
        except re.error as error:
            raise self.mismatch(node, key, f"Python's re module says: {error}.") from None
        return Located(text, node.location)

    def schema(self) -> Schema:
        return {"type": "string"}


class FileRule(NamedTuple):
    match: tuple[Located, ...] = ()
    regex: tuple[Located, ...] = ()
    exclude: tuple[Located, ...] = ()
    exclude_regex: tuple[Located, ...] = ()
    copts: tuple[Located, ...] = ()


class FileRules(Shape[FileRule]):
    label = "a mapping"
    _regexes = ListOf(Regex(), "a list of regular expressions")
    record = Record(
        match=Field(PATTERNS, "Sources that the rule is for, as .gitignore-style patterns."),
        regex=Field(_regexes, "The same, as unanchored regular expressions."),
        exclude=Field(PATTERNS, "Sources that it is not for. Alone, it means all the others."),
        exclude_regex=Field(_regexes, "The same, as unanchored regular expressions."),
        copts=Field(Flags(), "Flags that these sources get after all others."),
    )

    def read(self, node: Node, key: str) -> FileRule:
        rule = FileRule(**self.record.read(node, key))
        if not rule.copts or rule == FileRule(copts=rule.copts):
            message = "a per_file rule needs copts, and one of match, regex and exclude."
            hint = "For example: {match: [csrc/hot/*.cpp], copts: [-O3]}"
            raise ConfigError(message, hint, at=node.location)
        return rule

    def schema(self) -> Schema:
        return self.record.schema()


_INSTEAD_OF_SHRINKING = {
    "recompress": "A build does that with cuda.compress: size.",
    "drop": "Leave the GPUs out of cuda.capabilities.",
}


class ShrinkSteps(Shape[tuple[str, ...]]):
    label = "off, or a list of strip and deflate"
    _STEPS = ("strip", "deflate")

    def read(self, node: Node, key: str) -> tuple[str, ...]:
        if isinstance(node, Scalar) and SWITCH_WORDS.get(node.text.lower()) == "off":
            return ()
        steps = set()
        for item in items_of(node):
            for word in capabilities.split(self.text_of(item, key).lower()):
                if word not in self._STEPS:
                    hint = _INSTEAD_OF_SHRINKING.get(word) or suggestion(word, self._STEPS)
                    raise self.mismatch(item, key, hint)
                steps.add(word)
        return tuple(step for step in self._STEPS if step in steps)

    def schema(self) -> Schema:
        steps = {"type": "array", "items": {"enum": [*self._STEPS]}}
        return {"anyOf": [steps, {"enum": [*self._STEPS, "off", False]}]}
