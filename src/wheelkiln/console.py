"""Results go to standard output; progress, warnings and errors to standard error."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from wheelkiln.errors import Location, WheelkilnError

_secrets: set[str] = set()
_said: list[set[str]] = []
_SHORTEST_SECRET = 4  # Hiding a shorter one would garble every message, and so give it away.


def conceal(*secrets: str) -> None:
    """Never print these, even where a server or a library repeats them."""
    _secrets.update(secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)


def without_secrets(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def result(text: str) -> None:
    print(text, flush=True)


def result_json(value: object) -> None:
    result(json.dumps(value, indent=2))


def note(text: str) -> None:
    print(without_secrets(text), file=sys.stderr, flush=True)


def note_once(text: str) -> None:
    """Within `without_repeats`, only the first time."""
    if not any(text in said for said in _said):
        note(text)
    for said in _said:
        said.add(text)


def warn(text: object) -> None:
    note_once(f"warning: {text}")


@contextmanager
def without_repeats() -> Iterator[None]:
    """For a run over many cells, most of which have the same to say."""
    _said.append(set())
    try:
        yield
    finally:
        _said.pop()


def report(error: WheelkilnError | OSError) -> int:
    """Show an error without a traceback, and give the exit code for it."""
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        error = WheelkilnError(f"{where}{error.strerror or error}")
    note(str(error))
    for problem in error.problems:
        annotate("error", str(problem), problem.location)
    return error.exit_code


def printable(text: str) -> str:
    """A name from somebody's archive must not steer the terminal, or start a line of its own."""
    return text if text.isprintable() else repr(text)


def annotate(severity: str, text: str, location: Location | None = None) -> None:
    """On GitHub Actions, show it on the run's page, and at its line."""
    if os.environ.get("GITHUB_ACTIONS") == "true":
        escapes = {ord(letter): f"%{ord(letter):02X}" for letter in "%\r\n"}
        where = ""
        if location and location.line:
            file = location.source.translate(escapes | {ord(":"): "%3A", ord(","): "%2C"})
            where = f" file={file},line={location.line}"
        note(f"::{severity}{where}::{text.translate(escapes)}")
