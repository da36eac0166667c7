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

_SHORTEST_SECRET = 4  # Hiding a shorter one would garble every message, and so give it away.

_secrets: set[str] = set()
# Each `without_repeats` block that is open has a set here, with the notes printed inside it.
_printed_notes: list[set[str]] = []


def conceal(*secrets: str) -> None:
    """Hide these secrets in all later notes, even where a server or a library repeats them."""
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            _secrets.add(secret)


def without_secrets(text: str) -> str:
    """Return the text with *** in place of each secret that was given to `conceal`."""
    # The longest goes first, since it may contain a shorter one.
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def printable(text: str) -> str:
    """Return the text as it is, or quoted with escapes if it holds unprintable characters.

    A name from somebody's archive must not steer the terminal, or start a line of its own.
    """
    return text if text.isprintable() else repr(text)


def format_command(words: Iterable[object]) -> str:
    """Return a command as one line, quoted so that it can be typed into this system's shell."""
    texts = [str(word) for word in words]
    if sys.platform == "win32":
        return " ".join(_quote_for_cmd(text) for text in texts)
    return shlex.join(texts)


def result(text: str) -> None:
    """Print to standard output. Raise BrokenPipeError if its reader has gone."""
    try:
        print(text, flush=True)
    except OSError as error:
        if error.errno == _BROKEN_PIPE_ON_WINDOWS:
            raise BrokenPipeError from None
        error.filename = "standard output"
        raise


def result_json(value: object) -> None:
    """Print a value to standard output as indented JSON."""
    result(json.dumps(value, indent=2))


def note(text: str) -> None:
    """Print to standard error, with secrets hidden."""
    print(without_secrets(text), file=sys.stderr, flush=True)


def note_once(text: str) -> None:
    """Print to standard error, unless an open `without_repeats` block has seen this text."""
    is_repeat = any(text in printed for printed in _printed_notes)
    if not is_repeat:
        note(text)
    for printed in _printed_notes:
        printed.add(text)


def warn(text: object) -> None:
    """Print a warning to standard error. Inside `without_repeats`, each is printed once."""
    note_once(f"warning: {text}")


@contextmanager
def without_repeats() -> Iterator[None]:
    """Make `warn` and `note_once` print each text only once inside the block.

    It is for a run over many cells, most of which have the same to say.
    """
    _printed_notes.append(set())
    try:
        yield
    finally:
        _printed_notes.pop()


def report(error: WheelkilnError | OSError) -> int:
    """Show an error without a traceback, and return the exit code for it."""
    if isinstance(error, OSError):
        prefix = f"{error.filename}: " if error.filename else ""
        hints = getattr(error, "__notes__", ())
        error = WheelkilnError(f"{prefix}{error.strerror or error}", *hints)
    note(str(error))
    for problem in error.problems:
        annotate("error", str(problem), problem.location)
    return error.exit_code


def annotate(severity: str, text: str, location: Location | None = None) -> None:
    """Have GitHub Actions show a message on the run's page and at its line, if this runs there.

    `severity` is the name of a workflow command, such as error or warning.
    """
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    properties = ""
    if location and location.line:
        file = _percent_encode(location.source, "%\r\n:,")
        properties = f" file={file},line={location.line}"
    message = _percent_encode(text, "%\r\n")
    note(f"::{severity}{properties}::{message}")


def _percent_encode(text: str, characters: str) -> str:
    """Return the text with each of these characters written as %XX, and all others as they are."""
    escapes = {ord(character): f"%{ord(character):02X}" for character in characters}
    return text.translate(escapes)


# The rest of this module is particular to Windows.

_BROKEN_PIPE_ON_WINDOWS = errno.EINVAL


def use_utf8() -> None:
    """Make standard output and error write UTF-8 with plain newlines on Windows.

    Windows gives pipes and files a code page, which lacks most letters.
    """
    if sys.platform == "win32":
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def _quote_for_cmd(word: str) -> str:
    """Put a word in double quotes unless it is plain. Windows' cmd knows no single quotes."""
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    escaped = word.replace('"', '""')
    return f'"{escaped}"'
