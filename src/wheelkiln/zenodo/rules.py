"""This module checks .zenodo.json offline, as Zenodo's GitHub integration would after a release.

A rule takes a value, the key that it stands under, and the findings to report to.
"""

import re
from collections.abc import Callable
from datetime import date

from wheelkiln.errors import suggestion
from wheelkiln.zenodo import jsonfile, links, markup, people, vocabulary
from wheelkiln.zenodo.findings import Finding, Findings
from wheelkiln.zenodo.value import Value

# The key that marks a file as written by wheelkiln. Zenodo drops it.
MARKER_KEY = "$generated"
# These change with each release, so a committed file should hold neither.
PER_RELEASE_KEYS = ("version", "publication_date")

_UNCHECKED_KEYS = (MARKER_KEY, "$schema")
_SHORTEST_TITLE = 3
_ZERO_WIDTH_SPACE = "\u200b"
_MAX_DEGREES = {"lat": 90, "lon": 180}
# 2026, 2026-01 or 2026-01-31
_DATE = re.compile(r"(?P<year>\d{4})(?:-(?P<month>\d\d)(?:-(?P<day>\d\d))?)?", re.ASCII)
# An operator of an SPDX expression. The "or" of "GPL 3 or later" is none.
_SPDX_OPERATOR = re.compile(r"(?i)\s(or|and|with)\s(?!later)")
IDLE_EMBARGO = "embargo_date alone holds nothing back: the files would be open at once."
IDLE_EMBARGO_HINT = "Set access_right to embargoed, or remove the date."


def check_file(content: bytes, source: str) -> list[Finding]:
    """Return the errors and warnings for the bytes of a .zenodo.json, whose name is `source`."""
    findings = Findings()
    document = jsonfile.parse(content, source, findings)
    if document is not None:
        check_document(document, findings)
    return findings.in_reading_order()


def check_document(document: Value, findings: Findings) -> None:
    """Apply every rule to the parsed content of a .zenodo.json."""
    if not isinstance(document.data, dict):
        message = f"the file must hold an object, not {document.describe()}."
        findings.error("type", message, document.location, 'Write {"title": ...}.')
        return

    fields = {key: value for key, value in document.fields.items() if key not in _UNCHECKED_KEYS}
    findings.expect_known_keys(Value(fields, document.location), ".zenodo.json", KEYS)
    for key, value in fields.items():
        if key in _RULE_BY_KEY:
            check = _RULE_BY_KEY[key]
            check(value, key, findings)
    _check_resource_type(document, findings)
    _check_access(document, findings)


def _check_title(title: Value, key: str, findings: Findings) -> None:
    """Report a title that is no string, or too short for Zenodo."""
    if not findings.expect_text(title, key):
        return
    visible_text = title.text.replace(_ZERO_WIDTH_SPACE, "").strip()
    if len(visible_text) < _SHORTEST_TITLE:
        message = (
            f"Zenodo refuses the title {title.describe()},"
            f" which is under {_SHORTEST_TITLE} characters."
        )
        hint = "Set a longer title; wheelkiln takes one from CITATION.cff or the zenodo block."
        findings.error("title", message, title.location, hint)


def check_license(value: Value, key: str, findings: Findings) -> None:
    """Report a licence unless it is one id that Zenodo knows, as "MIT" or {"id": "MIT"}."""
    license_id = value.fields.get("id", value)
    if not isinstance(license_id.data, str):
        message = f"{key} must be one id, not {license_id.describe()}."
        findings.error("license", message, value.location, 'Write one string, such as "MIT".')
    else:
        check_license_is_known(license_id, findings)


def check_license_is_known(license_id: Value, findings: Findings, *more_hints: str) -> None:
    """Report an error, with a hint on what to write, if Zenodo lacks a licence id."""
    if vocabulary.find_license_id(license_id.text):
        return
    message = f"Zenodo does not know the licence {license_id.describe()}."
    hint = _suggest_license(license_id.text)
    findings.error("license", message, license_id.location, hint, *more_hints)


def _suggest_license(text: str) -> str:
    """Return a hint on what to write instead of a licence that Zenodo does not know."""
    if _SPDX_OPERATOR.search(text):
        return "Zenodo takes one id and no expression: name the rest in notes."

    if text.upper() == "BSD":
        advice = "Did you mean BSD-3-Clause or BSD-2-Clause?"
    else:
        # Most ids in lower case, such as other-open, are not from SPDX.
        spdx_ids = [known_id for known_id in vocabulary.load_licenses() if not known_id.islower()]
        advice = suggestion(text.replace(" ", "-"), spdx_ids)
        if not advice.startswith("Did"):  # No id is close, so it lists hundreds.
            advice = "Use an SPDX id."
    return f"{advice} For a licence that Zenodo lacks, use other-open, other-nc or other-closed."


