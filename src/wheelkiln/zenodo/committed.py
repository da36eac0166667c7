"""This module renders .zenodo.json, and tells if replacing the committed one would lose work."""

import difflib
import hashlib
import json
from pathlib import Path
from typing import Literal, NamedTuple

from wheelkiln.files import read_input
from wheelkiln.zenodo import jsonfile
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.rules import MARKER_KEY
from wheelkiln.zenodo.value import Json

FILE_NAME = ".zenodo.json"

_MARKER_DIGEST_LENGTH = 16


class Comparison(NamedTuple):
    """How the committed .zenodo.json stands to the project's metadata.

    A file that differs is "outdated" if wheelkiln wrote it and nobody has edited it since, and
    "hand-made" otherwise.
    """

    state: Literal["missing", "current", "outdated", "hand-made"]
    differences: tuple[str, ...] = ()  # the file's JSON problems, then the lines of a diff
    has_marker: bool = False  # whether a current file is marked as written by wheelkiln


def read(root: Path) -> bytes | None:
    """Return the bytes of a project's .zenodo.json, or None if it has no such file."""
    path = root / FILE_NAME
    if not path.exists():
        return None
    return read_input(path, FILE_NAME)


def render(fields: Json) -> str:
    """Return the text of a .zenodo.json with these fields, marked as written by wheelkiln."""
    return _format_json({**fields, MARKER_KEY: _make_marker(fields)})


def compare(content: bytes | None, wanted_fields: Json) -> Comparison:
    """Compare the bytes of a .zenodo.json with the fields that it should hold.

    Only the data counts, so a formatter or git's line endings change nothing.
    """
    if content is None or not content.strip():
        return Comparison("missing")

    findings = Findings()
    document = jsonfile.parse(content, FILE_NAME, findings)
    json_findings = findings.in_reading_order()
    json_problems = tuple(str(finding.problem) for finding in json_findings)
    if document is None:
        return Comparison("hand-made", json_problems)
    if not isinstance(document.data, dict):
        wrong_type = f"{FILE_NAME} holds {document.describe()}."
        return Comparison("hand-made", json_problems or (wrong_type,))

    fields = document.to_plain()
    marker = fields.pop(MARKER_KEY, None)
    if fields == wanted_fields and not json_problems:
        return Comparison("current", has_marker=marker is not None)

    differences = (*json_problems, *_diff_fields(fields, wanted_fields))
    # The first of two equal keys is someone's text too, though the marker's digest misses it.
    has_duplicate_key = any(finding.rule == "duplicate-key" for finding in json_findings)
    if marker == _make_marker(fields) and not has_duplicate_key:
        return Comparison("outdated", differences)
    return Comparison("hand-made", differences)


def is_unedited(content: bytes | None) -> bool:
    """Return whether wheelkiln wrote a .zenodo.json, and nobody has edited it since."""
    # Compared with no fields, any such file is outdated.
    return compare(content, {}).state == "outdated"


def _make_marker(fields: Json) -> str:
    """Return the value of the `$generated` key, which holds a digest of all other fields.

    Zenodo drops this key. It travels with the file, so every clone can tell an edit.
    """
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
    return f"by `wheelkiln zenodo write`, digest {digest[:_MARKER_DIGEST_LENGTH]}"


def _format_json(fields: Json) -> str:
    """Return the fields as indented JSON, with a final newline."""
    text = json.dumps(fields, indent=2, ensure_ascii=False)
    # JSON allows lone surrogates, which UTF-8 cannot hold. They stay escaped.
    return text.encode(errors="backslashreplace").decode() + "\n"


def _diff_fields(current_fields: Json, wanted_fields: Json) -> list[str]:
    """Return the lines of a unified diff between two sets of fields, ignoring their order."""
    key_order = [*wanted_fields, *current_fields]
    reordered_fields = {key: current_fields[key] for key in key_order if key in current_fields}
    diff = difflib.unified_diff(
        _format_json(reordered_fields).splitlines(),
        _format_json(wanted_fields).splitlines(),
        fromfile=FILE_NAME,
        tofile="from the project",
        n=1,
        lineterm="",
    )
    return list(diff)
