"""Splits a .bazelrc and the files that it imports into lines of words."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wheelkiln.errors import ConfigError, Located, Location

MAX_BYTES, MAX_IMPORTS = 1 << 20, 200
# In the order in which Bazel applies them, whatever their order in the file.
BUILD_COMMANDS = ("always", "common", "build")


class Leftover(NamedTuple):
    """Something that is not carried over."""

    text: str
    location: Location
    reason: str


class Line(NamedTuple):
    command: str
    config: str
    words: tuple[Located, ...]


def split_words(line: str) -> list[str]:
    """Not as a shell would: a backslash escapes inside any quotes, and # ends a word too."""
    words: list[list[str]] = [[]]
    quote, letters = "", iter(line)
    for letter in letters:
        if letter == "\\":
            words[-1].append(next(letters, ""))
        elif letter == quote or (not quote and letter in "'\""):
            quote = "" if quote else letter
        elif quote or letter not in "# \t\r":
            words[-1].append(letter)
        elif letter == "#":
            break
        else:
            words.append([])
    return [word for word in map("".join, words) if word]


def logical_lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """A backslash at the end joins lines before anything else, even in a comment."""
    number = 1
    for line in re.split(r"(?<!\\)\n", text.replace("\r\n", "\n")):
        if words := split_words(line.replace("\\\n", "").strip()):
            yield number, words
        number += line.count("\n") + 1


class Reader:
    def __init__(self, workspace: Path) -> None:
        self._workspace, self._budget, self._imports = workspace, MAX_BYTES, 0
        self.lines: list[Line] = []
        self.leftovers: list[Leftover] = []

    def read(self, path: Path, chain: tuple[Path, ...] = ()) -> None:
        is_inside = path.is_relative_to(self._workspace)
        shown = path.relative_to(self._workspace).as_posix() if is_inside else str(path)
        for number, (first, *rest) in logical_lines(self._text(path, shown)):
            location = Location(shown, number)
            command, _, config = first.partition(":")
            reason = ""
            if first in ("import", "try-import"):
                reason = self._import(first, rest, (*chain, path.resolve()), location)
            elif command not in BUILD_COMMANDS:
                reason = "is not for `bazel build`"
            elif rest:
                self.lines.append(
                    Line(command, config, tuple(Located(word, location) for word in rest))
                )
            if reason:
                self.leftovers.append(Leftover(" ".join((first, *rest)), location, reason))

    def _import(
        self, verb: str, rest: list[str], chain: tuple[Path, ...], location: Location
    ) -> str:
        """Gives the reason why not."""
        if len(rest) != 1 or "\0" in rest[0]:
            return "is broken: it must name one file"
        path = self._workspace / rest[0].removeprefix("%workspace%/")
        if not path.is_file():
            return "is broken: there is no such file" if verb == "import" else ""
        if path.resolve() in chain:
            return "is broken: the files import each other"
        self._imports += 1
        if self._imports > MAX_IMPORTS:
            raise ConfigError(f"this is past the limit of {MAX_IMPORTS} imports.", at=location)
        self.read(path, chain)
        return ""

    def _text(self, path: Path, shown: str) -> str:
        try:
            with path.open("rb") as file:
                content = file.read(self._budget + 1)
            self._budget -= len(content)
            if self._budget < 0:
                message = f"is past the limit of {MAX_BYTES:,} bytes in all."
                raise ConfigError(message, at=Location(shown))
            return content.decode("utf-8-sig")
        except OSError as error:
            raise ConfigError(f"cannot be read: {error.strerror}.", at=Location(shown)) from None
        except UnicodeDecodeError as error:
            message = f"is not UTF-8 (byte {error.start})."
            raise ConfigError(message, "Save it as UTF-8.", at=Location(shown)) from None
