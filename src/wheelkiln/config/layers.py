"""A layer of settings: a config file, `defaults`, a variant or one `--set`."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from wheelkiln.config import arguments, settings, values, yamlnodes
from wheelkiln.config.settings import Merge, Setting
from wheelkiln.config.shapes import (
    Boolean,
    Field,
    ListOf,
    Prose,
    Record,
    Schema,
    Shape,
    Text,
    entries_of,
    items_of,
    or_empty,
)
from wheelkiln.config.yamlnodes import Entry, Node, Scalar
from wheelkiln.errors import ConfigError, Located, Location, Problems, suggestion

COMMAND_LINE = Location("--set")
_ELSEWHERE = {
    **dict.fromkeys(("python", "pythons"), "List them as pythons, at the top of wheelkiln.yaml."),
    "exclude": "To leave out combinations, write matrix_exclude beside matrix.",
    "uses": "Configs apply to a whole variant: write uses beside matrix, or pass --config.",
}


class Assignment(NamedTuple):
    setting: Setting[Any]
    value: Any
    location: Location
    merge: Merge


class Layer(NamedTuple):
    assignments: tuple[Assignment, ...] = ()
    uses: tuple[Located, ...] = ()
    description: str = ""
    replace: bool = False
    by_default: bool = True
    group: str = ""  # the variant whose matrix made this one
    location: Location | None = None  # of a variant's name


class LayerShape(Shape[Layer]):
    """Settings may be nested, as `cuda: {version: 13}`, or dotted, as `cuda.version: 13`."""

    label = "a mapping of settings"

    def __init__(self, **own_fields: Field) -> None:
        self.own_fields = {
            "uses": Field(values.NAMES, "Configs to apply first, in order."),
            "description": Field(Prose(), "One line, shown by `wheelkiln configs`."),
            **own_fields,
        }
        declared = {key: Field(shape_in_a_file(s), s.doc) for key, s in settings.BY_KEY.items()}
        self._flat = _SettingsRecord(**self.own_fields, **declared)

    def read(self, node: Node, key: str) -> Layer:
        return self.read_with_extras(node, key)[0]

    def read_with_extras(self, node: Node, key: str) -> tuple[Layer, dict[str, Any]]:
        """Also gives the keys that are not settings."""
        problems = Problems()
        entries = setting_entries(self, node, key, problems)
        with problems.gathering():
            found = self._flat.read(yamlnodes.Mapping(entries, node.location), key)
        problems.raise_any()
        assignments = tuple(
            Assignment(setting, value, entries[name].key.location, setting.merge)
            for name, value in found.items()
            if (setting := settings.BY_KEY.get(name))
        )
        own = {name: value for name, value in found.items() if name in self.own_fields}
        return Layer(assignments, **{k: v for k, v in own.items() if k in Layer._fields}), own

    def schema(self) -> Schema:
        return settings_schema(self._flat.fields)


def setting_entries(
    shape: Shape[Any], node: Node, key: str, problems: Problems
) -> dict[str, Entry]:
    """By dotted name."""
    entries: dict[str, Entry] = {}
    for name, value in _dotted(entries_of(shape, node, key), problems):
        if earlier := entries.get(name.text):
            message = f"{name.text} is set twice, here and at {earlier.key.location}."
            problems.add(message, at=name.location)
        entries[name.text] = Entry(name, value)
    return entries


def settings_schema(dotted: dict[str, Field]) -> Schema:
    schema = Record(**dotted).schema()
    for group in sorted(settings.GROUPS):
        members = {
            key.removeprefix(f"{group}."): field
            for key, field in dotted.items()
            if key.startswith(f"{group}.")
        }
        schema["properties"][group] = or_empty(Record(**members).schema())
    return schema


def setting_named(key: str, at: Location) -> Setting[Any]:
    if key not in settings.BY_KEY:
        hint = _ELSEWHERE.get(key) or _setting_hint(key, list(settings.BY_KEY))
        raise ConfigError(f"{key} is not a setting.", hint, at=at)
    return settings.BY_KEY[key]


def is_collection(setting: Setting[Any]) -> bool:
    return setting in (settings.ROCM_TARGETS, settings.SHRINK) or isinstance(
        setting.shape,
        ListOf | arguments.Flags | arguments.Command | arguments.Variables | values.Capabilities,
    )


class _Clearable(Shape[Any]):
    """Takes "" and [] for the setting's empty default."""

    def __init__(self, setting: Setting[Any]) -> None:
        self._setting, self.label = setting, setting.shape.label

    def read(self, node: Node, key: str) -> Any:
        is_empty = not (node.text if isinstance(node, Scalar) else items_of(node))
        return self._setting.default if is_empty else self._setting.shape.read(node, key)

    def schema(self) -> Schema:
        return self._setting.shape.schema()


