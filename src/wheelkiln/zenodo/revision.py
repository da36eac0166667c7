"""Lays what a project states over a draft. A PUT erases whatever it does not repeat."""

import re
from collections.abc import Callable
from typing import Any

from wheelkiln.zenodo.record import NOTES_HEADING, Draft, Json

_LICENSE_NOTE = re.compile(r"<p>License: [^<]+ (OR|AND|WITH) [^<]+</p>")


def revised(there: Json, draft: Draft) -> Json:
    """The body that turns the record `there`, as a GET gave it, into this version's draft."""
    typed, stated = _writable(there.get("metadata", {})), draft.stated
    typed["additional_descriptions"] = [
        entry for entry in typed.get("additional_descriptions", ()) if not _is_generated(entry)
    ]
    metadata = draft.defaults | {key: value for key, value in typed.items() if value} | stated
    for key, join in _SHARED_LISTS.items():
        if key in stated and key in typed:
            metadata[key] = join(stated[key], typed[key])
    return {
        "metadata": metadata,
        "custom_fields": there.get("custom_fields", {}) | draft.custom_fields,
        "access": _access(there.get("access", {}), draft.access),
        "files": _file_options(there.get("files", {})),
    }


def is_release_notes(description: Json) -> bool:
    """They are about one version, so the next must not inherit them."""
    return bool(description["description"].startswith(NOTES_HEADING))


def _is_generated(description: Json) -> bool:
    """wheelkiln writes these afresh each time, beside the texts that people typed."""
    return is_release_notes(description) or bool(
        _LICENSE_NOTE.fullmatch(description["description"])
    )


def _writable(value: Any) -> Any:
    """A GET spells out each term of a vocabulary. A PUT refuses that, and wants the id alone."""
    if isinstance(value, list):
        return [_writable(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {"id": value["id"]} if "id" in value else {k: _writable(v) for k, v in value.items()}


def _access(typed: Json, stated: Json) -> Json:
    if not stated:
        kept = {key: typed[key] for key in ("record", "files", "embargo") if key in typed}
        return {"record": "public", "files": "public"} | kept
    access = {"record": typed.get("record", "public")} | stated
    if "embargo" in stated:  # The project has no key for its reason.
        access["embargo"] = typed.get("embargo", {}) | stated["embargo"]
    return access


def _file_options(files: Json) -> Json:
    options = {key: files[key] for key in ("default_preview", "order") if files.get(key)}
    return options | {"enabled": True}


def _funding(stated: list[Json], typed: list[Json]) -> list[Json]:
    def key(grant: Json) -> object:
        award = grant.get("award", {})
        return grant["funder"], award.get("id", "").partition("::")[2] or award.get("number")

    there = [key(grant) for grant in typed]
    return [*typed, *(grant for grant in stated if key(grant) not in there)]


def _descriptions(stated: list[Json], typed: list[Json]) -> list[Json]:
    kinds = [entry["type"] for entry in stated if not _is_generated(entry)]
    texts = [entry["description"].removeprefix(NOTES_HEADING).strip() for entry in stated]
    others = (e for e in typed if e["type"] not in kinds and e["description"] not in texts)
    return [*stated, *others]


def _subjects(stated: list[Json], typed: list[Json]) -> list[Json]:
    """A project states free keywords, and never a term of a vocabulary."""
    return [*stated, *(subject for subject in typed if "id" in subject)]


def _rights(stated: list[Json], typed: list[Json]) -> list[Json]:
    """A custom licence keeps the text and the link that were typed for it."""
    custom = [right for right in typed if "title" in right]
    return [next((c for c in custom if c["title"] == r.get("title")), r) for r in stated]


def _people(stated: list[Json], typed: list[Json]) -> list[Json]:
    """The project says who is listed. Each keeps an ORCID or affiliation that it does not give."""
    known = {_name(person): person for person in typed}
    pairs = ((known.get(_name(person), person), person) for person in stated)
    return [
        old | new | {"person_or_org": old["person_or_org"] | new["person_or_org"]}
        for old, new in pairs
    ]


def _name(person: Json) -> tuple[str, str]:
    who = person.get("person_or_org", {})
    return who.get("family_name") or who.get("name", ""), who.get("given_name", "")


_SHARED_LISTS: dict[str, Callable[[list[Json], list[Json]], list[Json]]] = {
    "funding": _funding,
    "additional_descriptions": _descriptions,
    "subjects": _subjects,
    "rights": _rights,
    "creators": _people,
    "contributors": _people,
}
