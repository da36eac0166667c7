"""This module merges a project's Zenodo metadata from its three sources.

They are pyproject.toml, CITATION.cff and the `zenodo:` block. A later one wins.
"""

import html
from typing import NamedTuple

from wheelkiln.config import PYPROJECT, Project
from wheelkiln.errors import ConfigError, Location, Problem
from wheelkiln.zenodo import rules, vocabulary
from wheelkiln.zenodo.block import read_block
from wheelkiln.zenodo.citation import read_citation
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.licensing import Licensing, choose_licenses
from wheelkiln.zenodo.pyproject import convert_authors, read_pyproject
from wheelkiln.zenodo.value import Json, Value

_DEFAULTS = {"upload_type": "software", "access_right": "open"}
# These keys open the file. The others follow in alphabetical order.
_LEADING_KEYS = (
    "title",
    "description",
    "license",
    "upload_type",
    "creators",
    "access_right",
    "keywords",
)


class Metadata(NamedTuple):
    """A project's merged metadata, with what a deposit can say beyond .zenodo.json."""

    fields: Json  # the content of .zenodo.json, which has room for one licence
    licenses: tuple[str, ...]  # every licence, by its id in the records API
    custom_licenses: tuple[str, ...]  # the licences that Zenodo has no id for
    organizations: frozenset[str]  # the names of the creators that are not people
    defaulted_keys: frozenset[str]  # the keys of `fields` that the project does not state
    warnings: tuple[Problem, ...]


def gather_metadata(project: Project, *, for_deposit: bool = False) -> Metadata:
    """Merge and check a project's metadata. Raise ConfigError with every error, at its source.

    `for_deposit` allows licences that Zenodo has no id for, since a deposit can carry them.
    """
    findings = Findings(strict=True)
    pyproject_fields = read_pyproject(project.root, project.pyproject, findings)
    if project.backends_name:
        pyproject_fields["title"] = Value(project.name, project.backends_name.location)
    citation = read_citation(project.root, findings)
    block_fields = read_block(project.zenodo, findings)

    licensing = choose_licenses(
        in_block=block_fields.pop("license", None),
        in_citation=citation.fields.pop("license", None),
        in_pyproject=pyproject_fields.pop("license", None),
        findings=findings,
        allow_custom=for_deposit,
    )
    fields = _merge_sources(pyproject_fields, citation.fields, block_fields, findings)
    rules.check_document(Value(fields, PYPROJECT), findings)
    _report_missing_fields(project, fields, licensing, findings)
    errors = findings.problems("error")
    if errors:
        raise ConfigError.of(errors)

    records_api_ids = [vocabulary.load_licenses()[license_id] for license_id in licensing.ids]
    stated_keys = {*pyproject_fields, *citation.fields, *block_fields}
    return Metadata(
        fields=_build_document(fields, licensing),
        licenses=tuple(dict.fromkeys(records_api_ids)),
        custom_licenses=licensing.custom_names,
        organizations=citation.organizations,
        defaulted_keys=frozenset(_DEFAULTS.keys() - stated_keys),
        warnings=tuple(findings.problems("warning")),
    )


def _merge_sources(
    pyproject_fields: dict[str, Value],
    citation_fields: dict[str, Value],
    block_fields: dict[str, Value],
    findings: Findings,
) -> dict[str, Value]:
    """Lay the three sources over the defaults, and leave out fields that are an empty list."""
    fields = {key: Value(text, PYPROJECT) for key, text in _DEFAULTS.items()}
    fields.update(pyproject_fields)
    fields.update(citation_fields)
    keyword_lists = []
    for source in (citation_fields, pyproject_fields):
        if "keywords" in source:
            keyword_lists.append(source["keywords"])
    if keyword_lists:
        fields["keywords"] = _join_keywords(keyword_lists)
    fields.update(block_fields)

    # The authors of pyproject.toml are converted, and so checked, only if they are used.
    has_other_creators = "creators" in citation_fields or "creators" in block_fields
    if "creators" in pyproject_fields and not has_other_creators:
        fields["creators"] = convert_authors(pyproject_fields["creators"], findings)
    return {key: value for key, value in fields.items() if value.data != []}


def _join_keywords(keyword_lists: list[Value]) -> Value:
    """Join lists of keywords into one. Of those that differ only in case, the first stays."""
    unique_keywords: dict[str, Value] = {}
    for keywords in keyword_lists:
        for keyword in keywords.items:
            unique_keywords.setdefault(keyword.text.casefold(), keyword)
    return keyword_lists[0]._replace(data=list(unique_keywords.values()))


def _report_missing_fields(
    project: Project, fields: dict[str, Value], licensing: Licensing, findings: Findings
) -> None:
    """Report a missing title as an error, and missing creators or licences as warnings."""
    if "title" not in fields:
        hint = "Give the project a name, or CITATION.cff or the zenodo block a title."
        findings.error("title", "the project has no name to use as a title.", PYPROJECT, hint)
    place = PYPROJECT
    for_creators = "Add authors here or in CITATION.cff."
    for_license = 'Add an SPDX id, as in license = "MIT".'
    if project.backends_name:  # It has no [project] table, and setup.py is not run for this.
        place = Location(project.file or "wheelkiln.yaml")
        for_creators = "Add authors to CITATION.cff, or creators to the zenodo block here."
        for_license = "Add an SPDX id, as in zenodo: {license: MIT}."
    if "creators" not in fields:
        message = "no authors are named, so Zenodo will choose the creators."
        findings.warn("creators", message, place, for_creators)
    if not licensing.ids and not licensing.custom_names:
        message = "no licence id is stated, so Zenodo will choose the licence."
        findings.warn("license", message, place, for_license)


def _build_document(fields: dict[str, Value], licensing: Licensing) -> Json:
    """Return the content of .zenodo.json: the fields and the licence, in the file's order.

    The file holds one licence id, so a longer SPDX expression is added to its notes.
    """
    document = {key: value.to_plain() for key, value in fields.items()}
    if licensing.ids:
        document["license"] = licensing.ids[0]
    if licensing.expression:
        license_note = f"<p>License: {html.escape(licensing.expression)}</p>"
        if document.get("notes"):
            document["notes"] += f"\n{license_note}"
        else:
            document["notes"] = license_note

    key_order = [*_LEADING_KEYS, *sorted(document)]
    return {key: document[key] for key in key_order if key in document}
