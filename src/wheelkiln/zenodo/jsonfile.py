"""This module reads JSON as Zenodo does, and keeps the line of each value."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from wheelkiln.errors import Location
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value

_MAX_DEPTH = 64

_TOKEN = re.compile(
    r"""
    "(?:[^"\\]++|\\.)*+"    # a string
    | [\[\]{}\n]            # a bracket, a brace or the end of a line
    | [^\s,:\[\]{}]+        # a number, true, false or null
    """,
    re.VERBOSE,
)


class _Token(NamedTuple):
    text: str
    location: Location


def parse(content: bytes, source: str, findings: Findings) -> Value | None:
    """Parse a JSON file. If it is not JSON, report why to `findings` and return None.

    `source` is the name that locations give the file.
    """
    if content.startswith(codecs.BOM_UTF8):
        message = "the file starts with a byte order mark (BOM), which Zenodo cannot read."
        findings.error("bom", message, Location(source, 1), "Save it as UTF-8 without a BOM.")
    try:
        text = content.decode("utf-8-sig")
        # The json module checks the syntax. The reader below only adds the lines.
        json.loads(text)
        tokens = _tokenize(text, source)
        return _read_value(next(tokens), tokens, findings, depth=0)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        hint = "Save the file as UTF-8."
        findings.error("encoding", "this is not UTF-8.", Location(source, line), hint)
    except json.JSONDecodeError as error:
        message = f"this is not valid JSON: {error.msg} (column {error.colno})."
        hint = "Look just before it for a missing or trailing comma, a comment or a single quote."
        findings.error("syntax", message, Location(source, error.lineno), hint)
    except (RecursionError, ValueError):
        message = f"is nested deeper than {_MAX_DEPTH} levels, or holds a number too long to read."
        findings.error("syntax", message, Location(source))
    return None


def _tokenize(text: str, source: str) -> Iterator[_Token]:
    """Yield the tokens of valid JSON, each with its line. Commas and colons are skipped."""
    line = 1
    for token_text in _TOKEN.findall(text):
        if token_text == "\n":
            line += 1
        else:
            yield _Token(token_text, Location(source, line))


def _read_value(first: _Token, tokens: Iterator[_Token], findings: Findings, depth: int) -> Value:
    """Read the value that starts with the token `first`, and take its rest from `tokens`."""
    if depth > _MAX_DEPTH:
        raise RecursionError
    if first.text == "[":
        return Value(_read_items(tokens, findings, depth + 1), first.location)
    if first.text == "{":
        return Value(_read_fields(tokens, findings, depth + 1), first.location)
    return Value(json.loads(first.text), first.location)


def _read_items(tokens: Iterator[_Token], findings: Findings, depth: int) -> list[Value]:
    """Read the items of a list, up to and including its closing bracket."""
    items = []
    for token in tokens:
        if token.text == "]":
            break
        items.append(_read_value(token, tokens, findings, depth))
    return items


def _read_fields(tokens: Iterator[_Token], findings: Findings, depth: int) -> dict[str, Value]:
    """Read the fields of an object up to its closing brace, and warn of keys that come twice."""
    fields: dict[str, Value] = {}
    for key_token in tokens:
        if key_token.text == "}":
            break
        key = json.loads(key_token.text)
        if key in fields:
            message = f"{key!r} is given twice, and Zenodo drops the one at {fields[key].location}."
            hint = "Join the two, or remove one."
            findings.warn("duplicate-key", message, key_token.location, hint)
        # A field's location is that of its key.
        value_token = next(tokens)._replace(location=key_token.location)
        fields[key] = _read_value(value_token, tokens, findings, depth)
    return fields
