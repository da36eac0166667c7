"""Reads and checks pyproject.toml's [project] table, and applies a variant's identity to it.

pyproject-metadata does the parsing. The checks here come first: they find what it would let
through, and take out what would stop it, so that one run reports every problem.
"""

import re
import warnings
from collections.abc import Iterator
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
from wheelkiln.errors import ConfigError, Location, Problems, suggestion
from wheelkiln.source.entrypoints import Key, KeyFault, find_entry_point_faults
from wheelkiln.source.paths import find_file_fault
from wheelkiln.wheel.metadata import Identity, following_rename

# Every control character but the tab, and Unicode's own line breaks.
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")
_MULTILINE_KEYS = {("license", "text"), ("readme", "text")}


class _ProjectProblems(Problems):
    """Gathers problems with the keys of [project], each at its line in pyproject.toml."""

    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root = root

    def locate(self, key: Key) -> Location:
        """Return the line of pyproject.toml that a key of [project] is on."""
        return location_of(self._root, "project", *key)

    def add_for_key(self, key: Key, reason: str, *hints: str) -> None:
        """Add a problem that reads "project.KEY REASON"."""
        dotted_key = ".".join(("project", *key))
        if not dotted_key.isprintable():
            dotted_key = repr(dotted_key)
        self.add(f"{dotted_key} {reason}", *hints, at=self.locate(key))


def read_project(
    root: Path, pyproject: dict[str, Any], identity: Identity, version: str | None
) -> StandardMetadata:
    """Return the parsed [project] table, with what a variant's `identity` adds to it.

    `version` supplies a dynamic version. Raise one ConfigError with all of the problems.
    """
    if not isinstance(pyproject.get("project"), dict):
        message = "has no [project] table."
        raise ConfigError(message, "Add one with a name and version.", at=PYPROJECT)
    problems = _ProjectProblems(root)
    table = dict(pyproject["project"])  # a copy, since the steps below change it

    _resolve_dynamic_keys(table, version, problems)
    _drop_unknown_keys(table, problems)
    _drop_unreadable_files(root, table, problems)
    _normalise_description_and_license(table, problems)
    faults = [
        *_find_control_characters(table, key=()),
        *_find_url_label_faults(table),
        *_find_extra_name_faults(table),
        *find_entry_point_faults(table),
    ]
    for fault in faults:
        problems.add_for_key(fault.key, fault.reason)

    project = _parse_table(root, table, problems)
    added_requirements = _parse_added_requirements(identity, problems)
    if project:
        _apply_name_and_version(project, identity, problems)
        _update_requirements(project, added_requirements, plain_name=table["name"])
    problems.raise_any()
    assert project  # A table that could not be parsed has left a problem.
    return project


def _get_subtable(table: dict[str, Any], key: str) -> dict[str, Any]:
    """Return the table under `key`, or {} if there is none. pyproject-metadata reports types."""
    value = table.get(key)
    return value if isinstance(value, dict) else {}


def _resolve_dynamic_keys(
    table: dict[str, Any], version: str | None, problems: _ProjectProblems
) -> None:
    """Take `dynamic` out of [project], and put the dynamic `version` in.

    Only the version and the dependencies can be dynamic: wheelkiln supplies nothing else.
    """
    dynamic_keys = table.pop("dynamic", [])
    if not isinstance(dynamic_keys, list):
        problems.add_for_key(("dynamic",), "must be a list of keys.")
        return
    for key in dynamic_keys:
        if key == "version":
            _supply_version(table, version, problems)
        elif key != "dependencies":
            hint = "State it in [project], and take it out of dynamic."
            problems.add_for_key(("dynamic",), f"lists {key!r}, but nothing supplies it.", hint)

    is_static = "version" not in dynamic_keys
    if version and is_static and not _is_same_version(table.get("version"), version):
        hint = 'Put dynamic = ["version"] in its place, or drop `version` from wheelkiln.yaml.'
        problems.add_for_key(("version",), f"is not dynamic, so {version} cannot be used.", hint)


