"""Results go to standard output; progress, warnings and errors to standard error."""

import errno
import io
import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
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


def use_utf8() -> None:
    """Windows gives pipes and files a code page, which lacks most letters."""
    if sys.platform == "win32":
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def typed(words: Iterable[object]) -> str:
    """A command as it is typed on this system. cmd knows no single quotes."""
    if sys.platform == "win32":
        texts = (str(word).replace('"', '""') for word in words)
        return " ".join(t if re.fullmatch(r"[\w+=:./\\-]+", t) else f'"{t}"' for t in texts)
    return shlex.join(map(str, words))


def result(text: str) -> None:
    try:
        print(text, flush=True)
    except OSError as error:
        if error.errno == errno.EINVAL:  # Windows' word for a pipe whose reader has gone
            raise BrokenPipeError from None
        raise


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
