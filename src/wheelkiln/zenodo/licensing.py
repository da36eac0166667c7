"""From a project's licences to the one id that .zenodo.json can hold, and to those of a deposit."""

import re
from typing import NamedTuple

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from wheelkiln.zenodo import vocabulary
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.rules import judge_license, license_hint
from wheelkiln.zenodo.value import Value

_CHOOSE = "Choose one in wheelkiln.yaml, as in zenodo: {license: ID}."


class Licensing(NamedTuple):
    ids: tuple[str, ...] = ()  # the first goes into .zenodo.json
    statement: str = ""  # the whole of it, where the first id says less
    custom: tuple[str, ...] = ()  # SPDX names that Zenodo has no id for


def settle(
    in_block: Value | None,
    cited: Value | None,
    packaged: Value | None,
    findings: Findings,
    *,
    takes_custom: bool,
) -> Licensing:
    """The zenodo block's choice, or else that of CITATION.cff, or else that of pyproject.toml."""
    # CITATION.cff can only list ids. An expression over the same ones says more.
    agree = cited and packaged and _records_ids(cited) == _records_ids(packaged)
    declared = packaged if agree and packaged and " " in packaged.text else cited or packaged
    if in_block:
        return _from_block(in_block, declared, findings, takes_custom)
    if not declared:
        return Licensing()
    custom = _custom(declared) if takes_custom else ()
    for name in (name for name in _names(declared) if name.text not in custom):
        if findings.is_text(name, "license") and not vocabulary.license_id(name.text):
            message = f"Zenodo does not know the licence {name.shown()}."
            findings.error("license", message, name.location, license_hint(name.text), _CHOOSE)
    if cited and packaged and not agree:
        message = f"the licence differs from that at {packaged.location}, and this one is used."
        findings.warn("license", message, cited.location, "Make the two agree.")
    ids, statement = _known(declared), _statement(declared)
    if ids and statement:
        message = (
            f".zenodo.json holds one licence: it gets {ids[0]}, with {statement} in its notes."
        )
        findings.warn("license", message, declared.location, _CHOOSE)
    return Licensing(ids, statement, custom)


def _from_block(
    in_block: Value, declared: Value | None, findings: Findings, takes_custom: bool
) -> Licensing:
    items = in_block.as_list().items
    listed = in_block._replace(data=[item.fields.get("id", item) for item in items])
    ids, custom = _known(listed), _custom(listed) if takes_custom else ()
    for item in items:
        if item.fields.get("id", item).text not in custom:
            judge_license(item, "license", findings)
    if declared and ids and _records_ids(listed) <= _records_ids(declared):
        every = tuple(dict.fromkeys((*ids, *_known(declared))))
        return Licensing(every, _statement(declared), _custom(declared))
    return Licensing(ids, _statement(listed), custom)


def _custom(stated: Value) -> tuple[str, ...]:
    """A LicenseRef, or an SPDX id that Zenodo lacks. A misspelt id is neither."""
    unknown = (name.text for name in _names(stated) if not vocabulary.license_id(name.text))
    return tuple(dict.fromkeys(filter(_is_spdx, unknown)))


def _is_spdx(name: str) -> bool:
    try:
        canonicalize_license_expression(name)
    except InvalidLicenseExpression:
        return False
    return True


def _names(stated: Value) -> list[Value]:
    """The licences in a list or an SPDX expression, without their exceptions."""
    names = []
    for item in stated.as_list().items:
        bare = re.sub(r"(?i)\sWITH\s+[\w.-]+|[()]", " ", item.text)
        parts = re.split(r"(?i)\s(?:OR|AND)\s(?!later)", bare)
        names += [item._replace(data=part.strip()) for part in parts] if item.text else [item]
    return names


def _known(stated: Value) -> tuple[str, ...]:
    ids = (vocabulary.license_id(name.text) for name in _names(stated))
    return tuple(dict.fromkeys(filter(None, ids)))


def _records_ids(stated: Value) -> set[str]:
    """One spelling for each licence, so that GPL-3.0 equals GPL-3.0-only."""
    ids = (vocabulary.license_id(name.text) or name.text for name in _names(stated))
    return {vocabulary.licenses().get(name, name) for name in ids}


def _statement(stated: Value) -> str:
    # The Citation File Format defines a list as a choice.
    whole = " OR ".join(dict.fromkeys(item.text.strip() for item in stated.as_list().items))
    return whole if " " in whole else ""
