"""This module merges what a project states into the draft that is on the server.

A PUT erases whatever it does not repeat, and the draft may hold what people typed on its page or
what it inherited from the previous version. Throughout, `stated` is the project's side and
`existing` is the server's.
"""

import html
import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from wheelkiln.zenodo.record import (
    NOTES_HEADING,
    RELEASE_NOTES_HEADING,
    ProjectRecord,
    without_empty_fields,
)
from wheelkiln.zenodo.value import Json

# The note that wheelkiln adds for an SPDX expression.
_LICENSE_NOTE = re.compile(r"<p>License: [^<]+ (OR|AND|WITH) [^<]+</p>")
_QUOTATION_MARK = re.compile('["\\u02bc\\u2018-\\u201f]')


class _GrantKey(NamedTuple):
    """What makes two funding entries the same grant."""

    funder: Json
    award_number: str | None


class _PersonKey(NamedTuple):
    """What makes two creators or contributors the same person or organisation."""

    family_or_organization_name: str
    given_name: str


def merge_into_draft(draft: Json, project_record: ProjectRecord) -> Json:
    """Return the request body that writes the project's fields to a draft, and keeps its others.

    `draft` is as a GET gave it, or empty for a record that does not exist yet.
    """
    return {
        "metadata": _merge_metadata(project_record, draft.get("metadata", {})),
        "custom_fields": draft.get("custom_fields", {}) | project_record.custom_fields,
        "access": _merge_access(project_record.access, draft.get("access", {})),
        "files": _keep_file_options(draft.get("files", {})),
    }


def is_release_notes(description: Json) -> bool:
    """Return whether an additional description holds release notes.

    They are about one version, so the next must not inherit them.
    """
    return bool(description["description"].startswith(RELEASE_NOTES_HEADING))


def _is_generated(description: Json) -> bool:
    """Return whether wheelkiln writes this description afresh each time.

    That holds for the texts under its own headings and for the note on licences, but not for what
    people typed.
    """
    if is_release_notes(description) or description["description"].startswith(NOTES_HEADING):
        return True
    return bool(_LICENSE_NOTE.fullmatch(description["description"]))


def _merge_metadata(project_record: ProjectRecord, draft_metadata: Json) -> Json:
    """Return the project's metadata, laid over the draft's, laid over the defaults.

    Lists to which both sides may add, such as funding, are merged item by item.
    """
    stated = project_record.metadata
    existing = _reduce_terms_to_ids(draft_metadata)
    descriptions = existing.get("additional_descriptions", ())
    existing["additional_descriptions"] = [
        description for description in descriptions if not _is_generated(description)
    ]

    merged = project_record.default_metadata | without_empty_fields(existing) | stated
    for key, merge_lists in _LIST_MERGERS.items():
        if key in stated and key in existing:
            merged[key] = merge_lists(stated[key], existing[key])
    return merged


