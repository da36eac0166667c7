"""The committed .zenodo.json: its text, and whether replacing it would lose someone's work."""

import difflib
import hashlib
import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

from wheelkiln.files import read_input
from wheelkiln.zenodo import jsonfile
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.rules import MARKER

FILE = ".zenodo.json"


class Comparison(NamedTuple):
    state: Literal["missing", "current", "outdated", "hand-made"]
    differences: tuple[str, ...] = ()
    marked: bool = False


def read(root: Path) -> bytes | None:
    """None if the project has no such file."""
    return read_input(root / FILE, FILE) if (root / FILE).exists() else None


def render(fields: dict[str, Any]) -> str:
    return _text({**fields, MARKER: _marker(fields)})


def compare(content: bytes | None, wanted: dict[str, Any]) -> Comparison:
    """Compares data, so that a formatter or git's line endings change nothing."""
    if content is None or not content.strip():
        return Comparison("missing")
    findings = Findings()
    document = jsonfile.parse(content, FILE, findings)
    faults = tuple(str(found.problem) for found in findings.all())
    if not document or not isinstance(document.data, dict):
        return Comparison(
            "hand-made", faults or (f"{FILE} holds {document and document.shown()}.",)
        )
    found = document.plain()
    marker = found.pop(MARKER, None)
    if found == wanted and not faults:
        return Comparison("current", marked=marker is not None)
    hides_text = any(fault.rule == "duplicate-key" for fault in findings.all())
    generated = marker == _marker(found) and not hides_text
    return Comparison("outdated" if generated else "hand-made", (*faults, *_diff(found, wanted)))


def _marker(fields: dict[str, Any]) -> str:
    """Zenodo drops this key. It travels with the file, so every clone can tell an edit."""
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
    return f"by `wheelkiln zenodo write`, digest {digest[:16]}"


def _text(fields: dict[str, Any]) -> str:
    text = json.dumps(fields, indent=2, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode() + "\n"  # JSON allows lone surrogates


def _diff(found: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    in_wanted_order = {key: found[key] for key in (*wanted, *found) if key in found}
    before, after = (_text(fields).splitlines() for fields in (in_wanted_order, wanted))
    return list(difflib.unified_diff(before, after, FILE, "from the project", n=1, lineterm=""))