def _supply_version(table: dict[str, Any], version: str | None, problems: _ProjectProblems) -> None:
    """Put `version` into a [project] table that lists the version as dynamic."""
    if "version" in table:
        reason = "is both stated and listed in dynamic."
        problems.add_for_key(("version",), reason, "Remove one of them.")
    elif version:
        table["version"] = version
    else:
        hint = "Set `version` in wheelkiln.yaml, or state it in [project]."
        problems.add_for_key(("dynamic",), "lists 'version', but nothing supplies it.", hint)
        table["version"] = "0"  # so that the other keys are still checked


def _is_same_version(stated: object, version: str) -> bool:
    """Return whether both are valid and name one version, as 1.0 and 1.0.0 do."""
    try:
        return Version(str(stated)) == Version(version)
    except InvalidVersion:
        return False


def _drop_unknown_keys(table: dict[str, Any], problems: _ProjectProblems) -> None:
    """Report each key that [project] cannot have, and take it out of the table."""
    for key in sorted(table.keys() - KNOWN_PROJECT_FIELDS):
        problems.add_for_key((key,), "is not a known key.", suggestion(key, KNOWN_PROJECT_FIELDS))
        del table[key]


def _drop_unreadable_files(root: Path, table: dict[str, Any], problems: _ProjectProblems) -> None:
    """Report a `readme` or `license` whose file cannot be used, and take it out of the table.

    pyproject-metadata would stop at it, or read a file from outside the project.
    """
    file_by_key = {
        "readme": _get_subtable(table, "readme").get("file") or table.get("readme"),
        "license": _get_subtable(table, "license").get("file"),
    }
    for key, file in file_by_key.items():
        if not isinstance(file, str):
            continue
        fault = find_file_fault(root, file) or _find_text_fault(root / file)
        if fault:
            problems.add_for_key((key,), f"names {file!r}, which {fault}")
            del table[key]


def _find_text_fault(path: Path) -> str | None:
    """Return why a file cannot be read as UTF-8, as the end of a sentence, or None if it can."""
    try:
        path.read_text(encoding="utf-8")
    except UnicodeDecodeError as error:
        return f"is not UTF-8 (byte {error.start}): save it as UTF-8."
    except OSError as error:
        return f"cannot be read: {error.strerror}."
    return None


def _normalise_description_and_license(table: dict[str, Any], problems: _ProjectProblems) -> None:
    """Put the description on one line, and spell the licence expression as SPDX does."""
    description = table.get("description")
    if isinstance(description, str):
        table["description"] = " ".join(description.split())

    expression = table.get("license")
    if isinstance(expression, str):
        from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

        try:
            table["license"] = canonicalize_license_expression(expression)
        except InvalidLicenseExpression:
            hint = 'Write one such as "MIT", "Apache-2.0 OR MIT" or "LicenseRef-Proprietary".'
            problems.add_for_key(("license",), f"is not an SPDX expression: {expression!r}.", hint)


def _find_control_characters(value: object, key: Key) -> Iterator[KeyFault]:
    """Yield a fault for each name or text with a control character, anywhere within `value`.

    `key` is where `value` lies in [project]. A line break there would add a header to METADATA,
    or an entry point.
    """
    if isinstance(value, dict):
        for name, child in value.items():
            yield from _find_control_characters(name, key)
            yield from _find_control_characters(child, (*key, name))
    elif isinstance(value, list):
        for child in value:
            yield from _find_control_characters(child, key)
    elif isinstance(value, str) and key not in _MULTILINE_KEYS and _CONTROL_CHARACTER.search(value):
        yield KeyFault(key, f"holds a line break or control character: remove it from {value!r}.")


def _find_url_label_faults(table: dict[str, Any]) -> Iterator[KeyFault]:
    """Yield a fault for each label in [project.urls] that "Project-URL: LABEL, URL" cannot hold."""
    for label in _get_subtable(table, "urls"):
        if "," in label:
            yield KeyFault(("urls", label), "has a comma, which would end the label: remove it.")


