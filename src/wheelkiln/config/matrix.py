"""Reads `variants`, and expands each matrix into ordinary variants."""

import re
from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any, NamedTuple

from wheelkiln.config import settings, yamlnodes
from wheelkiln.config.layers import (
    Assignment,
    Layer,
    LayerShape,
    is_collection,
    setting_entries,
    setting_named,
    settings_schema,
    shape_in_a_file,
)
from wheelkiln.config.settings import Merge, Setting
from wheelkiln.config.shapes import Boolean, Field, ListOf, Schema, Shape, items_of
from wheelkiln.config.yamlnodes import Node, Scalar
from wheelkiln.errors import ConfigError, Located, Location, Problems, listing, suggestion

MAX_CELLS = 1000
_MAX_BEFORE_EXCLUSIONS = 10 * MAX_CELLS
_LONGEST_LABEL = 40


class Value(NamedTuple):
    assignment: Assignment
    text: str  # as a name or a message shows it

    @property
    def meaning(self) -> str:
        """Equal for two spellings of one value."""
        return repr(_without_locations(self.assignment.value))


class Axis(NamedTuple):
    setting: Setting[Any]
    values: tuple[Value, ...]
    location: Location

    def labels(self) -> list[str]:
        """Each value's part of a name. Values that make no good name are numbered instead."""
        words = [re.sub(r"[^A-Za-z0-9.]+", "_", value.text).strip("_.") for value in self.values]
        is_unfit = any(not 0 < len(word) <= _LONGEST_LABEL for word in words)
        if is_unfit or len({word.lower() for word in words}) < len(words):
            words = [str(number) for number, _ in enumerate(words, 1)]
        first_word = re.split(r"[._]", self.setting.key)[0]
        return [first_word + word for word in words]


class Matrix(NamedTuple):
    """An exclusion is one too: the part of a variant's matrix to leave out."""

    axes: tuple[Axis, ...]
    location: Location


class _Matrices(Shape[Matrix]):
    label = "a mapping of settings to lists of values"

    def __init__(self, *, lists_alternatives: bool) -> None:
        """Otherwise a list is one value, where the setting takes a list."""
        self._lists_alternatives = lists_alternatives

    def read(self, node: Node, key: str) -> Matrix:
        problems, axes = Problems(), list[Axis]()
        for name, value in setting_entries(self, node, key, problems).values():
            with problems.gathering():
                axes.append(self._axis(setting_named(name.text, name.location), name, value))
        problems.raise_any()
        if not axes:
            hint = 'For example: {cuda.version: ["12.9", "13.0"]}'
            raise ConfigError(f"{key} names no setting.", hint, at=node.location)
        return Matrix(tuple(axes), node.location)

    def _axis(self, setting: Setting[Any], name: Scalar, node: Node) -> Axis:
        problems, values = Problems(), dict[str, Value]()
        for item in self._alternatives(setting, node):
            with problems.gathering():
                value = _value(setting, item)
                if values.setdefault(value.meaning, value) is not value:
                    message = f"{setting.key} lists {value.text or 'one value'} twice."
                    problems.add(message, "Remove one.", at=item.location)
        problems.raise_any()
        if not values:
            hint = "List at least one, or remove the line."
            raise ConfigError(f"{setting.key} has no values.", hint, at=name.location)
        return Axis(setting, tuple(values.values()), name.location)

    def _alternatives(self, setting: Setting[Any], node: Node) -> list[Node]:
        if not isinstance(node, yamlnodes.Sequence):
            return items_of(node)
        if is_collection(setting):
            return list(node.items) if self._lists_alternatives else [node]
        for item in filter(yamlnodes.is_null, node.items):
            hint = 'Remove it, or write "" for a variant without this setting.'
            raise ConfigError(f"an item of {setting.key} has no value.", hint, at=item.location)
        return items_of(node)

    def schema(self) -> Schema:
        fields = {key: Field(ListOf(s.shape, ""), s.doc) for key, s in settings.BY_KEY.items()}
        return settings_schema(fields)


def _value(setting: Setting[Any], node: Node) -> Value:
    value = shape_in_a_file(setting).read(node, setting.key)
    lists_gpus = setting in (settings.CUDA_CAPABILITIES, settings.ROCM_TARGETS)
    words = value if lists_gpus else _words(node)
    text = (value if isinstance(value, str) else " ".join(words)) or "none"
    if isinstance(value, bool) or setting is settings.SHRINK:
        text = text.lower()
    may_be_secret = setting is settings.ENV or "://" in text
    assignment = Assignment(setting, value, node.location, setting.merge)
    return Value(assignment, "" if may_be_secret else text)


def _words(node: Node) -> Iterator[str]:
    if isinstance(node, Scalar):
        yield node.text
    elif isinstance(node, yamlnodes.Sequence):
        yield from (word for item in node.items for word in _words(item))
    else:
        yield from (word for entry in node.entries.values() for n in entry for word in _words(n))


def _without_locations(value: Any) -> Any:
    if isinstance(value, Located):
        return value.text
    if isinstance(value, dict):
        return sorted(value.items())
    return [*map(_without_locations, value)] if isinstance(value, tuple) else value


class Declared(NamedTuple):
    """One entry of `variants`."""

    layer: Layer
    matrix: Matrix | None = None
    exclusions: tuple[Matrix, ...] = ()


