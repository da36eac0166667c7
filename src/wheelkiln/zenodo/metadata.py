"""A project's Zenodo metadata: pyproject.toml, then CITATION.cff, then the `zenodo:` block."""

import html
from typing import Any, NamedTuple

from wheelkiln.config import PYPROJECT, Project
from wheelkiln.errors import ConfigError, Problem
from wheelkiln.zenodo import licensing, rules, vocabulary
from wheelkiln.zenodo.block import read_block
from wheelkiln.zenodo.citation import read_citation
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.packaged import creators_of, read_packaged
from wheelkiln.zenodo.value import Value

_DEFAULTS = {"upload_type": "software", "access_right": "open"}
_ORDER = ("title", "description", "license", "upload_type", "creators", "access_right", "keywords")


class Metadata(NamedTuple):
    fields: dict[str, Any]  # the keys of .zenodo.json, which has room for one licence
    licenses: tuple[str, ...]  # every licence, by its id in the records API
    organizations: frozenset[str]  # the names of those creators that are not people
    warnings: tuple[Problem, ...]
    custom_licenses: tuple[str, ...] = ()  # those that Zenodo has no id for
    defaulted: frozenset[str] = frozenset()  # the keys that the project does not state


def gather(project: Project, *, for_deposit: bool = False) -> Metadata:
    """Merged and judged. Raises ConfigError with every problem, each at its source."""
    findings = Findings(strict=True)
    packaged = read_packaged(project.root, project.pyproject, findings)
    cited, organizations = read_citation(project.root, findings)
    block = read_block(project.zenodo, findings)
    in_block, in_citation, in_package = (s.pop("license", None) for s in (block, cited, packaged))
    terms = licensing.settle(in_block, in_citation, in_package, findings, takes_custom=for_deposit)
    fields = {key: Value(text, PYPROJECT) for key, text in _DEFAULTS.items()}
    fields |= packaged | cited | _joined_keywords(cited, packaged) | block
    if "creators" in packaged and "creators" not in cited | block:
        fields["creators"] = creators_of(packaged["creators"], findings)
    fields = {key: value for key, value in fields.items() if value.data != []}
    rules.judge(Value(fields, PYPROJECT), findings)
    _report_gaps(fields, terms, findings)
    if errors := findings.problems("error"):
        raise ConfigError.of(errors)
    return Metadata(
        _document(fields, terms),
        tuple(dict.fromkeys(vocabulary.licenses()[name] for name in terms.ids)),
        organizations,
        tuple(findings.problems("warning")),
        terms.custom,
        frozenset(_DEFAULTS.keys() - {*packaged, *cited, *block}),
    )


def _joined_keywords(*sources: dict[str, Value]) -> dict[str, Value]:
    lists = [source["keywords"] for source in sources if "keywords" in source]
    unique: dict[str, Value] = {}
    for word in (word for words in lists for word in words.items):
        unique.setdefault(word.text.casefold(), word)
    return {"keywords": lists[0]._replace(data=list(unique.values()))} if lists else {}


def _report_gaps(fields: dict[str, Value], terms: licensing.Licensing, findings: Findings) -> None:
    if "title" not in fields:
        hint = "Give [project] a name, or CITATION.cff or the zenodo block a title."
        findings.error("title", "the project has no name to use as a title.", PYPROJECT, hint)
    if "creators" not in fields:
        message = "no authors are named, so Zenodo will choose the creators."
        findings.warn("creators", message, PYPROJECT, "Add authors here or in CITATION.cff.")
    if not (terms.ids or terms.custom):
        message = "no licence id is stated, so Zenodo will choose the licence."
        findings.warn("license", message, PYPROJECT, 'Add an SPDX id, as in license = "MIT".')


def _document(fields: dict[str, Value], terms: licensing.Licensing) -> dict[str, Any]:
    document = {key: value.plain() for key, value in fields.items()}
    if terms.ids:
        document["license"] = terms.ids[0]
    if terms.statement:
        note = f"<p>License: {html.escape(terms.statement)}</p>"
        document["notes"] = "\n".join(filter(None, (document.get("notes"), note)))
    return {key: document[key] for key in (*_ORDER, *sorted(document)) if key in document}
