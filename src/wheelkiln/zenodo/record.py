"""Says the keys of .zenodo.json in the words of the records API."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from wheelkiln.zenodo import vocabulary
from wheelkiln.zenodo.markup import from_plain_text
from wheelkiln.zenodo.metadata import Metadata

Json = dict[str, Any]

_CARRIED = {
    *("title", "description", "license", "creators", "contributors", "thesis_supervisors"),
    *("keywords", "subjects", "references", "notes", "method", "language", "dates", "locations"),
    *("related_identifiers", "grants", "upload_type", "publication_type", "image_type"),
    *("access_right", "embargo_date", "publication_date", "version", "communities", "custom"),
}
NOTES_HEADING = "<p><strong>Release notes</strong></p>"


class Draft(NamedTuple):
    stated: Json  # the metadata that the project gives
    defaults: Json  # for those that neither it nor the server's draft gives
    custom_fields: Json
    access: Json  # empty unless the project states it


def draft(
    metadata: Metadata, funding: list[Json], version: str, today: str, release_notes: str
) -> Draft:
    fields = {key: v for key, v in metadata.fields.items() if key not in metadata.defaulted}
    kind = fields.get("upload_type")
    language = fields.get("language", "").lower()
    supervisors = [
        {**person, "type": "supervisor"} for person in fields.get("thesis_supervisors", ())
    ]
    texts = (("notes", fields.get("notes")), ("methods", fields.get("method")))
    texts_and_notes = (
        *texts,
        ("other", release_notes and NOTES_HEADING + from_plain_text(release_notes)),
    )
    links = fields.get("related_identifiers", ())
    described = {
        "title": fields["title"],
        "description": fields.get("description"),
        "version": version,
        "publication_date": fields.get("publication_date"),
        "resource_type": _filled(id="-".join(filter(None, (kind, fields.get(f"{kind}_type"))))),
        "creators": [_person(person, metadata) for person in fields.get("creators", ())],
        "contributors": [
            _person(p, metadata) for p in (*fields.get("contributors", ()), *supervisors)
        ],
        "rights": [
            *({"id": name} for name in metadata.licenses),
            *({"title": {"en": name}} for name in metadata.custom_licenses),
        ],
        "subjects": [{"subject": word} for word in _subjects(fields)],
        "languages": [{"id": vocabulary.LANGUAGES.get(language, language)}] if language else [],
        "references": [{"reference": text} for text in fields.get("references", ())],
        "additional_descriptions": [
            {"description": t, "type": {"id": k}} for k, t in texts_and_notes if t
        ],
        "related_identifiers": [_link(link) for link in links if not _is_alternate(link)],
        "identifiers": [_identifier(link) for link in links if _is_alternate(link)],
        "dates": [_date(entry) for entry in fields.get("dates", ())],
        "locations": _filled(features=[*map(_feature, fields.get("locations") or ())]),
        "funding": funding,
    }
    defaults = {
        "publication_date": today,
        "publisher": "Zenodo",
        "resource_type": {"id": "software"},
    }
    return Draft(_filled(**described), defaults, fields.get("custom") or {}, _access(fields))


def left_out(metadata: Metadata) -> list[str]:
    """Keys that a deposit cannot carry."""
    return [key for key, value in metadata.fields.items() if key not in _CARRIED and value]


def _person(person: Json, metadata: Metadata) -> Json:
    name, affiliation, role = person["name"], person.get("affiliation"), person.get("type")
    family, given = map(str.strip, name.split(",") if name.count(",") == 1 else (name, ""))
    who: Json = {"type": "personal", "family_name": family, **_filled(given_name=given)}
    if name in metadata.organizations:
        who = {"type": "organizational", "name": name}
    ids = [{"scheme": s, "identifier": person[s]} for s in ("orcid", "gnd") if person.get(s)]
    return _filled(
        person_or_org=who | _filled(identifiers=ids),
        affiliations=affiliation and [{"name": affiliation}],
        role=role and {"id": role.lower()},
    )


def _filled(**fields: object) -> Json:
    return {key: value for key, value in fields.items() if value}


def _subjects(fields: Json) -> Iterator[str]:
    yield from fields.get("keywords") or ()
    yield from (subject["term"] for subject in fields.get("subjects", ()) if subject.get("term"))


def _is_alternate(link: Json) -> bool:
    return bool(link["relation"] == vocabulary.ALTERNATE_IDENTIFIER)


def _identifier(link: Json) -> Json:
    import idutils

    text = link["identifier"].strip()
    scheme = link.get("scheme") or idutils.detect_identifier_schemes(text)[0]
    return {"identifier": text, "scheme": scheme}


def _link(link: Json) -> Json:
    kind = {"resource_type": {"id": link["resource_type"]}} if link.get("resource_type") else {}
    return {**_identifier(link), "relation_type": {"id": link["relation"].lower()}, **kind}


def _date(entry: Json) -> Json:
    span = "/".join(dict.fromkeys(entry[end] for end in ("start", "end") if entry.get(end)))
    note = {"description": entry["description"]} if entry.get("description") else {}
    return {"date": span, "type": {"id": entry["type"].lower()}, **note}


def _feature(site: Json) -> Json:
    feature = {key: site[key] for key in ("place", "description") if site.get(key)}
    if "lat" in site and "lon" in site:
        feature["geometry"] = {"type": "Point", "coordinates": [site["lon"], site["lat"]]}
    return feature


def _access(fields: Json) -> Json:
    right = fields.get("access_right")
    if right == "open":
        return {"record": "public", "files": "public"}
    embargo = right == "embargoed" and {"active": True, "until": fields["embargo_date"]}
    return _filled(files=right and "restricted", embargo=embargo)
