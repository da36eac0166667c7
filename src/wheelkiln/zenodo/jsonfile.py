"""Reads JSON as Zenodo does, keeping each value's line."""

import codecs
import json
import re
from collections.abc import Iterator

from wheelkiln.errors import Location
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value

MAX_DEPTH = 64

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}]+')
_Tokens = Iterator[tuple[str, Location]]


def parse(content: bytes, source: str, findings: Findings) -> Value | None:
    """None if it is not JSON. `findings` then says why."""
    if content.startswith(codecs.BOM_UTF8):
        message = "the file starts with a byte order mark (BOM), which Zenodo cannot read."
        findings.error("bom", message, Location(source, 1), "Save it as UTF-8 without a BOM.")
    try:
        text = content.decode("utf-8-sig")
        json.loads(text)
        tokens = _tokens(text, source)
        return _value(*next(tokens), tokens, findings, 0)
    except UnicodeDecodeError as error:
        location = Location(source, error.object.count(b"\n", 0, error.start) + 1)
        findings.error("encoding", "this is not UTF-8.", location, "Save the file as UTF-8.")
    except json.JSONDecodeError as error:
        findings.error(
            "syntax",
            f"this is not valid JSON: {error.msg} (column {error.colno}).",
            Location(source, error.lineno),
            "Look just before it for a missing or trailing comma, a comment or a single quote.",
        )
    except (RecursionError, ValueError):
        message = f"is nested deeper than {MAX_DEPTH} levels, or holds a number too long to read."
        findings.error("syntax", message, Location(source))
    return None


def _tokens(text: str, source: str) -> _Tokens:
    """Commas and colons are skipped: the text is already known to be valid."""
    line = 1
    for token in _TOKEN.findall(text):
        if token == "\n":
            line += 1
        else:
            yield token, Location(source, line)


def _value(token: str, location: Location, rest: _Tokens, findings: Findings, depth: int) -> Value:
    if depth > MAX_DEPTH:
        raise RecursionError
    if token == "[":
        items = [_value(*first, rest, findings, depth + 1) for first in _until("]", rest)]
        return Value(items, location)
    if token != "{":
        return Value(json.loads(token), location)
    fields: dict[str, Value] = {}
    for quoted, key_location in _until("}", rest):
        if (key := json.loads(quoted)) in fields:
            message = f"{key!r} is given twice, and Zenodo drops the one at {fields[key].location}."
            findings.warn("duplicate-key", message, key_location, "Join the two, or remove one.")
        fields[key] = _value(next(rest)[0], key_location, rest, findings, depth + 1)
    return Value(fields, location)


def _until(closer: str, tokens: _Tokens) -> _Tokens:
    while (token := next(tokens))[0] != closer:
        yield token
