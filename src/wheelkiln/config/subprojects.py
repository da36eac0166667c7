"""The key `cmake` of a target: a vendored project that CMake builds."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from wheelkiln.config import arguments, settings, values, yamlnodes
from wheelkiln.config.shapes import Field, Record, Schema, Shape, Text, located_text
from wheelkiln.config.yamlnodes import Entry, Node, Scalar
from wheelkiln.errors import ConfigError, Located, Location, Problems

# It matches a variable of CMake, which may have a type: NAME or NAME:BOOL.
_OPTION_NAME = r"(?!-)[\w.+/-]+(:[A-Z]+)?"
# It finds signs that one word holds several options: a comma at its end, or a second -DNAME= or
# NAME= within it.
_SEVERAL_OPTIONS = r",$|[,\s]-D\w+(:\w+)?=|,\s*[A-Z]\w*="
_CHOSEN_BY_WHEELKILN = ("CMAKE_INSTALL_PREFIX", "CMAKE_STAGING_PREFIX", "CMAKE_GENERATOR")
_SETTING_BY_CMAKE_VARIABLE = {
    setting.cmake_variable: setting
    for setting in settings.BY_KEY.values()
    if setting.cmake_variable
}
_CMAKE_BOOLEANS = {"true": "ON", "false": "OFF"}
_OPTION_TEXT = Text("one line of text, or a list", r"[^\r\n]*")


class CMakePart(NamedTuple):
    """This is one `cmake:` mapping. A target has one of its own, and one for each true `when`."""

    location: Location
    source: Located | None = None
    options: Mapping[str, Located] = {}


class _OptionsShape(Shape[dict[str, Located]]):
    """This shape is `{NAME: value}`, or a list of `-DNAME=value` as on CMake's command line."""

    label = "a mapping of CMake's variables to values"

    def read(self, node: Node, key: str) -> dict[str, Located]:
        """Return the values for CMake by name, or raise ConfigError with every bad option."""
        if isinstance(node, yamlnodes.Mapping):
            entries = list(node.entries.values())
        else:
            entries = _read_options_as_flags(node, key)
        problems = Problems()
        options = {}
        for entry in entries:
            with problems.gathering():
                _check_option(entry, key)
                name = entry.key.text
                value = Located(_read_option_value(entry.value, name), entry.key.location)
                values.refuse_misspelt_placeholder(value, ("project",))
                options[name] = value
        problems.raise_any()
        return options

    def schema(self) -> Schema:
        return {"type": ["object", "array", "string"]}


def _read_options_as_flags(node: Node, key: str) -> list[Entry]:
    """Turn flags such as `-DNAME=value` into the entries that `{NAME: value}` would have."""
    entries = []
    for flag in arguments.Words().read(node, key):
        if re.search(_SEVERAL_OPTIONS, flag.text):
            message = f"{flag.text!r} may be one option, or part of a list of several."
            hint = f"Write {key} as a mapping: {{A: ON, B: OFF}}"
            raise ConfigError(message, hint, at=flag.location)
        name, equals_sign, text = flag.text.removeprefix("-D").partition("=")
        # As if quoted, all after = is literal. With no =, the value is null and will be refused.
        value = Scalar(text, flag.location, quoted=bool(equals_sign))
        entries.append(Entry(Scalar(name, flag.location), value))
    return entries


def _check_option(option: Entry, key: str) -> None:
    """Raise ConfigError if an option for CMake has a bad name or no value, or is not the user's.

    `key` is what the message calls the list of options.
    """
    name = option.key.text
    location = option.key.location
    if not re.fullmatch(_OPTION_NAME, name):
        hint = "Write NAME: value, with no -D and with a space after the colon."
        raise ConfigError(f"{name!r} cannot be a name in {key}.", hint, at=location)
    if yamlnodes.is_null(option.value):
        hint = f'Write {name}: ON, or "" for an empty value. Quote null or a comma.'
        raise ConfigError(f"{name} has no value.", hint, at=location)
    variable, _, _type = name.partition(":")
    if variable in _SETTING_BY_CMAKE_VARIABLE:
        hint = f"Remove it, and use the setting {_SETTING_BY_CMAKE_VARIABLE[variable].key}."
        raise ConfigError(f"{variable} follows from the build's settings.", hint, at=location)
    if variable in _CHOSEN_BY_WHEELKILN:
        raise ConfigError(f"{variable} is wheelkiln's to choose.", "Remove it.", at=location)


def _read_option_value(node: Node, name: str) -> str:
    """Return the value of the option `name` as CMake spells it, with ; between a list's items.

    Projects compare with ON and OFF, so YAML's booleans become those. The rest is as typed.
    """
    if isinstance(node, yamlnodes.Sequence):
        items = [_read_option_value(item, name) for item in yamlnodes.flatten(node)]
        return ";".join(items)
    text = _OPTION_TEXT.read(node, name)
    if isinstance(node, Scalar) and node.quoted:
        return text
    return _CMAKE_BOOLEANS.get(text.lower(), text)


class CMakeShape(Shape[tuple[CMakePart]]):
    """This shape is the mapping under a target's key `cmake`."""

    label = "a mapping"
    record = Record(
        source=Field(
            located_text("a path", values.PORTABLE_PATH), "The directory of its CMakeLists.txt."
        ),
        options=Field(
            _OptionsShape(), "What CMake gets with -D. {project} is the project's directory."
        ),
    )

    def read(self, node: Node, key: str) -> tuple[CMakePart]:
        """Return the mapping as a tuple of one part, to which those under `when` can be added."""
        # Text with a colon is a mapping that lacks a space, for which the record has a hint.
        if isinstance(node, Scalar) and ":" not in node.text:
            raise self.mismatch(node, key, f"Write {key}: {{source: {node.text}}}")
        part = CMakePart(node.location, **self.record.read(node, key))
        return (part,)

    def schema(self) -> Schema:
        return self.record.schema()
