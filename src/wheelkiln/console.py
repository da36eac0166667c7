"""Results go to standard output; progress, warnings and errors to standard error."""

import json
import os
import sys

from wheelkiln.errors import Location, WheelkilnError

_secrets: set[str] = set()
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


def warn(text: object) -> None:
    note(f"warning: {text}")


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