def shape_in_a_file(setting: Setting[Any]) -> Shape[Any]:
    is_text = isinstance(setting.shape, Text | arguments.Command)
    return _Clearable(setting) if is_text and not setting.default else setting.shape


class _SettingsRecord(Record):
    def hint(self, unknown_key: str) -> str:
        return _setting_hint(unknown_key, list(self.fields))


def _setting_hint(key: str, known: list[str]) -> str:
    if key.lower() in settings.GROUPS - {key}:
        return f"Did you mean {key.lower()}?"
    in_a_group = [name for name in known if name.endswith(f".{key}")]
    return f"Did you mean {in_a_group[0]}?" if in_a_group else suggestion(key, known)


def _dotted(entries: list[Entry], problems: Problems) -> Iterator[Entry]:
    for name, value in entries:
        if name.text not in settings.GROUPS:
            yield Entry(name, value)
        elif isinstance(value, yamlnodes.Mapping):
            for inner, inner_value in value.entries.values():
                yield Entry(inner._replace(text=f"{name.text}.{inner.text}"), inner_value)
        elif not yamlnodes.is_null(value):
            hint = f"To turn it on, write {name.text}: {{enable: on}} or uses: [{name.text}]."
            if f"{name.text}.enable" not in settings.BY_KEY:
                hint = f"To build with it, add {name.text} to the deps of an extension."
            is_versions = all(
                isinstance(item, Scalar) and re.match(r"[0-9]+\.|[0-9]{2}", item.text)
                for item in items_of(value)
            )
            if is_versions and f"{name.text}.version" in settings.BY_KEY:
                hint = f"Did you mean {name.text}.version?"
            problems.add(f"{name.text} must be a mapping of settings.", hint, at=name.location)


LAYER = LayerShape()
CONFIG_FILE = LayerShape(
    replace=Field(Boolean(), "Stand instead of the built-in config of this name, not on top of it.")
)


def parse_set(argument: str) -> Assignment:
    """`KEY=VALUE` replaces and `KEY+=VALUE` appends. `defines.NAME=VALUE` sets one name.

    `KEY=` clears a setting that is empty by default.
    """
    match = re.fullmatch(r"(?s)\s*([^=+\s]+)\s*(\+?)=(.*)", argument)
    if not match:
        message = f"{argument!r} is not KEY=VALUE or KEY+=VALUE."
        raise ConfigError(message, "For example: mode=dbg", at=COMMAND_LINE)
    key, plus, text = match.groups()
    owner, _, name = key.partition(".")
    if name and not plus and owner in (settings.DEFINES.key, settings.ENV.key):
        key, plus, text = owner, "+", f"{name}={text}"
    setting = setting_named(key, COMMAND_LINE)
    is_optional = not (setting.default or isinstance(setting.shape, Boolean))
    shape = _Clearable(setting) if is_optional else setting.shape
    value = shape.read(_value_node(setting, text), key)
    return Assignment(setting, value, COMMAND_LINE, _appending(setting) if plus else Merge.LAST)


def _value_node(setting: Setting[Any], text: str) -> Node:
    if is_collection(setting) and (not text or text.startswith(("[", "{"))):
        problems = Problems()
        from wheelkiln.config.yamlparser import parse

        node = parse(text, COMMAND_LINE.source, problems)
        problems.raise_any()
        return node
    return Scalar(text, COMMAND_LINE, quoted=True)


def _appending(setting: Setting[Any]) -> Merge:
    if setting in (settings.CUDA_CAPABILITIES, settings.ROCM_TARGETS):
        return Merge.APPEND
    if setting.merge is Merge.LAST:
        message = f"{setting.key} holds one value, so += cannot add to it."
        raise ConfigError(message, f"Write {setting.key}=VALUE.", at=COMMAND_LINE)
    return setting.merge