def _check_text_list(value: Value, key: str, findings: Findings) -> None:
    """Check that keywords or references are a list of strings, none of them blank."""
    is_without_keywords = key == "keywords" and not value.data
    if value.text:
        message = f"{key} is one string, so Zenodo makes an item of each letter."
        findings.warn("type", message, value.location, 'Write a list: ["one", "two"].')
    elif not isinstance(value.data, list) and not is_without_keywords:
        message = f"{key} must be a list, not {value.describe()}."
        findings.error("type", message, value.location, 'Write ["one", "two"].')

    item_name = f"an item of {key}"
    for item in value.items:
        if findings.expect_text(item, item_name) and not item.text.strip():
            findings.report_dropped("type", f"{item_name} is empty.", item.location, "Remove it.")


def _check_optional_html(value: Value, key: str, findings: Findings) -> None:
    """Check an HTML field that may be null or empty."""
    if value.data:
        markup.check_html(value, key, findings)


def _check_free_text(value: Value, key: str, findings: Findings) -> None:
    """Report a value that Zenodo drops because it is neither a string nor empty."""
    if value.data and not value.text:
        message = f"Zenodo drops a {key} that is {value.describe()}."
        findings.report_dropped("type", message, value.location, "Write one string.")


def _check_version(version: Value, key: str, findings: Findings) -> None:
    """Warn that a version in the file would be given to every release."""
    if findings.expect_text(version, key):
        message = "a fixed version overrides the tag of every release."
        findings.warn("stale", message, version.location, "Remove it.")


def _check_publication_date(value: Value, key: str, findings: Findings) -> None:
    """Warn that a publication date in the file would be given to every release."""
    if _expect_date(value, key, findings):
        message = "a fixed publication_date is given to every release."
        findings.warn("stale", message, value.location, "Remove it.")


def _expect_date(value: Value, key: str, findings: Findings) -> bool:
    """Return whether a value is a date or a range of dates, and report an error if it is not.

    A date is a year, a month or a day. A range is two of them in order, as in 2020/2021-06.
    """
    if not findings.expect_text(value, key):
        return False
    start_text, slash, end_text = value.text.partition("/")
    start = _parse_first_day(start_text)
    end = _parse_first_day(end_text) if slash else start
    if start and end and start <= end:
        return True
    message = f"{key} is not a date: {value.describe()}."
    findings.error("date", message, value.location, "Write YYYY-MM-DD, with no time.")
    return False


def _parse_first_day(text: str) -> date | None:
    """Return the first day of YYYY, YYYY-MM or YYYY-MM-DD, or None for any other text."""
    match = _DATE.fullmatch(text)
    if not match:
        return None
    try:
        return date(int(match["year"]), int(match["month"] or 1), int(match["day"] or 1))
    except ValueError:  # The calendar has no such day.
        return None


def _check_dates(dates: Value, key: str, findings: Findings) -> None:
    """Check a list of periods, each with a type and with a start, an end or both."""
    period_keys = ("start", "end", "type", "description")
    example = '{"start": "2020-01-01", "end": "2020-12-31", "type": "collected"}'
    for period in findings.expect_objects(dates, key, period_keys, example):
        start = period.get("start")
        end = period.get("end")
        has_valid_start = bool(start.data) and _expect_date(start, "start", findings)
        has_valid_end = bool(end.data) and _expect_date(end, "end", findings)
        if not start.data and not end.data:
            message = "a date has no start or end."
            findings.error("date", message, period.location, f"Write {example}.")
        elif has_valid_start and has_valid_end and _ends_before_start(start.text, end.text):
            findings.error(
                "date", "a date ends before it starts.", period.location, "Swap the two."
            )

        if findings.expect_text_field(period, "type", "a date", "Add one, such as collected."):
            findings.expect_one_of(period.get("type"), "type", vocabulary.DATE_TYPES, any_case=True)


def _ends_before_start(start: str, end: str) -> bool:
    """Return whether the ISO date `end` is before `start`. 2020 is not before 2020-06."""
    start_at_precision_of_end = start[: len(end)]
    return end < start_at_precision_of_end


def _check_language(language: Value, key: str, findings: Findings) -> None:
    """Check that a language is an ISO 639-1 code such as en, or an ISO 639-3 code such as eng."""
    if not findings.expect_text(language, key):
        return
    code = language.text
    if code.lower() in vocabulary.LANGUAGES:
        return

    message = f"Zenodo does not know the language {language.describe()}."
    if code in vocabulary.BIBLIOGRAPHIC_LANGUAGES:
        hint = f"Write {vocabulary.BIBLIOGRAPHIC_LANGUAGES[code]}."
        findings.error("language", message, language.location, hint)
    elif not re.fullmatch("[a-z]{3}", code):
        hint = "Write an ISO 639 code, as en or eng."
        findings.error("language", message, language.location, hint)
    elif code not in vocabulary.LANGUAGES.values():
        # The vocabulary holds only the languages that have a two-letter code too.
        message = f"the release fails unless {code} is an ISO 639-3 code."
        hint = "Look it up in Zenodo's upload form."
        findings.warn("unverified", message, language.location, hint)


