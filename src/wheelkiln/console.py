"""Results go to standard output; progress, warnings and errors to standard error."""

import json
import sys

from wheelkiln.errors import WheelkilnError


def result(text: str) -> None:
    print(text, flush=True)


def result_json(value: object) -> None:
    result(json.dumps(value, indent=2))


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def warn(text: object) -> None:
    note(f"warning: {text}")


def report(error: WheelkilnError | OSError) -> int:
    """Show an error without a traceback, and give the exit code for it."""
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        error = WheelkilnError(f"{where}{error.strerror or error}")
    note(str(error))
    return error.exit_code


def printable(text: str) -> str:
    """A name from somebody's archive must not steer the terminal, or start a line of its own."""
    return text if text.isprintable() else repr(text)
