"""Says the keys of .zenodo.json in the words of the records API."""

from collections.abc import Iterator
from typing import Any

from wheelkiln.zenodo import vocabulary
from wheelkiln.zenodo.markup import from_plain_text
from wheelkiln.zenodo.metadata import Metadata

Json = dict[str, Any]

_CARRIED = {
    *("title", "description", "license", "creators", "contributors", "thesis_supervisors"),
    *("keywords", "subjects", "references", "notes", "method", "language", "dates", "locations"),
    *("related_identifiers", "grants", "upload_type", "publication_type", "image_type"),
    *("access_right", "embargo_date", "publication_date", "version"),
}


def draft_body(metadata: Metadata, version: str, today: str, release_notes: str) -> Json:
    fields = metadata.fields
    kind = fields.get("upload_type") or "software"
    language = fields.get("language", "").lower()
    supervisors = [
        {**person, "type": "supervisor"} for person in fields.get("thesis_supervisors", ())
    ]
    texts = (("notes", fields.get("notes")), ("methods", fields.get("method")))
    texts_and_notes = (*texts, ("other", release_notes and from_plain_text(release_notes)))
    links = fields.get("related_identifiers", ())
    described = {
        "title": fields["title"],
        "description": fields.get("description"),
        "version": version,
        "publication_date": fields.get("publication_date") or today,
        "publisher": "Zenodo",
        "resource_type": {"id": "-".join(filter(None, (kind, fields.get(f"{kind}_type"))))},
        "creators": [_person(person, metadata) for person in fields.get("creators", ())],
        "contributors": [
            _person(p, metadata) for p in (*fields.get("contributors", ()), *supervisors)
        ],
        "rights": [{"id": name} for name in metadata.licenses],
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
        "funding": [_grant(g["id"]) for g in fields.get("grants", ()) if not _has_funder_doi(g)],
    }
    return {"metadata": _filled(**described), "access": _access(fields), "files": {"enabled": True}}


def left_out(metadata: Metadata) -> list[str]:
    """Keys that a deposit cannot carry. The API names a funder by its ROR id, and not by a DOI."""
    fields = metadata.fields
    grants = ["grants"] if any(map(_has_funder_doi, fields.get("grants", ()))) else []
    return [key for key in fields if key not in _CARRIED and fields[key]] + grants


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


def _has_funder_doi(grant: Json) -> bool:
    return bool(grant["id"].startswith("10.") or "::" not in grant["id"])


def _grant(name: str) -> Json:
    return {"funder": {"id": name.partition("::")[0]}, "award": {"id": name}}


def _access(fields: Json) -> Json:
    right = fields.get("access_right") or "open"
    embargo = right == "embargoed" and {"active": True, "until": fields["embargo_date"]}
    files = "public" if right == "open" else "restricted"
    return _filled(record="public", files=files, embargo=embargo)