class _Variants(Shape[Declared]):
    label = LayerShape.label
    _layer = LayerShape(
        by_default=Field(Boolean(), "With false, a bare `nox` leaves this variant out."),
        matrix=Field(
            _Matrices(lists_alternatives=True),
            "Makes one variant for each combination, with a name such as gpu-torch2.9-cuda13.0.",
        ),
        matrix_exclude=Field(
            ListOf(_Matrices(lists_alternatives=False), "a list of mappings of settings"),
            "Combinations to leave out. Each names some of the matrix's settings, with values.",
        ),
    )
    own_fields = _layer.own_fields

    def read(self, node: Node, key: str) -> Declared:
        layer, own = self._layer.read_with_extras(node, key)
        matrix, exclusions = own.get("matrix"), own.get("matrix_exclude", ())
        if exclusions and not matrix:
            message = f"{key} has matrix_exclude, but no matrix."
            raise ConfigError(message, "Put both at one indentation.", at=exclusions[0].location)
        return Declared(layer, matrix, exclusions)

    def schema(self) -> Schema:
        return self._layer.schema()


VARIANT = _Variants()


def expand(declared: dict[Located, Declared], pythons: int, problems: Problems) -> dict[str, Layer]:
    variants: dict[str, Layer] = {}
    taken = {name.text: name.location for name in declared}
    for name, (layer, matrix, exclusions) in declared.items():
        if not matrix:
            variants[name.text] = layer._replace(location=name.location)
            continue
        with problems.gathering():
            members = list(_members(name, layer, matrix, exclusions))
            refuse_too_many(len(variants) + len(members), pythons, matrix.location)
            for member, own in members:
                if member in taken:
                    message = f"this matrix makes a variant {member}, as {taken[member]} does."
                    problems.add(message, "Rename one of them.", at=matrix.location)
                taken[member], variants[member] = matrix.location, own
    if (last := [d.matrix for d in declared.values() if d.matrix]) and not problems.found:
        with problems.gathering():
            refuse_too_many(len(variants), pythons, last[-1].location)
    return variants


def refuse_too_many(variants: int, pythons: int, at: Location | None) -> None:
    if (cells := variants * max(pythons, 1)) > MAX_CELLS:
        factors = f" ({variants:,} variants for {pythons} Pythons)" if pythons > 1 else ""
        message = f"this makes {cells:,} cells{factors}, and the limit is {MAX_CELLS:,}."
        raise ConfigError(message, "List fewer values, or fewer pythons.", at=at)


def _members(
    name: Located, layer: Layer, matrix: Matrix, exclusions: tuple[Matrix, ...]
) -> Iterator[tuple[str, Layer]]:
    axes = matrix.axes
    if (count := prod(len(axis.values) for axis in axes)) > _MAX_BEFORE_EXCLUSIONS:
        refuse_too_many(count, 1, matrix.location)
    problems, excluded = Problems(), set[tuple[int, ...]]()
    _check_set_once(layer, matrix, problems)
    for exclusion in exclusions:
        excluded.update(product(*_matched(exclusion, matrix, problems)))
    if len(excluded) == count:
        message = f"matrix_exclude leaves nothing of {name.text}."
        problems.add(message, "Remove an exclusion.", at=exclusions[-1].location)
    problems.raise_any()
    labels = [axis.labels() for axis in axes]
    for picks in product(*(range(len(axis.values)) for axis in axes)):
        if picks not in excluded:
            own = (axis.values[pick].assignment for axis, pick in zip(axes, picks, strict=True))
            parts = (words[pick] for words, pick in zip(labels, picks, strict=True))
            member = layer._replace(
                assignments=(*layer.assignments, *own), group=name.text, location=name.location
            )
            yield "-".join((name.text, *parts)), member


def _check_set_once(layer: Layer, matrix: Matrix, problems: Problems) -> None:
    """Flags and macros add up, so they may be in both places."""
    varied = {axis.setting: axis.location for axis in matrix.axes}
    for setting, _, location, merge in layer.assignments:
        if setting in varied and merge is Merge.LAST:
            message = f"{setting.key} is set here, and in the matrix at {varied[setting]}."
            problems.add(message, "Remove one of the two.", at=location)


def _matched(exclusion: Matrix, matrix: Matrix, problems: Problems) -> list[list[int]]:
    """For each axis of the matrix, the positions of the values that are excluded."""
    axes = {axis.setting.key: axis for axis in matrix.axes}
    matched = {key: list(range(len(axis.values))) for key, axis in axes.items()}
    for setting, values, location in exclusion.axes:
        if not (axis := axes.get(setting.key)):
            message = f"this exclusion matches nothing: {setting.key} is not in the matrix."
            problems.add(message, suggestion(setting.key, axes, list_all=True), at=location)
            matched = {key: [] for key in matched}
            continue
        positions = {value.meaning: position for position, value in enumerate(axis.values)}
        for value in (value for value in values if value.meaning not in positions):
            message = f"this exclusion matches nothing: {setting.key} is never "
            listed = listing(each.text or "***" for each in axis.values)
            hint = f"{axis.location} lists {listed}."
            problems.add(f"{message}{value.text or 'that'}.", hint, at=value.assignment.location)
        matched[setting.key] = [positions[v.meaning] for v in values if v.meaning in positions]
    return list(matched.values())
