"""This module gives what [project] in pyproject.toml says under the keys of .zenodo.json."""

from pathlib import Path
from typing import Any

from wheelkiln.config import PYPROJECT
from wheelkiln.config.pyproject import location_of
from wheelkiln.zenodo import markup, vocabulary
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value, from_plain

_USED_KEYS = ("name", "description", "license", "classifiers", "authors", "keywords")

# Only classifiers that mean one licence: "BSD License" and "Apache Software License" do not.
_LICENSE_ID_BY_CLASSIFIER = {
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


def read_pyproject(root: Path, pyproject: dict[str, Any], findings: Findings) -> dict[str, Value]:
    """Return the fields of .zenodo.json that the parsed pyproject.toml gives.

    `creators` holds the authors as they are written there, for `convert_authors` to convert.
    """
    table = _locate_project_table(root, pyproject)
    fields = {}
    if "name" in table.fields:
        fields["title"] = table.get("name")

    summary = table.get("description")
    if summary.data and findings.expect_text(summary, "description"):
        fields["description"] = summary._replace(data=markup.plain_text_to_html(summary.text))

    licenses = _read_license(table)
    if licenses is not None:
        fields["license"] = licenses
    if table.get("authors").data:
        fields["creators"] = table.get("authors")
    if table.get("keywords").data:
        fields["keywords"] = table.get("keywords").as_list()
    return fields


def convert_authors(authors: Value, findings: Findings) -> Value:
    """Return the authors of pyproject.toml as creators, and report those without a name.

    Names stay as typed: which words of one are the family name cannot be known.
    """
    creators = []
    for author in authors.as_list().items:
        if "name" in author.fields:
            creators.append(Value({"name": author.get("name")}, author.location))
        elif isinstance(author.data, dict):
            message = "an author has no name, and is left out."
            findings.warn("creators", message, author.location, "Add one: Zenodo takes no email.")
        else:
            message = f"an author must be a table, not {author.describe()}."
            findings.error("type", message, author.location, 'Write { name = "Given Family" }.')
    return Value(creators, authors.location)


def _locate_project_table(root: Path, pyproject: dict[str, Any]) -> Value:
    """Return the keys of [project] that matter to Zenodo, each with its line in the file."""
    table = pyproject.get("project")
    if not isinstance(table, dict):
        return Value({}, PYPROJECT)
    fields = {}
    for key in _USED_KEYS:
        if key in table:
            fields[key] = from_plain(table[key], location_of(root, "project", key))
    return Value(fields, PYPROJECT)


def _read_license(project_table: Value) -> Value | None:
    """Return the licence that [project] states, or None if it names none clearly.

    That is `license = "EXPRESSION"`, or else `license = {text = "ID"}`, or else the classifiers.
    """
    license_value = project_table.get("license")
    if license_value.data and not license_value.fields:
        return license_value
    license_text = license_value.get("text").text.strip()
    if vocabulary.find_license_id(license_text):
        return license_value._replace(data=license_text)
    return _read_license_classifiers(project_table.get("classifiers"))


def _read_license_classifiers(classifiers: Value) -> Value | None:
    """Return the licence ids that classifiers name, or None if there is none or one is unclear."""
    license_ids = []
    for classifier in classifiers.items:
        if not classifier.text.startswith("License :: "):
            continue
        if classifier.text == "License :: OSI Approved":  # It names no licence.
            continue
        _, _, license_name = classifier.text.rpartition(" :: ")
        if license_name not in _LICENSE_ID_BY_CLASSIFIER:
            return None
        license_ids.append(_LICENSE_ID_BY_CLASSIFIER[license_name])
    if not license_ids:
        return None
    return from_plain(license_ids, classifiers.location)
