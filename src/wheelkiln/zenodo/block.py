"""This module reads the `zenodo:` block of wheelkiln.yaml, and gives its text JSON's types."""

import re

from wheelkiln.config import yamlnodes
from wheelkiln.zenodo import markup, rules
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value, from_yaml

_HTML_KEYS = ("description", "notes", "method")
_LIST_KEYS = (
    "creators",
    "contributors",
    "thesis_supervisors",
    "keywords",
    "references",
    "dates",
    "locations",
    "subjects",
    "related_identifiers",
    "grants",
    "communities",
)
_DECIMAL_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?")


def read_block(block: yamlnodes.Mapping | None, findings: Findings) -> dict[str, Value]:
    """Return the fields of .zenodo.json that the `zenodo:` block states.

    Unknown keys, and those that change with each release, are reported and left out.
    """
    if block is None:
        return {}
    document = from_yaml(block)
    findings.expect_known_keys(document, "zenodo", rules.KEYS)
    fields = {}
    for key, value in document.fields.items():
        if key in rules.PER_RELEASE_KEYS:
            message = f"a fixed {key} would be given to every release."
            hint = "Remove it: Zenodo takes the release's."
            findings.error("stale", message, value.location, hint)
        elif key in rules.KEYS:
            fields[key] = _convert_field(key, value)
    return fields


def _convert_field(key: str, value: Value) -> Value:
    """Return a YAML value in the form that .zenodo.json wants for its key: HTML, a list or text."""
    if key in _HTML_KEYS and value.text and not markup.is_html(value.text):
        return value._replace(data=markup.plain_text_to_html(value.text))
    if key == "locations":
        places = [_convert_coordinates(place) for place in value.as_list().items]
        return value._replace(data=places)
    if key in _LIST_KEYS:
        return value.as_list()
    if value.text:
        return value._replace(data=value.text.strip())
    return value


def _convert_coordinates(place: Value) -> Value:
    """Return a place whose `lat` and `lon` are numbers, where their text is one."""
    if not place.fields:
        return place
    fields = dict(place.fields)
    for axis in ("lat", "lon"):
        degrees = place.get(axis)
        if _DECIMAL_NUMBER.fullmatch(degrees.text):
            fields[axis] = degrees._replace(data=float(degrees.text))
    return place._replace(data=fields)
