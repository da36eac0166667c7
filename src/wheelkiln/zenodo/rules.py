"""Judges .zenodo.json offline, as Zenodo's GitHub integration would after a release."""

import re
from collections.abc import Callable
from datetime import date

from wheelkiln.errors import suggestion
from wheelkiln.zenodo import jsonfile, links, markup, people, vocabulary
from wheelkiln.zenodo.findings import Finding, Findings
from wheelkiln.zenodo.value import Value

MARKER = "$generated"
PER_RELEASE_KEYS = ("version", "publication_date")


def judge_file(content: bytes, source: str) -> list[Finding]:
    findings = Findings()
    if document := jsonfile.parse(content, source, findings):
        judge(document, findings)
    return findings.all()


def judge(document: Value, findings: Findings) -> None:
    if not isinstance(document.data, dict):
        message = f"the file must hold an object, not {document.shown()}."
        findings.error("type", message, document.location, 'Write {"title": ...}.')
        return
    fields = {key: value for key, value in document.data.items() if key not in (MARKER, "$schema")}
    findings.known_keys(Value(fields, document.location), ".zenodo.json", KEYS)
    for key, value in fields.items():
        if key in _RULES:
            _RULES[key](value, key, findings)
    _resource_type(document, findings)
    _access(document, findings)


def _title(value: Value, name: str, findings: Findings) -> None:
    if findings.is_text(value, name) and len(value.text.replace("\u200b", "").strip()) < 3:
        message = f"Zenodo refuses the title {value.shown()}, which is under 3 characters."
        hint = "Set a longer title; wheelkiln takes one from CITATION.cff or the zenodo block."
        findings.error("title", message, value.location, hint)


def judge_license(value: Value, name: str, findings: Findings) -> None:
    named = value.fields.get("id", value)
    if not isinstance(named.data, str):
        message = f"{name} must be one id, not {named.shown()}."
        findings.error("license", message, value.location, 'Write one string, such as "MIT".')
    elif not vocabulary.license_id(named.text):
        message = f"Zenodo does not know the licence {named.shown()}."
        findings.error("license", message, named.location, license_hint(named.text))


def license_hint(text: str) -> str:
    if re.search(r"(?i)\s(or|and|with)\s(?!later)", text):
        return "Zenodo takes one id and no expression: name the rest in notes."
    spdx = [known for known in vocabulary.licenses() if not known.islower()]
    close = suggestion(text.replace(" ", "-"), spdx)
    if text.upper() == "BSD":
        close = "Did you mean BSD-3-Clause or BSD-2-Clause?"
    others = "For a licence that Zenodo lacks, use other-open, other-nc or other-closed."
    return f"{close} {others}" if close.startswith("Did") else f"Use an SPDX id. {others}"


def _texts(value: Value, name: str, findings: Findings) -> None:
    if value.text:
        message = f"{name} is one string, so Zenodo makes an item of each letter."
        findings.warn("type", message, value.location, 'Write a list: ["one", "two"].')
    elif not isinstance(value.data, list) and (value.data or name != "keywords"):
        message = f"{name} must be a list, not {value.shown()}."
        findings.error("type", message, value.location, 'Write ["one", "two"].')
    for item in value.items:
        if findings.is_text(item, f"an item of {name}") and not item.text.strip():
            findings.dropped("type", f"an item of {name} is empty.", item.location, "Remove it.")


def _optional_html(value: Value, name: str, findings: Findings) -> None:
    if value.data:
        markup.judge(value, name, findings)


def _free_text(value: Value, name: str, findings: Findings) -> None:
    if value.data and not value.text:
        message = f"Zenodo drops a {name} that is {value.shown()}."
        findings.dropped("type", message, value.location, "Write one string.")


def _version(value: Value, name: str, findings: Findings) -> None:
    if findings.is_text(value, name):
        message = "a fixed version overrides the tag of every release."
        findings.warn("stale", message, value.location, "Remove it.")


def _publication_date(value: Value, name: str, findings: Findings) -> None:
    if _is_date(value, name, findings):
        message = "a fixed publication_date is given to every release."
        findings.warn("stale", message, value.location, "Remove it.")


def _is_date(value: Value, name: str, findings: Findings) -> bool:
    """A year, a month or a day, or two of them joined by a slash."""
    if not findings.is_text(value, name):
        return False
    ends = [_first_day(end) for end in value.text.split("/", 1)]
    if ends[0] and ends[-1] and ends[0] <= ends[-1]:
        return True
    message = f"{name} is not a date: {value.shown()}."
    findings.error("date", message, value.location, "Write YYYY-MM-DD, with no time.")
    return False


def _first_day(text: str) -> date | None:
    found = re.fullmatch(r"(?a)(\d{4})(?:-(\d\d)(?:-(\d\d))?)?", text)
    try:
        return date(*(int(part or 1) for part in found.groups())) if found else None
    except ValueError:
        return None


