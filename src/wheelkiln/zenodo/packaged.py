"""What the [project] table of pyproject.toml says, under the keys of .zenodo.json."""

from pathlib import Path
from typing import Any

from wheelkiln.config import PYPROJECT
from wheelkiln.config.pyproject import location_of
from wheelkiln.zenodo import markup, vocabulary
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value, from_plain

_KEYS = ("name", "description", "license", "classifiers", "authors", "keywords")

# Only classifiers that mean one licence: "BSD License" and "Apache Software License" do not.
_CLASSIFIERS = {
    "MIT License": "MIT",
    "ISC License (ISCL)": "ISC",
    "Mozilla Public License 2.0 (MPL 2.0)": "MPL-2.0",
    "Boost Software License 1.0 (BSL-1.0)": "BSL-1.0",
    "The Unlicense (Unlicense)": "Unlicense",
    "GNU General Public License v2 or later (GPLv2+)": "GPL-2.0-or-later",
    "GNU General Public License v3 or later (GPLv3+)": "GPL-3.0-or-later",
    "GNU Lesser General Public License v3 or later (LGPLv3+)": "LGPL-3.0-or-later",
    "GNU Affero General Public License v3 or later (AGPLv3+)": "AGPL-3.0-or-later",
}


def read_packaged(root: Path, pyproject: dict[str, Any], findings: Findings) -> dict[str, Value]:
    table = _project_table(root, pyproject)
    fields = {}
    if "name" in table.fields:
        fields["title"] = table.get("name")
    summary = table.get("description")
    if summary.data and findings.is_text(summary, "description"):
        fields["description"] = summary._replace(data=markup.from_plain_text(summary.text))
    if stated := _license(table):
        fields["license"] = stated
    if table.get("authors").data:
        fields["creators"] = table.get("authors")
    if table.get("keywords").data:
        fields["keywords"] = table.get("keywords").as_list()
    return fields


def creators_of(authors: Value, findings: Findings) -> Value:
    """Names stay as typed: which words of one are the family name cannot be known."""
    creators = []
    for author in authors.as_list().items:
        if "name" in author.fields:
            creators.append(Value({"name": author.get("name")}, author.location))
        elif isinstance(author.data, dict):
            message = "an author has no name, and is left out."
            findings.warn("creators", message, author.location, "Add one: Zenodo takes no email.")
        else:
            message = f"an author must be a table, not {author.shown()}."
            findings.error("type", message, author.location, 'Write { name = "Given Family" }.')
    return Value(creators, authors.location)


def _project_table(root: Path, pyproject: dict[str, Any]) -> Value:
    table = pyproject.get("project")
    if not isinstance(table, dict):
        return Value({}, PYPROJECT)
    stated = (key for key in _KEYS if key in table)
    fields = {key: from_plain(table[key], location_of(root, "project", key)) for key in stated}
    return Value(fields, PYPROJECT)


def _license(table: Value) -> Value | None:
    stated = table.get("license")
    if stated.data and not stated.fields:
        return stated
    if vocabulary.license_id(text := stated.get("text").text.strip()):
        return stated._replace(data=text)
    classifiers = table.get("classifiers")
    named = [
        _CLASSIFIERS.get(item.text.rpartition(" :: ")[2])
        for item in classifiers.items
        if item.text.startswith("License :: ") and item.text != "License :: OSI Approved"
    ]
    return from_plain(named, classifiers.location) if named and all(named) else None
