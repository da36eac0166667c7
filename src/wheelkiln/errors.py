"""Errors that give the location, the cause and the way out."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self


class Location(NamedTuple):
    """A file and line, or another source of a value such as `$CC` or `--set`."""

    source: str
    line: int | None = None

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


class Located(NamedTuple):
    """Text that a later step may have to complain about."""

    text: str
    location: Location


class Problem(NamedTuple):
    message: str
    location: Location | None = None
    hints: tuple[str, ...] = ()

    def __str__(self) -> str:
        head = f"{self.location}: {self.message}" if self.location else self.message
        return "\n  ".join((head, *self.hints))


class WheelkilnError(Exception):
    """The work failed, or a check said no."""

    exit_code = 1

    def __init__(self, message: str, *hints: str, at: Location | None = None) -> None:
        super().__init__(message)
        self.problems: tuple[Problem, ...] = (Problem(message, at, tuple(filter(None, hints))),)

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Self:
        error = cls("")
        error.problems = tuple(problems)
        return error

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class ConfigError(WheelkilnError):
    """Wrong usage, or a config or toolchain that cannot be used."""

    exit_code = 2


class Problems:
    """Gathers config problems, so that one run reports all of them."""

    def __init__(self) -> None:
        self.found: list[Problem] = []

    def add(self, message: str, *hints: str, at: Location | None = None) -> None:
        self.found.append(Problem(message, at, tuple(filter(None, hints))))

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            self.found.extend(error.problems)

    def raise_any(self) -> None:
        if self.found:
            raise ConfigError.of(sorted(dict.fromkeys(self.found), key=reading_order))


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Around the import of a package that a plain install leaves out."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"This needs the package {error.name}, which comes with wheelkiln's extra {name}.",
            f"Install it as you installed wheelkiln: pip install '/path/to/wheelkiln[{name}]'",
            f"or pip install 'wheelkiln[{name}] @ git+URL'",
        ) from None


def reading_order(problem: Problem) -> tuple[str, int]:
    return (problem.location.source, problem.location.line or 0) if problem.location else ("", 0)


def suggestion(word: str, choices: Iterable[str], *, list_all: bool = False) -> str:
    """The closest choice as a question, or else the choices. With `list_all`, both."""
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), by_lower_case, n=1)
    sentences = [f"Did you mean {by_lower_case[choice]}?" for choice in close]
    if by_lower_case and (list_all or not close):
        sentences.append(f"Choose from: {', '.join(sorted(by_lower_case.values()))}.")
    return " ".join(sentences)


def pasted(content: bytes | str) -> str:
    """A hint for a file that does not parse, if it has what a copy from a web page brings along."""
    lines = content.splitlines() if isinstance(content, bytes) else ()
    for number, line in enumerate(lines, 1):
        if b"\xc2\xa0" in line:
            return f"Line {number} has a no-break space: type a plain one there."
        if line.startswith(b"```"):
            return f"Line {number} is a Markdown fence: remove it."
    return ""


def listing(items: Iterable[object]) -> str:
    """`a, b and c`, for use inside a sentence."""
    *rest, last = map(str, items)
    return f"{', '.join(rest)} and {last}" if rest else last
