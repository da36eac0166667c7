"""The `zenodo:` block of wheelkiln.yaml, turned from YAML's text into JSON's types."""

import re

from wheelkiln.config import yamlnodes
from wheelkiln.zenodo import markup, rules
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value, from_yaml

_HTML_KEYS = ("description", "notes", "method")
_LIST_KEYS = (
    *("creators", "contributors", "thesis_supervisors", "keywords", "references", "dates"),
    *("locations", "subjects", "related_identifiers", "grants", "communities"),
)


def read_block(block: yamlnodes.Mapping | None, findings: Findings) -> dict[str, Value]:
    if block is None:
        return {}
    document = from_yaml(block)
    findings.known_keys(document, "zenodo", rules.KEYS)
    fields = {}
    for key, value in document.fields.items():
        if key in rules.PER_RELEASE_KEYS:
            message = f"a fixed {key} would be given to every release."
            findings.error(
                "stale", message, value.location, "Remove it: Zenodo takes the release's."
            )
        elif key in rules.KEYS:
            fields[key] = _converted(key, value)
    return fields


def _converted(key: str, value: Value) -> Value:
    if key in _HTML_KEYS and value.text and not markup.is_html(value.text):
        return value._replace(data=markup.from_plain_text(value.text))
    if key == "locations":
        return value._replace(data=[_with_numbers(item) for item in value.as_list().items])
    if key in _LIST_KEYS:
        return value.as_list()
    return value._replace(data=value.text.strip()) if value.text else value


def _with_numbers(site: Value) -> Value:
    numbers = {
        key: value._replace(data=float(value.text))
        for key, value in site.fields.items()
        if key in ("lat", "lon") and re.fullmatch(r"[-+]?[0-9]+(\.[0-9]*)?", value.text)
    }
    return site._replace(data=site.fields | numbers) if numbers else site
