"""This module reads CITATION.cff, and gives what it says under the keys of .zenodo.json."""

import re
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_version

from wheelkiln.config import yamlfile
from wheelkiln.errors import ConfigError, Problem, Problems
from wheelkiln.zenodo import markup, people
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value, from_yaml

_FILE_NAME = "CITATION.cff"

# The keys of an author. The first three make up the family name, as in "van Family Jr."
_FAMILY_NAME_KEYS = ("name-particle", "family-names", "name-suffix")
_USED_AUTHOR_KEYS = (*_FAMILY_NAME_KEYS, "given-names", "name", "alias", "affiliation", "orcid")
_IGNORED_AUTHOR_KEYS = (
    "address",
    "city",
    "country",
    "date-end",
    "date-start",
    "email",
    "fax",
    "location",
    "post-code",
    "region",
    "tel",
    "website",
)
# What surrounds the number in https://orcid.org/0000-0002-1825-0097/
_URL_AROUND_ORCID = re.compile(r"^(https?://)?(www\.)?orcid\.org/|/$")


class Citation(NamedTuple):
    """The metadata that CITATION.cff gives."""

    fields: dict[str, Value]  # by their keys in .zenodo.json
    organizations: frozenset[str] = frozenset()  # the names of the creators that are not people
    version: Value | None = None  # A deposit takes that of its files instead.


def read_citation(root: Path, findings: Findings) -> Citation:
    """Return the metadata in a project's CITATION.cff. It is empty if there is no such file."""
    path = root / _FILE_NAME
    if not path.exists():
        return Citation({})
    document = _load_document(path, findings)
    if document is None:
        return Citation({})
    fields = _read_descriptive_fields(document, findings)

    authors = document.get("authors").as_list()
    creators = []
    organizations = set()
    for author in authors.items:
        creator = _convert_author(author, findings)
        if creator is None:
            continue
        creators.append(creator)
        if _is_organization(author):
            organizations.add(creator.get("name").text)
    if creators:
        fields["creators"] = authors._replace(data=creators)
    return Citation(fields, frozenset(organizations), document.fields.get("version"))


def check_for_release(root: Path, version: str) -> list[Problem]:
    """Return the errors of CITATION.cff: another version than this, or what Zenodo refuses."""
    findings = Findings()
    citation = read_citation(root, findings)
    if "creators" in citation.fields:
        people.check_creators(citation.fields["creators"], "creators", findings)
    stated = citation.version
    if stated and canonicalize_version(stated.text) != canonicalize_version(version):
        message = f"the version is {stated.describe()}, but this release is {version}."
        hint = "Update version and date-released, or remove both."
        findings.error("stale", message, stated.location, hint)
    return findings.problems("error")


def _load_document(path: Path, findings: Findings) -> Value | None:
    """Parse CITATION.cff, and report its YAML problems. Return None if it cannot be parsed."""
    problems = Problems()
    document = None
    with problems.gathering():
        document = from_yaml(yamlfile.load(path, _FILE_NAME, problems))
        if not isinstance(document.data, dict):
            hint = "It needs keys such as title and authors."
            raise ConfigError("holds no mapping of keys.", hint, at=document.location)
    for problem in problems.found:
        assert problem.location
        findings.error("citation", problem.message, problem.location, *problem.hints)
    return document


def _read_descriptive_fields(document: Value, findings: Findings) -> dict[str, Value]:
    """Return the title, description, upload_type, license and keywords that the file states."""
    fields = {}
    title = _read_as_one_line(document, "title", findings)
    if title:
        fields["title"] = document.get("title")._replace(data=title)

    if _read_as_one_line(document, "abstract", findings):
        abstract = document.get("abstract")  # with its paragraphs
        fields["description"] = abstract._replace(data=markup.plain_text_to_html(abstract.text))

    work_type = _read_as_one_line(document, "type", findings)
    if work_type:
        fields["upload_type"] = document.get("type")._replace(data=work_type.lower())

    for key in ("license", "keywords"):
        values = document.get(key).as_list()
        if values.items:
            fields[key] = values
    return fields


def _read_as_one_line(parent: Value, key: str, findings: Findings) -> str:
    """Return the text of a field with its whitespace collapsed, and report one that is no text.

    The result is empty if the field is missing or is no text.
    """
    value = parent.get(key)
    if value.data is not None:
        findings.expect_text(value, key)
    return " ".join(value.text.split())


def _is_organization(author: Value) -> bool:
    """Return whether an author has a `name` instead of a person's family and given names."""
    is_person = "family-names" in author.fields or "given-names" in author.fields
    return "name" in author.fields and not is_person


def _convert_author(author: Value, findings: Findings) -> Value | None:
    """Return an author as a creator of .zenodo.json. Report one with no name, and return None."""
    for unknown_key in author.find_unknown_keys((*_USED_AUTHOR_KEYS, *_IGNORED_AUTHOR_KEYS)):
        message = f"{unknown_key.name!r} is not a key of an author, and is left out."
        findings.warn("citation", message, unknown_key.location, unknown_key.hint)

    texts = {key: _read_as_one_line(author, key, findings) for key in _USED_AUTHOR_KEYS}
    name = _format_name(texts)
    if not name:
        hint = "Give it family-names and given-names, or name for an organisation, or alias."
        findings.error("citation", "an author has no name.", author.location, hint)
        return None
    if _is_organization(author) and name.count(",") == 1:
        message = f"Zenodo splits {name!r} into a family and a given name."
        findings.warn("name", message, author.location, "Leave the comma out.")

    creator = {"name": Value(name, author.location)}
    if texts["affiliation"]:
        creator["affiliation"] = author.get("affiliation")._replace(data=texts["affiliation"])
    orcid = _URL_AROUND_ORCID.sub("", texts["orcid"])
    if orcid:
        creator["orcid"] = author.get("orcid")._replace(data=orcid)
    return Value(creator, author.location)


def _format_name(author_texts: dict[str, str]) -> str:
    """Return an author's name as Zenodo wants it, such as "van Family Jr., Given".

    `author_texts` has the text of each of the author's keys, which is empty for a missing one.
    An author with neither family nor given names goes by `name`, or else by `alias`.
    """
    given_names = author_texts["given-names"]
    has_family_name = bool(author_texts["family-names"])
    if not given_names and not has_family_name:
        return author_texts["name"] or author_texts["alias"]

    family_name = " ".join(author_texts[key] for key in _FAMILY_NAME_KEYS)
    if not has_family_name:  # There may still be a particle or a suffix.
        return _remove_commas(f"{given_names} {family_name}")
    # Zenodo splits at the comma only if there is exactly one, so the parts lose theirs.
    parts = [_remove_commas(family_name), _remove_commas(given_names)]
    return ", ".join(part for part in parts if part)


def _remove_commas(text: str) -> str:
    """Return the words of a text without commas, and with single spaces between them."""
    return " ".join(text.replace(",", " ").split())
