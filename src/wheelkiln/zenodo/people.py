"""These are Zenodo's rules for creators and contributors."""

import re

from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value
from wheelkiln.zenodo.vocabulary import CONTRIBUTOR_TYPES

# The keys under which a person can have an identifier.
PERSON_ID_SCHEMES = ("orcid", "gnd")
_PERSON_KEYS = ("name", "affiliation", *PERSON_ID_SCHEMES)
# A name such as "Acme, Inc."
_COMPANY_WITH_COMMA = re.compile(r"(?i)[^,]+,\s*(inc|ltd|llc|llp|gmbh|corp|plc|s\.a)\.?")


def check_creators(people: Value, key: str, findings: Findings) -> None:
    """Check a list of people without roles. `key` is creators or thesis_supervisors."""
    if people.data == [] and key == "creators":
        message = 'with an empty list of creators, Zenodo credits "Unknown".'
        findings.warn("creators", message, people.location, "Name at least one.")
    for person in findings.expect_objects(people, key, _PERSON_KEYS, '{"name": "Family, Given"}'):
        _check_person(person, key, findings)


def check_contributors(people: Value, key: str, findings: Findings) -> None:
    """Check a list of people who each need a role, under the key `type`."""
    example = '{"name": "Family, Given", "type": "ProjectMember"}'
    for person in findings.expect_objects(people, key, (*_PERSON_KEYS, "type"), example):
        _check_person(person, key, findings)
        hint = "Add one, such as ProjectMember, ContactPerson or Other."
        if findings.expect_text_field(person, "type", "a contributor", hint):
            findings.expect_one_of(person.get("type"), "type", CONTRIBUTOR_TYPES, any_case=True)


def _check_person(person: Value, list_key: str, findings: Findings) -> None:
    """Check the name, affiliation and identifiers of one person in the list `list_key`."""
    owner = f"an item of {list_key}"
    if findings.expect_text_field(person, "name", owner, 'Add "Family, Given".'):
        _check_name(person.get("name"), findings)

    affiliation = person.get("affiliation")
    if affiliation.data and not affiliation.text:
        message = f"Zenodo drops an affiliation that is {affiliation.describe()}."
        findings.report_dropped("affiliation", message, affiliation.location, "Write one string.")

    for scheme in PERSON_ID_SCHEMES:
        identifier = person.get(scheme)
        if identifier.data and findings.expect_text(identifier, scheme):
            _check_person_identifier(identifier, scheme, findings)


def _check_name(name: Value, findings: Findings) -> None:
    """Report a name that Zenodo would split wrongly. It splits those with exactly one comma."""
    comma_count = name.text.count(",")
    family_name, _, _ = name.text.partition(",")
    if comma_count == 1 and not family_name.strip():
        message = f"{name.describe()} has no family name before its comma."
        findings.error("name", message, name.location, 'Write "Family, Given".')
    elif comma_count > 1:
        message = f"{name.describe()} has several commas, so Zenodo takes it all as a family name."
        findings.warn("name", message, name.location, 'For a person, write "Family Jr., Given".')
    elif _COMPANY_WITH_COMMA.fullmatch(name.text.strip()):
        message = f"Zenodo splits {name.describe()} into a family and a given name."
        findings.warn("name", message, name.location, "Leave the comma out.")


def _check_person_identifier(identifier: Value, scheme: str, findings: Findings) -> None:
    """Report an ORCID or a GND number that is not valid. `scheme` is orcid or gnd."""
    import idutils

    text = identifier.text.strip()
    if scheme == "orcid":
        is_valid = idutils.is_orcid(text)
        hint = "Copy it again: it has 16 digits, and the last checks the others."
    else:
        is_valid = idutils.is_gnd(text)
        hint = "Copy it again."
    if not is_valid:
        message = f"{identifier.describe()} is not a valid {scheme.upper()}."
        findings.error(scheme, message, identifier.location, hint)
