"""What CITATION.cff says, under the keys of .zenodo.json."""

import re
from pathlib import Path
from typing import NamedTuple

from wheelkiln.config import yamlfile
from wheelkiln.errors import ConfigError, Problems
from wheelkiln.zenodo import markup
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value, from_yaml

FILE = "CITATION.cff"

_FAMILY_KEYS = ("name-particle", "family-names", "name-suffix")
_USED_KEYS = (*_FAMILY_KEYS, "given-names", "name", "alias", "affiliation", "orcid")
_OTHER_KEYS = (
    *("address", "city", "country", "date-end", "date-start", "email", "fax", "location"),
    *("post-code", "region", "tel", "website"),
)


class Citation(NamedTuple):
    fields: dict[str, Value]
    organizations: frozenset[str] = frozenset()


def read_citation(root: Path, findings: Findings) -> Citation:
    """Nothing, if there is no such file."""
    document = _load(root / FILE, findings) if (root / FILE).exists() else None
    if not document:
        return Citation({})
    fields = {}
    if title := _line(document, "title", findings):
        fields["title"] = document.get("title")._replace(data=title)
    if _line(document, "abstract", findings):
        abstract = document.get("abstract")
        fields["description"] = abstract._replace(data=markup.from_plain_text(abstract.text))
    if kind := _line(document, "type", findings):
        fields["upload_type"] = document.get("type")._replace(data=kind.lower())
    for key in ("license", "keywords"):
        if (listed := document.get(key).as_list()).items:
            fields[key] = listed
    authors = document.get("authors").as_list()
    creators = [(author, _creator(author, findings)) for author in authors.items]
    if named := [creator for _, creator in creators if creator]:
        fields["creators"] = authors._replace(data=named)
    entities = (c.get("name").text for author, c in creators if c and _is_entity(author))
    return Citation(fields, frozenset(entities))


def _load(path: Path, findings: Findings) -> Value | None:
    problems = Problems()
    document = None
    with problems.gathering():
        document = from_yaml(yamlfile.load(path, FILE, problems))
        if not isinstance(document.data, dict):
            hint = "It needs keys such as title and authors."
            raise ConfigError("holds no mapping of keys.", hint, at=document.location)
    for message, location, hints in problems.found:
        assert location
        findings.error("citation", message, location, *hints)
    return document


def _line(parent: Value, key: str, findings: Findings) -> str:
    value = parent.get(key)
    if value.data is not None:
        findings.is_text(value, key)
    return " ".join(value.text.split())


def _is_entity(author: Value) -> bool:
    return "name" in author.fields and not {"family-names", "given-names"} & author.fields.keys()


def _creator(author: Value, findings: Findings) -> Value | None:
    _warn_of_unknown_keys(author, findings)
    parts = {key: _line(author, key, findings) for key in _USED_KEYS}
    if not (name := _name(parts)):
        hint = "Give it family-names and given-names, or name for an organisation, or alias."
        findings.error("citation", "an author has no name.", author.location, hint)
        return None
    if _is_entity(author) and name.count(",") == 1:
        message = f"Zenodo splits {name!r} into a family and a given name."
        findings.warn("name", message, author.location, "Leave the comma out.")
    creator = {"name": Value(name, author.location)}
    parts["orcid"] = re.sub(r"^(https?://)?(www\.)?orcid\.org/|/$", "", parts["orcid"])
    for key in ("affiliation", "orcid"):
        if parts[key]:
            creator[key] = author.get(key)._replace(data=parts[key])
    return Value(creator, author.location)


def _warn_of_unknown_keys(author: Value, findings: Findings) -> None:
    for key, location, hint in author.unknown_keys((*_USED_KEYS, *_OTHER_KEYS)):
        message = f"{key!r} is not a key of an author, and is left out."
        findings.warn("citation", message, location, hint)


def _name(parts: dict[str, str]) -> str:
    """Zenodo splits at the comma only if there is exactly one, so the parts lose theirs."""
    given = parts["given-names"]
    if not (given or parts["family-names"]):
        return parts["name"] or parts["alias"]
    family = " ".join(parts[key] for key in _FAMILY_KEYS)
    halves = (family, given) if parts["family-names"] else (f"{given} {family}",)
    return ", ".join(filter(None, (" ".join(half.replace(",", " ").split()) for half in halves)))