def _check_locations(places: Value, key: str, findings: Findings) -> None:
    """Check a list of geographic places, each with a name and perhaps with coordinates."""
    place_keys = ("place", "lat", "lon", "description")
    for place in findings.expect_objects(places, key, place_keys, '{"place": "NAME"}'):
        findings.expect_text_field(place, "place", "a location", "Add its name.")
        for axis, limit in _MAX_DEGREES.items():
            degrees = place.get(axis)
            is_in_range = isinstance(degrees.data, int | float) and abs(degrees.data) <= limit
            if degrees.data and not is_in_range:
                message = f"{axis} must be a number from -{limit} to {limit}."
                hint = "Write decimal degrees, unquoted."
                findings.report_dropped("location", message, degrees.location, hint)


def _check_subjects(subjects: Value, key: str, findings: Findings) -> None:
    """Check a list of subjects, whose terms must be strings."""
    subject_keys = ("term", "identifier", "scheme")
    example = '{"term": "WORD", "identifier": "URL"}'
    for subject in findings.expect_objects(subjects, key, subject_keys, example):
        _check_free_text(subject.get("term"), "term", findings)


def _check_custom_fields(value: Value, key: str, findings: Findings) -> None:
    """Check that custom fields are an object, and warn that only the server can check more."""
    if not value.data:
        return
    if value.fields:
        message = "custom fields depend on the server, and are not checked."
        findings.warn("unverified", message, value.location)
    else:
        message = f"{key} must be an object, not {value.describe()}."
        findings.error("type", message, value.location, 'Write {"FIELD": ...}.')


def _check_resource_type(document: Value, findings: Findings) -> None:
    """Check upload_type, and the keys publication_type and image_type that refine it."""
    upload_type = document.get("upload_type")
    if upload_type.data:
        findings.expect_one_of(upload_type, "upload_type", vocabulary.RESOURCE_TYPES)

    subtypes = {"publication": vocabulary.PUBLICATION_TYPES, "image": vocabulary.IMAGE_TYPES}
    for parent_type, choices in subtypes.items():
        key = f"{parent_type}_type"
        subtype = document.get(key)
        if not subtype.data:
            continue
        if upload_type.text == parent_type:
            findings.expect_one_of(subtype, key, choices)
        else:
            message = f"{key} has no effect unless upload_type is {parent_type}."
            findings.warn("no-effect", message, subtype.location, "Remove it.")


def _check_access(document: Value, findings: Findings) -> None:
    """Check access_right, and the embargo_date that embargoed access needs."""
    access = document.get("access_right")
    if access.data:
        findings.expect_one_of(access, "access_right", vocabulary.ACCESS_RIGHTS)

    if access.text == "embargoed":
        # A missing date is reported at the line of access_right.
        at_access = document._replace(location=access.location)
        hint = "Add one, as YYYY-MM-DD."
        if findings.expect_text_field(at_access, "embargo_date", "embargoed access", hint):
            _expect_date(document.get("embargo_date"), "embargo_date", findings)

    embargo_date = document.get("embargo_date")
    if embargo_date.data and access.text in ("", "open"):
        findings.report_dropped("embargo", IDLE_EMBARGO, embargo_date.location, IDLE_EMBARGO_HINT)

    if access.text != "open" and access.text in vocabulary.ACCESS_RIGHTS:
        message = f"access_right has no effect on a GitHub release: it will not be {access.text}."
        findings.warn("no-effect", message, access.location, "Restrict it from its Zenodo page.")


_RULE_BY_KEY: dict[str, Callable[[Value, str, Findings], None]] = {
    "title": _check_title,
    "description": markup.check_html,
    "license": check_license,
    "creators": people.check_creators,
    "contributors": people.check_contributors,
    "thesis_supervisors": people.check_creators,
    "keywords": _check_text_list,
    "references": _check_text_list,
    "notes": _check_optional_html,
    "method": _check_optional_html,
    "language": _check_language,
    "version": _check_version,
    "publication_date": _check_publication_date,
    "dates": _check_dates,
    "locations": _check_locations,
    "subjects": _check_subjects,
    "custom": _check_custom_fields,
    "related_identifiers": links.check_related_identifiers,
    "grants": links.check_grants,
    "communities": links.check_communities,
    "doi": links.check_doi,
    **dict.fromkeys(vocabulary.FREE_TEXT_KEYS, _check_free_text),
}
# These depend on each other, so their rules take the whole document.
_INTERDEPENDENT_KEYS = (
    "upload_type",
    "publication_type",
    "image_type",
    "access_right",
    "embargo_date",
)
# Every key of .zenodo.json that Zenodo reads.
KEYS = (*_RULE_BY_KEY, *_INTERDEPENDENT_KEYS)