def _dates(value: Value, name: str, findings: Findings) -> None:
    example = '{"start": "2020-01-01", "end": "2020-12-31", "type": "collected"}'
    for entry in findings.objects(value, name, ("start", "end", "type", "description"), example):
        keys = [key for key in ("start", "end") if entry.get(key).data]
        valid = [entry.get(key).text for key in keys if _is_date(entry.get(key), key, findings)]
        if not keys:
            findings.error(
                "date", "a date has no start or end.", entry.location, f"Write {example}."
            )
        elif len(valid) == 2 and valid[0][: len(valid[1])] > valid[1]:
            findings.error("date", "a date ends before it starts.", entry.location, "Swap the two.")
        if findings.required_text(entry, "type", "a date", "Add one, such as collected."):
            findings.one_of(entry.get("type"), "type", vocabulary.DATE_TYPES, any_case=True)


def _language(value: Value, name: str, findings: Findings) -> None:
    code = value.text
    if not findings.is_text(value, name) or code.lower() in vocabulary.LANGUAGES:
        return
    message = f"Zenodo does not know the language {value.shown()}."
    if meant := vocabulary.BIBLIOGRAPHIC_LANGUAGES.get(code):
        findings.error("language", message, value.location, f"Write {meant}.")
    elif not re.fullmatch("[a-z]{3}", code):
        findings.error("language", message, value.location, "Write an ISO 639 code, as en or eng.")
    elif code not in vocabulary.LANGUAGES.values():
        message = f"the release fails unless {code} is an ISO 639-3 code."
        findings.warn("unverified", message, value.location, "Look it up in Zenodo's upload form.")


def _locations(value: Value, name: str, findings: Findings) -> None:
    keys = ("place", "lat", "lon", "description")
    for site in findings.objects(value, name, keys, '{"place": "NAME"}'):
        findings.required_text(site, "place", "a location", "Add its name.")
        for key, limit in (("lat", 90), ("lon", 180)):
            degrees, location, _ = site.get(key)
            if degrees and not (isinstance(degrees, int | float) and abs(degrees) <= limit):
                message = f"{key} must be a number from -{limit} to {limit}."
                findings.dropped("location", message, location, "Write decimal degrees, unquoted.")


def _subjects(value: Value, name: str, findings: Findings) -> None:
    keys = ("term", "identifier", "scheme")
    for subject in findings.objects(value, name, keys, '{"term": "WORD", "identifier": "URL"}'):
        _free_text(subject.get("term"), "term", findings)


def _custom(value: Value, name: str, findings: Findings) -> None:
    if value.data and not value.fields:
        message = f"{name} must be an object, not {value.shown()}."
        findings.error("type", message, value.location, 'Write {"FIELD": ...}.')
    elif value.data:
        message = "custom fields depend on the server, and are not checked."
        findings.warn("unverified", message, value.location)


def _resource_type(document: Value, findings: Findings) -> None:
    kind = document.get("upload_type")
    if kind.data:
        findings.one_of(kind, "upload_type", vocabulary.RESOURCE_TYPES)
    for owner, choices in (
        ("publication", vocabulary.PUBLICATION_TYPES),
        ("image", vocabulary.IMAGE_TYPES),
    ):
        subtype = document.get(f"{owner}_type")
        if subtype.data and kind.text == owner:
            findings.one_of(subtype, f"{owner}_type", choices)
        elif subtype.data:
            message = f"{owner}_type has no effect unless upload_type is {owner}."
            findings.warn("no-effect", message, subtype.location, "Remove it.")


def _access(document: Value, findings: Findings) -> None:
    access = document.get("access_right")
    if access.data:
        findings.one_of(access, "access_right", vocabulary.ACCESS_RIGHTS)
    if access.text == "embargoed":
        hint = "Add one, as YYYY-MM-DD."
        if findings.required_text(
            document._replace(location=access.location), "embargo_date", "embargoed access", hint
        ):
            _is_date(document.get("embargo_date"), "embargo_date", findings)
    if access.text != "open" and access.text in vocabulary.ACCESS_RIGHTS:
        message = f"access_right has no effect on a GitHub release: it will not be {access.text}."
        findings.warn("no-effect", message, access.location, "Restrict it from its Zenodo page.")


_RULES: dict[str, Callable[[Value, str, Findings], None]] = {
    "title": _title,
    "description": markup.judge,
    "license": judge_license,
    "creators": people.creators,
    "contributors": people.contributors,
    "thesis_supervisors": people.creators,
    "keywords": _texts,
    "references": _texts,
    "notes": _optional_html,
    "method": _optional_html,
    "language": _language,
    "version": _version,
    "publication_date": _publication_date,
    "dates": _dates,
    "locations": _locations,
    "subjects": _subjects,
    "custom": _custom,
    "related_identifiers": links.related_identifiers,
    "grants": links.grants,
    "communities": links.communities,
    "doi": links.doi,
    **dict.fromkeys(vocabulary.FREE_TEXT_KEYS, _free_text),
}
KEYS = (*_RULES, "upload_type", "publication_type", "image_type", "access_right", "embargo_date")
