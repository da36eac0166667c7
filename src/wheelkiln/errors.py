"""Errors that give the location, the cause and the way out."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self


class Location(NamedTuple):
    """A location is a file and line, or another source of a value such as `$CC` or `--set`."""

    source: str
    line: int | None = None

    def __str__(self) -> str:
        if self.line is None:
            return self.source
        return f"{self.source}:{self.line}"


class Located(NamedTuple):
    """This is text together with where it was written, so that a later error can point at it."""

    text: str
    location: Location


class Problem(NamedTuple):
    """A problem says what is wrong and where. Its hints say what to do about it."""

    message: str
    location: Location | None = None
    hints: tuple[str, ...] = ()

    def __str__(self) -> str:
        """Return `location: message`, with each hint on an indented line below."""
        headline = self.message
        if self.location:
            headline = f"{self.location}: {self.message}"
        return "\n  ".join((headline, *self.hints))


def _make_problem(message: str, hints: Iterable[str | None], at: Location | None) -> Problem:
    """Return a problem with those of the hints that are neither empty nor None."""
    return Problem(message, at, tuple(hint for hint in hints if hint))


class WheelkilnError(Exception):
    """The work failed, or a check said no. The user sees its problems, and no traceback."""

    exit_code = 1

    def __init__(self, message: str, *hints: str | None, at: Location | None = None) -> None:
        """Make an error with one problem. Hints that are empty or None are left out."""
        super().__init__(message)
        self.problems: tuple[Problem, ...] = (_make_problem(message, hints, at),)

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Self:
        """Return one error that reports all these problems."""
        error = cls("")
        error.problems = tuple(problems)
        return error

    def __str__(self) -> str:
        return "\n".join(str(problem) for problem in self.problems)


class ConfigError(WheelkilnError):
    """The command was used wrongly, or a config or toolchain cannot be used."""

    exit_code = 2


class Problems:
    """Gathers config problems, so that one run reports all of them."""

    def __init__(self) -> None:
        self.found: list[Problem] = []

    def add(self, message: str, *hints: str | None, at: Location | None = None) -> None:
        """Record a problem. Hints that are empty or None are left out."""
        self.found.append(_make_problem(message, hints, at))

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Catch a ConfigError from the block, record its problems, and go on after the block."""
        try:
            yield
        except ConfigError as error:
            self.found.extend(error.problems)

    def raise_any(self) -> None:
        """Raise one ConfigError with the recorded problems, by file and line, if there are any."""
        if self.found:
            distinct = dict.fromkeys(self.found)
            raise ConfigError.of(sorted(distinct, key=reading_order))


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Turn a failed import in the block into advice to install wheelkiln's extra `name`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"This needs the package {error.name}, which comes with wheelkiln's extra {name}.",
            f"Install it as you installed wheelkiln: pip install '/path/to/wheelkiln[{name}]'",
            f"or pip install 'wheelkiln[{name}] @ git+URL'",
        ) from None


def reading_order(problem: Problem) -> tuple[str, int]:
    """Return the key that sorts problems by file and line. Those with no location come first."""
    if not problem.location:
        return "", 0
    return problem.location.source, problem.location.line or 0


def suggestion(word: str, choices: Iterable[str], *, list_all: bool = False) -> str:
    """Return a hint for a word that is none of the choices.

    It is "Did you mean X?" if a choice is close, and otherwise "Choose from: X, Y.". With
    `list_all`, the list follows the question too. With no choices, the hint is empty.
    """
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in choices}
    closest = get_close_matches(word.lower(), by_lower_case, n=1)
    sentences = []
    if closest:
        sentences.append(f"Did you mean {by_lower_case[closest[0]]}?")
    if by_lower_case and (list_all or not closest):
        listed = ", ".join(sorted(by_lower_case.values()))
        sentences.append(f"Choose from: {listed}.")
    return " ".join(sentences)


def find_paste_mistake(content: bytes) -> str | None:
    """Return a hint about the first line that a copy from a web page has spoiled, if any.

    Such a copy brings no-break spaces and Markdown fences, after which a file does not parse.
    """
    no_break_space = "\u00a0".encode()
    for number, line in enumerate(content.splitlines(), 1):
        if no_break_space in line:
            return f"Line {number} has a no-break space: type a plain one there."
        if line.startswith(b"```"):
            return f"Line {number} is a Markdown fence: remove it."
    return None


def listing(items: Iterable[object]) -> str:
    """Join one or more items as a sentence does: `a, b and c`."""
    *others, last = map(str, items)
    if not others:
        return last
    return f"{', '.join(others)} and {last}"
