"""The key `cmake` of a target: a vendored project that CMake builds."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from wheelkiln.config import arguments, values, yamlnodes
from wheelkiln.config.shapes import Field, LocatedText, Record, Schema, Shape, items_of
from wheelkiln.config.yamlnodes import Node, Scalar
from wheelkiln.errors import ConfigError, Located, Location, Problems

_NAME = r"(?!-)[\w.+/-]+(:[A-Z]+)?"
_RUNS_ON = r",$|[,\s]-D\w+(:\w+)?=|,\s*[A-Z]\w*="
_PLACES = ("CMAKE_INSTALL_PREFIX", "CMAKE_STAGING_PREFIX", "CMAKE_GENERATOR")
_SETTINGS = {
    "CMAKE_BUILD_TYPE": "mode",
    "CMAKE_C_COMPILER": "cc",
    "CMAKE_CXX_COMPILER": "cxx",
    "CMAKE_CUDA_COMPILER": "cuda.root",
    "CMAKE_CUDA_ARCHITECTURES": "cuda.capabilities",
}


class CMakePart(NamedTuple):
    """A target has one for itself, and one for each `when` that holds."""

    location: Location
    source: Located | None = None
    options: Mapping[str, Located] = {}


class _Options(Shape[dict[str, Located]]):
    """`{NAME: value}`, or a list of `-DNAME=value` as on CMake's command line."""

    label = "a mapping of CMake's variables to values"

    def read(self, node: Node, key: str) -> dict[str, Located]:
        problems, options = Problems(), {}
        for name, value in self._pairs(node, key):
            plain, at = name.text.partition(":")[0], name.location
            if not re.fullmatch(_NAME, name.text):
                hint = "Write NAME: value, with no -D and with a space after the colon."
                problems.add(f"{name.text!r} cannot be a name in {key}.", hint, at=at)
            elif yamlnodes.is_null(value):
                hint = f'Write {name.text}: ON, or "" for an empty value. Quote null or a comma.'
                problems.add(f"{name.text} has no value.", hint, at=at)
            elif plain in _SETTINGS:
                hint = f"Remove it, and use the setting {_SETTINGS[plain]}."
                problems.add(f"{plain} follows from the build's settings.", hint, at=at)
            elif plain in _PLACES:
                problems.add(f"{plain} is wheelkiln's to choose.", "Remove it.", at=at)
            else:
                with problems.gathering():
                    options[name.text] = Located(_value(value, name.text), at)
                    values.refuse_misspelt_placeholder(options[name.text], ("project",))
        problems.raise_any()
        return options

    def _pairs(self, node: Node, key: str) -> list[tuple[Scalar, Node]]:
        if isinstance(node, yamlnodes.Mapping):
            return list(node.entries.values())
        words = arguments.Flags().read(node, key)
        for word, at in (word for word in words if re.search(_RUNS_ON, word.text)):
            message = f"{word!r} may be one option, or part of a list of several."
            raise ConfigError(message, f"Write {key} as a mapping: {{A: ON, B: OFF}}", at=at)
        parts = ((*word.removeprefix("-D").partition("="), at) for word, at in words)
        return [(Scalar(name, at), Scalar(text, at, bool(sign))) for name, sign, text, at in parts]

    def schema(self) -> Schema:
        return {"type": ["object", "array", "string"]}


def _value(node: Node, name: str) -> str:
    """Projects compare with ON and OFF, so YAML's booleans become those. The rest is as typed."""
    if isinstance(node, yamlnodes.Sequence):
        return ";".join(_value(item, name) for item in items_of(node))
    text = LocatedText("one line of text, or a list", r"[^\r\n]*").read(node, name).text
    is_quoted = isinstance(node, Scalar) and node.quoted
    return text if is_quoted else {"true": "ON", "false": "OFF"}.get(text.lower(), text)


class CMakeParts(Shape[tuple[CMakePart]]):
    label = "a mapping"
    record = Record(
        source=Field(
            LocatedText("a path", values.PORTABLE_PATH), "The directory of its CMakeLists.txt."
        ),
        options=Field(_Options(), "What CMake gets with -D. {project} is the project's directory."),
    )

    def read(self, node: Node, key: str) -> tuple[CMakePart]:
        if isinstance(node, Scalar) and ":" not in node.text:
            raise self.mismatch(node, key, f"Write {key}: {{source: {node.text}}}")
        return (CMakePart(node.location, **self.record.read(node, key)),)

    def schema(self) -> Schema:
        return self.record.schema()
