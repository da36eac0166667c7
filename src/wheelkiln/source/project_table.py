"""Reads and checks the [project] table, and applies a variant's identity to it."""

import re
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version
from pyproject_metadata import StandardMetadata
from pyproject_metadata.constants import KNOWN_PROJECT_FIELDS
from pyproject_metadata.errors import ConfigurationWarning

from wheelkiln.config import PYPROJECT
from wheelkiln.config.pyproject import location_of
from wheelkiln.errors import ConfigError, Problems, suggestion
from wheelkiln.source import entrypoints
from wheelkiln.source.tree import file_fault
from wheelkiln.wheel.metadata import Identity, following_rename

Key = tuple[str, ...]

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")
_MULTILINE = {("license", "text"), ("readme", "text")}


class _Report(Problems):
    """Problems with keys of [project], each at its line."""

    def __init__(self, root: Path) -> None:
        super().__init__()
        self.at = partial(location_of, root, "project")

    def about(self, key: Key, fault: str, *hints: str) -> None:
        shown = ".".join(("project", *key))
        self.add(
            f"{shown if shown.isprintable() else repr(shown)} {fault}", *hints, at=self.at(*key)
        )


def read_project(
    root: Path, pyproject: dict[str, Any], identity: Identity, version: str | None
) -> StandardMetadata:
    if not isinstance(pyproject.get("project"), dict):
        message = "has no [project] table."
        raise ConfigError(message, "Add one with a name and version.", at=PYPROJECT)
    report, table = _Report(root), dict(pyproject["project"])
    _settle_dynamic(table, version, report)
    _drop_unknown_keys(table, report)
    _drop_unreadable_files(root, table, report)
    _normalise(table, report)
    for key, fault in (*_line_faults(table, ()), *_name_faults(table), *entrypoints.faults(table)):
        report.about(key, fault)
    standard = _parse(root, table, report)
    added = _added_requirements(identity, report)
    if standard:
        _relabel(standard, identity, report)
        _require(standard, added, table["name"])
    report.raise_any()
    assert standard
    return standard


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    """Wrong types are pyproject-metadata's to report."""
    return child if isinstance(child := parent.get(key), dict) else {}


def _settle_dynamic(table: dict[str, Any], version: str | None, report: _Report) -> None:
    dynamic = table.pop("dynamic", [])
    if not isinstance(dynamic, list):
        report.about(("dynamic",), "must be a list of keys.")
        return
    for field in dynamic:
        if field == "version":
            _supply_version(table, version, report)
        elif field != "dependencies":
            hint = "State it in [project], and take it out of dynamic."
            report.about(("dynamic",), f"lists {field!r}, but nothing supplies it.", hint)
    if version and "version" not in dynamic and not _is_version(table.get("version"), version):
        hint = 'Put dynamic = ["version"] in its place, or drop `version` from wheelkiln.yaml.'
        report.about(("version",), f"is not dynamic, so {version} cannot be used.", hint)


def _supply_version(table: dict[str, Any], version: str | None, report: _Report) -> None:
    if "version" in table:
        report.about(("version",), "is both stated and listed in dynamic.", "Remove one of them.")
    elif not version:
        hint = "Set `version` in wheelkiln.yaml, or state it in [project]."
        report.about(("dynamic",), "lists 'version', but nothing supplies it.", hint)
    table.setdefault("version", version or "0")  # so that the other keys are still checked


def _is_version(stated: object, version: str) -> bool:
    try:
        return Version(str(stated)) == Version(version)
    except InvalidVersion:
        return False


def _drop_unknown_keys(table: dict[str, Any], report: _Report) -> None:
    for key in sorted(table.keys() - KNOWN_PROJECT_FIELDS):
        report.about((key,), "is not a known key.", suggestion(key, KNOWN_PROJECT_FIELDS))
        del table[key]


def _drop_unreadable_files(root: Path, table: dict[str, Any], report: _Report) -> None:
    """pyproject-metadata would stop at these, or read a file from outside the project."""
    named = {key: _table(table, key).get("file") for key in ("readme", "license")}
    named["readme"] = named["readme"] or table.get("readme")
    for key, name in named.items():
        if isinstance(name, str) and (fault := file_fault(root, name) or _text_fault(root / name)):
            report.about((key,), f"names {name!r}, which {fault}")
            del table[key]