def _find_extra_name_faults(table: dict[str, Any]) -> Iterator[KeyFault]:
    """Yield a fault for each extra whose name is not valid, or is another's spelt differently."""
    first_spellings: dict[str, str] = {}
    for extra in _get_subtable(table, "optional-dependencies"):
        key = ("optional-dependencies", extra)
        if not _is_valid_name(extra):
            reason = "is not a valid extra: use letters and digits, with - between them."
            yield KeyFault(key, reason)
            continue
        first = first_spellings.setdefault(canonicalize_name(extra), extra)
        if first != extra:
            yield KeyFault(key, f"is the same extra as {first!r} to an installer: merge them.")


def _is_valid_name(name: str) -> bool:
    """Return whether a distribution or an extra can have this name."""
    try:
        canonicalize_name(name, validate=True)
    except InvalidName:
        return False
    return not name.endswith("\n")  # A pattern that ends with $ lets a final line break through.


def _parse_table(
    root: Path, table: dict[str, Any], problems: _ProjectProblems
) -> StandardMetadata | None:
    """Parse [project] with pyproject-metadata. If it refuses, add its errors and return None."""
    try:
        # Its warnings are about style, or about faults that are errors here.
        with warnings.catch_warnings(action="ignore", category=ConfigurationWarning):
            return StandardMetadata.from_pyproject({"project": table}, root, all_errors=True)
    except ExceptionGroup as group:
        for error in group.exceptions:
            dotted_key = getattr(error, "key", None) or ""  # such as project.readme.file
            key_below_project = tuple(re.findall(r"[\w-]+", dotted_key)[1:])
            sentence = str(error).rstrip(".") + "."
            problems.add(sentence, at=problems.locate(key_below_project))
    except (ValueError, IndexError) as error:  # how pathlib refuses a glob
        problems.add_for_key(("license-files",), f"has a pattern that cannot be used: {error}.")
    return None


def _parse_added_requirements(identity: Identity, problems: Problems) -> list[Requirement]:
    """Return the requirements that a variant adds, and report those that are not valid."""
    requirements = []
    for text in identity.dependencies:
        requirement = _parse_requirement(text)
        if requirement:
            requirements.append(requirement)
        else:
            hint = "Write one such as numpy>=2."
            problems.add(f"dependencies: {text!r} is not a requirement.", hint)
    return requirements


def _parse_requirement(text: str) -> Requirement | None:
    """Return the requirement, or None if it is not valid or holds a control character."""
    if _CONTROL_CHARACTER.search(text):
        return None
    try:
        return Requirement(text)
    except InvalidRequirement:
        return None


def _apply_name_and_version(
    project: StandardMetadata, identity: Identity, problems: Problems
) -> None:
    """Add a variant's suffix to the project's name, and its local label to the version."""
    project.name += identity.name_suffix
    if not _is_valid_name(project.name):
        hint = "Use letters, digits and hyphens, as in -cu13."
        problems.add(f"name_suffix: {project.name!r} is not a valid name.", hint)
    try:
        project.version = identity.labelled(project.version or Version("0"))
    except InvalidVersion:
        hint = "Use letters, digits and dots, as in cu129."
        problems.add(f"local_version: {identity.local_version!r} is not a valid label.", hint)


def _update_requirements(
    project: StandardMetadata, added: list[Requirement], plain_name: str
) -> None:
    """Make the project's requirements on itself use its new name, and append the `added` ones.

    `plain_name` is the name before a variant's suffix. No requirement is listed twice.
    """
    dependencies = _follow_rename(project.dependencies, plain_name, project.name)
    # The variant's own are taken as written: a plug-in may well require the plain distribution.
    project.dependencies = list(dict.fromkeys(dependencies + added))
    project.optional_dependencies = {
        extra: _follow_rename(requirements, plain_name, project.name)
        for extra, requirements in project.optional_dependencies.items()
    }


def _follow_rename(
    requirements: list[Requirement], old_name: str, new_name: str
) -> list[Requirement]:
    """Return the requirements, each once, with those on `old_name` changed to `new_name`."""
    renamed = [following_rename(requirement, old_name, new_name) for requirement in requirements]
    return list(dict.fromkeys(renamed))
