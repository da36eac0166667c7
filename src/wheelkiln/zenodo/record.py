"""This module converts the fields of .zenodo.json to those of Zenodo's records API."""

from typing import NamedTuple

from wheelkiln.zenodo import vocabulary
from wheelkiln.zenodo.markup import markdown_to_html
from wheelkiln.zenodo.metadata import Metadata
from wheelkiln.zenodo.people import PERSON_ID_SCHEMES
from wheelkiln.zenodo.value import Json

RELEASE_NOTES_HEADING = "<p><strong>Release notes</strong></p>"
# This marks the notes on a server that has no type of description for them.
NOTES_HEADING = "<p><strong>Notes</strong></p>"

# The keys of .zenodo.json that a deposit can carry.
_SUPPORTED_KEYS = {
    "access_right",
    "communities",
    "contributors",
    "creators",
    "custom",
    "dates",
    "description",
    "embargo_date",
    "grants",
    "image_type",
    "keywords",
    "language",
    "license",
    "locations",
    "method",
    "notes",
    "publication_date",
    "publication_type",
    "references",
    "related_identifiers",
    "subjects",
    "thesis_supervisors",
    "title",
    "upload_type",
    "version",
}


class ProjectRecord(NamedTuple):
    """What a project says about one version, in the form of the records API."""

    metadata: Json
    default_metadata: Json  # for the fields that neither the project nor the server's draft gives
    custom_fields: Json
    access: Json  # empty unless the project states it


class ServerTerms(NamedTuple):
    """What a record depends on that differs from server to server."""

    publisher: str
    funding: list[Json]  # the project's grants, in the form of the records API
    missing_licenses: frozenset[str]  # those of the project that it has no id for
    has_notes_type: bool  # Zenodo has the description type "notes". A stock InvenioRDM has not.


def build_record(
    metadata: Metadata, server: ServerTerms, version: str, today: str, release_notes: str
) -> ProjectRecord:
    """Convert a project's metadata for one version to the form of the records API.

    `today` is YYYY-MM-DD, and `release_notes` is Markdown.
    """
    # A default of .zenodo.json must not replace what somebody typed on the record's page.
    fields = {
        key: value for key, value in metadata.fields.items() if key not in metadata.defaulted_keys
    }
    creators = fields.get("creators", ())
    links = fields.get("related_identifiers", ())
    record_metadata = {
        "title": fields["title"],
        "description": fields.get("description"),
        "version": version,
        "publication_date": fields.get("publication_date"),
        "resource_type": _convert_resource_type(fields),
        "creators": [_convert_person(person, metadata.organizations) for person in creators],
        "contributors": _convert_contributors(fields, metadata.organizations),
        "rights": _convert_licenses(metadata, server),
        "subjects": _convert_subjects(fields),
        "languages": _convert_language(fields),
        "references": [{"reference": text} for text in fields.get("references", ())],
        "additional_descriptions": _convert_descriptions(fields, release_notes, server),
        "related_identifiers": [_convert_link(link) for link in links if not _is_alternate(link)],
        "identifiers": [_convert_identifier(link) for link in links if _is_alternate(link)],
        "dates": [_convert_period(period) for period in fields.get("dates", ())],
        "locations": _convert_locations(fields),
        "funding": server.funding,
    }
    return ProjectRecord(
        metadata=without_empty_fields(record_metadata),
        default_metadata={
            "publication_date": today,
            "publisher": server.publisher,
            "resource_type": {"id": "software"},
        },
        custom_fields=fields.get("custom") or {},
        access=_convert_access(fields),
    )


def find_unsupported_keys(metadata: Metadata) -> list[str]:
    """Return the keys that the project gives a value, and that a deposit cannot carry."""
    return [key for key in without_empty_fields(metadata.fields) if key not in _SUPPORTED_KEYS]


def without_empty_fields(fields: Json) -> Json:
    """Return a copy of an object without the fields that are null, false or empty."""
    return {key: value for key, value in fields.items() if value}


def _convert_resource_type(fields: Json) -> Json | None:
    """Join upload_type and its subtype into one id, such as software or publication-article."""
    upload_type = fields.get("upload_type")
    if not upload_type:
        return None
    subtype = fields.get(f"{upload_type}_type")
    if subtype:
        return {"id": f"{upload_type}-{subtype}"}
    return {"id": upload_type}


def _convert_contributors(fields: Json, organizations: frozenset[str]) -> list[Json]:
    """Return the contributors, and after them the thesis supervisors in that role."""
    people = list(fields.get("contributors", ()))
    for supervisor in fields.get("thesis_supervisors", ()):
        people.append({**supervisor, "type": "supervisor"})
    return [_convert_person(person, organizations) for person in people]