def _reduce_terms_to_ids(value: Any) -> Any:
    """Return a copy of JSON data in which each object that has an id holds nothing else.

    A GET spells out each term of a vocabulary. A PUT refuses that, and wants the id alone.
    """
    if isinstance(value, list):
        return [_reduce_terms_to_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "id" in value:
        return {"id": value["id"]}
    return {key: _reduce_terms_to_ids(field) for key, field in value.items()}


def _merge_access(stated: Json, existing: Json) -> Json:
    """Return the access that the project states, or else the draft's, or else public access."""
    if not stated:
        kept = {key: existing[key] for key in ("record", "files", "embargo") if key in existing}
        return {"record": "public", "files": "public"} | kept
    access = {"record": existing.get("record", "public")} | stated
    if "embargo" in stated:
        # The project has no key for an embargo's reason, so the draft's stays.
        access["embargo"] = existing.get("embargo", {}) | stated["embargo"]
    return access


def _keep_file_options(files: Json) -> Json:
    """Return the `files` object that enables files, and keeps the draft's preview and order."""
    options = {key: files[key] for key in ("default_preview", "order") if files.get(key)}
    options["enabled"] = True
    return options


def _merge_funding(stated: list[Json], existing: list[Json]) -> list[Json]:
    """Return the draft's grants, followed by those of the project that it lacks."""
    existing_keys = [_identify_grant(grant) for grant in existing]
    new_grants = [grant for grant in stated if _identify_grant(grant) not in existing_keys]
    return existing + new_grants


def _identify_grant(grant: Json) -> _GrantKey:
    """Return a grant's funder and number, whether its award has a number or a FUNDER::NUMBER id."""
    award = grant.get("award", {})
    _, _, number_in_id = award.get("id", "").partition("::")
    return _GrantKey(grant["funder"], number_in_id or award.get("number"))


def _merge_descriptions(stated: list[Json], existing: list[Json]) -> list[Json]:
    """Return the project's additional descriptions, and those of the draft that they leave.

    One of the project's own replaces the draft's of the same type. One that wheelkiln generates
    replaces only a copy of its text.
    """
    replaced_types = []
    stated_texts = []
    for description in stated:
        if not _is_generated(description):
            replaced_types.append(description["type"])
        stated_texts.append(description["description"].removeprefix(RELEASE_NOTES_HEADING).strip())

    merged = list(stated)
    for description in existing:
        if description["type"] in replaced_types or description["description"] in stated_texts:
            continue
        merged.append(description)
    return merged


def _add_others(
    identify: Callable[[Json], object], stated: list[Json], existing: list[Json]
) -> list[Json]:
    """Return the project's items, followed by the draft's others.

    `identify` gives what makes two items the same. Such an item keeps the fields that only the
    draft gives it.
    """
    others = list(existing)
    merged = []
    for item in stated:
        same = [other for other in others if identify(other) == identify(item)]
        if same:
            in_draft = item if item in same else same[0]
            others.remove(in_draft)
            item = in_draft | item
        merged.append(item)
    return merged + others


def _identify_link(link: Json) -> str:
    """Return an identifier as the server stores it, such as a DOI without its URL."""
    import idutils

    normalized = idutils.normalize_pid(link.get("identifier", ""), link.get("scheme"))
    return str(normalized).casefold()


def _identify_term(term: Json) -> str:
    """Return the id of a term from a vocabulary, or the text of a free keyword or a reference."""
    text = term.get("id") or term.get("subject") or term.get("reference") or ""
    # The server undoes HTML's escapes, normalises Unicode, and straightens quotation marks.
    normalized = unicodedata.normalize("NFKC", html.unescape(text)).casefold()
    return " ".join(_QUOTATION_MARK.sub("'", normalized).split())


def _identify_date(date: Json) -> object:
    """Return a date with its type."""
    return date.get("date"), date.get("type")


def _identify_place(place: Json) -> object:
    """Return a location's name, or else its coordinates, or else its description."""
    return place.get("place") or place.get("geometry") or place.get("description")


def _merge_locations(stated: Json, existing: Json) -> Json:
    """Return the project's locations, followed by the draft's others."""
    features = _add_others(_identify_place, stated["features"], existing.get("features", []))
    return {"features": features}


def _merge_contributors(stated: list[Json], existing: list[Json]) -> list[Json]:
    """Return the project's contributors, followed by the draft's other people."""
    stated_names = [_identify_person(person) for person in stated]
    others = [person for person in existing if _identify_person(person) not in stated_names]
    return _merge_people(stated, existing) + others


def _merge_licenses(stated: list[Json], existing: list[Json]) -> list[Json]:
    """Return the project's licences. A custom one keeps the text and link that the draft has."""
    merged = []
    for stated_license in stated:
        draft_license = _find_custom_license(existing, stated_license.get("title"))
        merged.append(draft_license or stated_license)
    return merged


def _find_custom_license(licenses: list[Json], title: Json | None) -> Json | None:
    """Return the first of the licences that has this title. Only custom licences have one."""
    for candidate in licenses:
        if "title" in candidate and candidate["title"] == title:
            return candidate
    return None


def _merge_people(stated: list[Json], existing: list[Json]) -> list[Json]:
    """Return the people whom the project lists.

    Each keeps from the draft an ORCID or affiliation that the project does not give.
    """
    existing_by_name = {_identify_person(person): person for person in existing}
    merged = []
    for person in stated:
        in_draft = existing_by_name.get(_identify_person(person), person)
        merged_person = in_draft | person
        merged_person["person_or_org"] = in_draft["person_or_org"] | person["person_or_org"]
        merged.append(merged_person)
    return merged


def _identify_person(person: Json) -> _PersonKey:
    """Return the names by which a creator or contributor is recognised in the draft."""
    names = person.get("person_or_org", {})
    main_name = names.get("family_name") or names.get("name", "")
    return _PersonKey(main_name, names.get("given_name", ""))


# The lists to which both sides may add. Each function takes the project's, then the draft's.
_LIST_MERGERS: dict[str, Callable[[Any, Any], Any]] = {
    "funding": _merge_funding,
    "additional_descriptions": _merge_descriptions,
    "subjects": partial(_add_others, _identify_term),
    "languages": partial(_add_others, _identify_term),
    "references": partial(_add_others, _identify_term),
    "related_identifiers": partial(_add_others, _identify_link),
    "identifiers": partial(_add_others, _identify_link),
    "dates": partial(_add_others, _identify_date),
    "locations": _merge_locations,
    "rights": _merge_licenses,
    "creators": _merge_people,
    "contributors": _merge_contributors,
}
