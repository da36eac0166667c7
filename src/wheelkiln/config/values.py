"""Kinds of value that are particular to builds: paths, templates, GPUs, sizes."""

import re
from collections.abc import Container
from typing import NamedTuple

from wheelkiln import sizes
from wheelkiln.config import yamlnodes
from wheelkiln.config.arguments import Flags
from wheelkiln.config.shapes import (
    ESCAPED,
    SWITCH_WORDS,
    TEXT_OR_LIST,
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
from wheelkiln.errors import ConfigError, Located, Problems, suggestion
from wheelkiln.gpu.nvidia import capabilities

ANY_PATH = f"[^{ESCAPED}]+"
PORTABLE_PATH = rf"[^\\{ESCAPED}]+"
PATHS = ListOf(LocatedText("a path", ANY_PATH), "a list of paths")
PATTERNS = ListOf(LocatedText("a pattern", ANY_PATH), "a list of patterns")
NAMES = ListOf(LocatedText("one name", r"[^\s,]+"), "a list of names")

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


def refuse_misspelt_placeholder(text: Located, names: Container[str]) -> None:
    """As shells and other templates write one. Its marks would stay in the value."""
    for found in re.finditer(r"\$?\{+\s*(\w+)\s*\}+", text.text):
        if (name := found[1].lower()) in names and found[0] != f"{{{name}}}":
            message = f"{found[0]} is not a placeholder."
            raise ConfigError(message, f"Write {{{name}}}.", at=text.location)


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
        refuse_misspelt_placeholder(Located(text, node.location), PLACEHOLDERS)
        if not re.fullmatch(self._pattern, PLACEHOLDER.sub("0", text)):
            raise self.mismatch(node, key)
        return text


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
        return TEXT_OR_LIST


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
