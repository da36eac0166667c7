"""This module chooses the one licence id that .zenodo.json can hold, and those of a deposit.

Each source states its licences as one SPDX expression, such as "MIT OR Zlib", or as a list.
"""

import re
from typing import NamedTuple

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from wheelkiln.zenodo import rules, vocabulary
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value

_CHOOSE_HINT = "Choose one in wheelkiln.yaml, as in zenodo: {license: ID}."
# An exception, such as " WITH LLVM-exception", or a parenthesis.
_EXCEPTION_OR_PARENTHESIS = re.compile(r"(?i)\sWITH\s+[\w.-]+|[()]")
# The operator between two licences. The "or" of "GPL 3 or later" is none.
_AND_OR = re.compile(r"(?i)\s(?:OR|AND)\s(?!later)")


class Licensing(NamedTuple):
    """The licences of a project, in Zenodo's terms."""

    ids: tuple[str, ...] = ()  # The first goes into .zenodo.json.
    expression: str | None = None  # the whole SPDX expression, where the first id says less
    custom_names: tuple[str, ...] = ()  # SPDX names that Zenodo has no id for


def choose_licenses(
    in_block: Value | None,
    in_citation: Value | None,
    in_pyproject: Value | None,
    findings: Findings,
    *,
    allow_custom: bool,
) -> Licensing:
    """Return the licences of the `zenodo:` block, or else CITATION.cff, or else pyproject.toml.

    With `allow_custom`, an SPDX name that Zenodo lacks is a custom licence instead of an error.
    """
    declared = in_citation or in_pyproject
    contradicted = None  # what pyproject.toml says, if CITATION.cff says otherwise
    if in_citation and in_pyproject:
        if _normalize_ids(in_citation) != _normalize_ids(in_pyproject):
            contradicted = in_pyproject
        elif " " in in_pyproject.text:
            # CITATION.cff can only list ids. An expression over the same ones says more.
            declared = in_pyproject

    if in_block:
        return _choose_from_block(in_block, declared, findings, allow_custom=allow_custom)
    if not declared:
        return Licensing()

    custom_names = _find_custom_names(declared) if allow_custom else ()
    _report_unknown_licenses(declared, custom_names, findings)
    if contradicted:
        message = f"the licence differs from that at {contradicted.location}, and this one is used."
        findings.warn("license", message, declared.location, "Make the two agree.")

    ids = _find_known_ids(declared)
    expression = _format_expression(declared)
    if ids and expression:
        message = (
            f".zenodo.json holds one licence: it gets {ids[0]}, with {expression} in its notes."
        )
        findings.warn("license", message, declared.location, _CHOOSE_HINT)
    return Licensing(ids, expression, custom_names)


def _report_unknown_licenses(
    licenses: Value, custom_names: tuple[str, ...], findings: Findings
) -> None:
    """Report each licence that is neither known to Zenodo nor among `custom_names`."""
    for name in _split_into_names(licenses):
        if name.text not in custom_names and findings.expect_text(name, "license"):
            rules.check_license_is_known(name, findings, _CHOOSE_HINT)


def _choose_from_block(
    in_block: Value, declared: Value | None, findings: Findings, *, allow_custom: bool
) -> Licensing:
    """Return the licences of a project whose `zenodo:` block names some.

    `declared` is what CITATION.cff or pyproject.toml says. If the block picks from among those,
    it only decides which comes first. Otherwise it replaces them.
    """
    items = in_block.as_list().items
    # An item is "MIT" or {id: MIT}.
    names = [item.fields.get("id", item) for item in items]
    chosen = in_block._replace(data=names)
    ids = _find_known_ids(chosen)
    custom_names = _find_custom_names(chosen) if allow_custom else ()
    for item, name in zip(items, names, strict=True):
        if name.text not in custom_names:
            rules.check_license(item, "license", findings)

    if declared and ids and _normalize_ids(chosen).issubset(_normalize_ids(declared)):
        all_ids = tuple(dict.fromkeys(ids + _find_known_ids(declared)))
        return Licensing(all_ids, _format_expression(declared), _find_custom_names(declared))
    return Licensing(ids, _format_expression(chosen), custom_names)


def _split_into_names(licenses: Value) -> list[Value]:
    """Return the single licences in a list or an SPDX expression, without their exceptions.

    An item that holds no text is returned as it is, so that it can be reported.
    """
    names = []
    for item in licenses.as_list().items:
        if not item.text:
            names.append(item)
            continue
        flat_expression = _EXCEPTION_OR_PARENTHESIS.sub(" ", item.text)
        for name in _AND_OR.split(flat_expression):
            names.append(item._replace(data=name.strip()))
    return names


def _find_known_ids(licenses: Value) -> tuple[str, ...]:
    """Return the ids of those licences that Zenodo knows, each once and in its usual spelling."""
    ids = []
    for name in _split_into_names(licenses):
        license_id = vocabulary.find_license_id(name.text)
        if license_id and license_id not in ids:
            ids.append(license_id)
    return tuple(ids)


def _find_custom_names(licenses: Value) -> tuple[str, ...]:
    """Return each LicenseRef, and each SPDX id that Zenodo lacks. A misspelt id is neither."""
    custom_names = []
    for name in _split_into_names(licenses):
        if vocabulary.find_license_id(name.text) or name.text in custom_names:
            continue
        if _is_valid_spdx(name.text):
            custom_names.append(name.text)
    return tuple(custom_names)


def _is_valid_spdx(name: str) -> bool:
    try:
        canonicalize_license_expression(name)
    except InvalidLicenseExpression:
        return False
    return True


def _normalize_ids(licenses: Value) -> set[str]:
    """Return the licences in one spelling each, so that GPL-3.0 equals GPL-3.0-only."""
    ids = set()
    for name in _split_into_names(licenses):
        ids.add(vocabulary.find_records_api_license_id(name.text) or name.text)
    return ids


def _format_expression(licenses: Value) -> str | None:
    """Return the licences as one SPDX expression, or None if they are a single id."""
    texts = [item.text.strip() for item in licenses.as_list().items]
    # The Citation File Format defines a list as a choice.
    expression = " OR ".join(dict.fromkeys(texts))
    if " " not in expression:
        return None
    return expression