def _text_fault(path: Path) -> str | None:
    try:
        path.read_text(encoding="utf-8")
    except UnicodeDecodeError as error:
        return f"is not UTF-8 (byte {error.start}): save it as UTF-8."
    except OSError as error:
        return f"cannot be read: {error.strerror}."
    return None


def _normalise(table: dict[str, Any], report: _Report) -> None:
    if isinstance(summary := table.get("description"), str):
        table["description"] = " ".join(summary.split())
    if isinstance(expression := table.get("license"), str):
        from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

        try:
            table["license"] = canonicalize_license_expression(expression)
        except InvalidLicenseExpression:
            hint = 'Write one such as "MIT", "Apache-2.0 OR MIT" or "LicenseRef-Proprietary".'
            report.about(("license",), f"is not an SPDX expression: {expression!r}.", hint)


def _line_faults(value: object, key: Key) -> Iterator[tuple[Key, str]]:
    """A line break in a name or value would add a header or an entry point."""
    if isinstance(value, dict):
        for name, child in value.items():
            yield from _line_faults(name, key)
            yield from _line_faults(child, (*key, name))
    elif isinstance(value, list):
        for child in value:
            yield from _line_faults(child, key)
    elif isinstance(value, str) and key not in _MULTILINE and _CONTROL.search(value):
        yield key, f"holds a line break or control character: remove it from {value!r}."


def _name_faults(table: dict[str, Any]) -> Iterator[tuple[Key, str]]:
    for label in _table(table, "urls"):
        if "," in label:
            yield ("urls", label), "has a comma, which would end the label: remove it."
    seen: dict[str, str] = {}
    for extra in _table(table, "optional-dependencies"):
        key = ("optional-dependencies", extra)
        if not _is_name(extra):
            yield key, "is not a valid extra: use letters and digits, with - between them."
        elif (first := seen.setdefault(canonicalize_name(extra), extra)) != extra:
            yield key, f"is the same extra as {first!r} to an installer: merge them."


def _is_name(name: str) -> bool:
    try:
        canonicalize_name(name, validate=True)
    except InvalidName:
        return False
    return not name.endswith("\n")


def _parse(root: Path, table: dict[str, Any], report: _Report) -> StandardMetadata | None:
    try:
        # Its warnings are about style, or about faults that are errors here.
        with warnings.catch_warnings(action="ignore", category=ConfigurationWarning):
            return StandardMetadata.from_pyproject({"project": table}, root, all_errors=True)
    except ExceptionGroup as group:
        for error in group.exceptions:
            key = re.findall(r"[\w-]+", getattr(error, "key", None) or "")
            report.add(f"{str(error).rstrip('.')}.", at=report.at(*key[1:]))
    except (ValueError, IndexError) as error:  # how pathlib refuses a glob
        report.about(("license-files",), f"has a pattern that cannot be used: {error}.")
    return None


def _added_requirements(identity: Identity, report: _Report) -> list[Requirement]:
    added = []
    for text in identity.dependencies:
        try:
            if _CONTROL.search(text):
                raise InvalidRequirement(text)
            added.append(Requirement(text))
        except InvalidRequirement:
            hint = "Write one such as numpy>=2."
            report.add(f"dependencies: {text!r} is not a requirement.", hint)
    return added


def _relabel(standard: StandardMetadata, identity: Identity, report: _Report) -> None:
    standard.name += identity.name_suffix
    if not _is_name(standard.name):
        hint = "Use letters, digits and hyphens, as in -cu13."
        report.add(f"name_suffix: {standard.name!r} is not a valid name.", hint)
    try:
        standard.version = identity.labelled(standard.version or Version("0"))
    except InvalidVersion:
        hint = "Use letters, digits and dots, as in cu129."
        report.add(f"local_version: {identity.local_version!r} is not a valid label.", hint)


def _require(standard: StandardMetadata, added: list[Requirement], plain_name: str) -> None:
    def follow(requirements: list[Requirement]) -> list[Requirement]:
        renamed = (following_rename(each, plain_name, standard.name) for each in requirements)
        return list(dict.fromkeys(renamed))

    # The variant's own are taken as written: a plug-in may well require the plain distribution.
    standard.dependencies = list(dict.fromkeys([*follow(standard.dependencies), *added]))
    extras = standard.optional_dependencies
    standard.optional_dependencies = {extra: follow(extras[extra]) for extra in extras}
