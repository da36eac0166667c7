"""Zenodo's rules for creators and contributors."""

import re

from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value
from wheelkiln.zenodo.vocabulary import CONTRIBUTOR_TYPES

_KEYS = ("name", "affiliation", "orcid", "gnd")
_COMPANY = re.compile(r"(?i)[^,]+,\s*(inc|ltd|llc|llp|gmbh|corp|plc|s\.a)\.?")


def creators(value: Value, name: str, findings: Findings) -> None:
    if value.data == [] and name == "creators":
        message = 'with an empty list of creators, Zenodo credits "Unknown".'
        findings.warn("creators", message, value.location, "Name at least one.")
    for person in findings.objects(value, name, _KEYS, '{"name": "Family, Given"}'):
        _person(person, name, findings)


def contributors(value: Value, name: str, findings: Findings) -> None:
    example = '{"name": "Family, Given", "type": "ProjectMember"}'
    for person in findings.objects(value, name, (*_KEYS, "type"), example):
        _person(person, name, findings)
        hint = "Add one, such as ProjectMember, ContactPerson or Other."
        if findings.required_text(person, "type", "a contributor", hint):
            findings.one_of(person.get("type"), "type", CONTRIBUTOR_TYPES, any_case=True)


def _person(person: Value, group: str, findings: Findings) -> None:
    if findings.required_text(person, "name", f"an item of {group}", 'Add "Family, Given".'):
        _name(person.get("name"), findings)
    affiliation = person.get("affiliation")
    if affiliation.data and not affiliation.text:
        message = f"Zenodo drops an affiliation that is {affiliation.shown()}."
        findings.dropped("affiliation", message, affiliation.location, "Write one string.")
    for scheme in ("orcid", "gnd"):
        if person.get(scheme).data and findings.is_text(person.get(scheme), scheme):
            _identifier(person.get(scheme), scheme, findings)


def _name(name: Value, findings: Findings) -> None:
    family, *given = name.text.split(",")
    if len(given) == 1 and not family.strip():
        message = f"{name.shown()} has no family name before its comma."
        findings.error("name", message, name.location, 'Write "Family, Given".')
    elif len(given) > 1:
        message = f"{name.shown()} has several commas, so Zenodo takes it all as a family name."
        findings.warn("name", message, name.location, 'For a person, write "Family Jr., Given".')
    elif _COMPANY.fullmatch(name.text.strip()):
        message = f"Zenodo splits {name.shown()} into a family and a given name."
        findings.warn("name", message, name.location, "Leave the comma out.")


def _identifier(value: Value, scheme: str, findings: Findings) -> None:
    import idutils

    if not getattr(idutils, f"is_{scheme}")(value.text.strip()):
        hint = "Copy it again: it has 16 digits, and the last checks the others."
        message = f"{value.shown()} is not a valid {scheme.upper()}."
        findings.error(
            scheme, message, value.location, hint if scheme == "orcid" else "Copy it again."
        )