def _convert_person(person: Json, organizations: frozenset[str]) -> Json:
    """Convert a creator or contributor. `organizations` has the names that are not people's."""
    person_or_org = _convert_name(person["name"], organizations)
    identifiers = []
    for scheme in PERSON_ID_SCHEMES:
        if person.get(scheme):
            identifiers.append({"scheme": scheme, "identifier": person[scheme]})
    if identifiers:
        person_or_org["identifiers"] = identifiers

    converted: Json = {"person_or_org": person_or_org}
    if person.get("affiliation"):
        converted["affiliations"] = [{"name": person["affiliation"]}]
    if person.get("type"):
        converted["role"] = {"id": person["type"].lower()}
    return converted


def _convert_name(name: str, organizations: frozenset[str]) -> Json:
    """Convert a name. As on Zenodo, exactly one comma splits a person's into "Family, Given"."""
    if name in organizations:
        return {"type": "organizational", "name": name}
    if name.count(",") != 1:
        return {"type": "personal", "family_name": name.strip()}
    family_name, given_name = name.split(",")
    converted = {"type": "personal", "family_name": family_name.strip()}
    if given_name.strip():
        converted["given_name"] = given_name.strip()
    return converted


def _convert_licenses(metadata: Metadata, server: ServerTerms) -> list[Json]:
    """Return the record's `rights`: known licences by their id, and custom ones by a title."""
    rights: list[Json] = []
    for license_id in metadata.licenses:
        if license_id in server.missing_licenses:
            name = vocabulary.find_license_id(license_id) or license_id
            rights.append({"title": {"en": name}})
        else:
            rights.append({"id": license_id})
    for name in metadata.custom_licenses:
        rights.append({"title": {"en": name}})
    return rights


def _convert_subjects(fields: Json) -> list[Json]:
    """Return the keywords and the terms of the subjects, all as free keywords."""
    words = list(fields.get("keywords") or ())
    for subject in fields.get("subjects", ()):
        if subject.get("term"):
            words.append(subject["term"])
    return [{"subject": word} for word in words]


def _convert_language(fields: Json) -> list[Json]:
    """Return the language, if there is one, in a list and by its three-letter code."""
    code = fields.get("language", "").lower()
    if not code:
        return []
    return [{"id": vocabulary.LANGUAGES.get(code, code)}]


def _convert_descriptions(fields: Json, release_notes: str, server: ServerTerms) -> list[Json]:
    """Return the notes, the method and the release notes as additional descriptions."""
    descriptions = []
    notes = fields.get("notes")
    if notes and server.has_notes_type:
        descriptions.append(_make_description("notes", notes))
    elif notes:
        descriptions.append(_make_description("other", NOTES_HEADING + notes))
    if fields.get("method"):
        descriptions.append(_make_description("methods", fields["method"]))
    if release_notes:
        html = RELEASE_NOTES_HEADING + markdown_to_html(release_notes)
        descriptions.append(_make_description("other", html))
    return descriptions


def _make_description(type_id: str, html: str) -> Json:
    """Return an additional description of a type."""
    return {"description": html, "type": {"id": type_id}}


def _is_alternate(link: Json) -> bool:
    """Return whether a related identifier is another name for this very work."""
    return bool(link["relation"] == vocabulary.ALTERNATE_IDENTIFIER)


def _convert_identifier(link: Json) -> Json:
    """Return the identifier of a link, with the scheme that it states or else the detected one."""
    import idutils

    identifier = link["identifier"].strip()
    scheme = link.get("scheme") or idutils.detect_identifier_schemes(identifier)[0]
    return {"identifier": identifier, "scheme": scheme}


def _convert_link(link: Json) -> Json:
    """Convert a related identifier, with its relation and perhaps its resource type."""
    converted = _convert_identifier(link)
    converted["relation_type"] = {"id": link["relation"].lower()}
    if link.get("resource_type"):
        converted["resource_type"] = {"id": link["resource_type"]}
    return converted


def _convert_period(period: Json) -> Json:
    """Convert an item of `dates`, whose start and end become START/END or a single date."""
    bounds = [period[key] for key in ("start", "end") if period.get(key)]
    date = "/".join(dict.fromkeys(bounds))
    converted = {"date": date, "type": {"id": period["type"].lower()}}
    if period.get("description"):
        converted["description"] = period["description"]
    return converted


def _convert_locations(fields: Json) -> Json | None:
    """Return the geographic places as GeoJSON-like features, or None if there are none."""
    features = []
    for place in fields.get("locations") or ():
        feature = {key: place[key] for key in ("place", "description") if place.get(key)}
        if "lat" in place and "lon" in place:
            feature["geometry"] = {"type": "Point", "coordinates": [place["lon"], place["lat"]]}
        features.append(feature)
    if not features:
        return None
    return {"features": features}


def _convert_access(fields: Json) -> Json:
    """Convert access_right and embargo_date. The result is empty if the project states neither."""
    access_right = fields.get("access_right")
    if not access_right:
        return {}
    if access_right == "open":
        return {"record": "public", "files": "public"}
    access: Json = {"files": "restricted"}
    if access_right == "embargoed":
        access["embargo"] = {"active": True, "until": fields["embargo_date"]}
    return access
