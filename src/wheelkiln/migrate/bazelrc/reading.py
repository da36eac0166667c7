"""Splits a .bazelrc and the files that it imports into lines of words."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wheelkiln.errors import ConfigError, Located, Location
from wheelkiln.migrate.bazelrc.privacy import SharedFiles, hide_secrets

# Both limits are for a .bazelrc together with all that it imports.
MAX_BYTES = 1 << 20
MAX_IMPORTS = 200
# The commands whose lines count for `bazel build`. Bazel applies them in this order, whatever
# their order in the file.
BUILD_COMMANDS = ("always", "common", "build")

_UNESCAPED_NEWLINE = re.compile(r"(?<!\\)\n")


class Leftover(NamedTuple):
    """A line or an option of a .bazelrc that is not converted."""

    text: str
    location: Location
    reason: str  # the end of a sentence about the text, such as "has no meaning here"


class Line(NamedTuple):
    """A line of options, such as `build:cuda --copt=-O2`."""

    command: str  # one of BUILD_COMMANDS
    config: str  # the name after the colon, which is empty on a line that always applies
    words: tuple[Located, ...]


class Bazelrc(NamedTuple):
    """A .bazelrc with its imports followed: the lines that count for a build, and the others."""

    lines: list[Line]
    leftovers: list[Leftover]


def read_bazelrc(file: Path) -> Bazelrc:
    """Read a .bazelrc and the shared files that it imports. Its directory is %workspace%."""
    file = file.absolute()
    reader = _Reader(workspace=file.parent)
    reader.read(file, importers=())
    return Bazelrc(reader.lines, reader.leftovers)


class _Reader:
    """Gathers the lines of a .bazelrc and of its imports, within the limits for all of them."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._shared_files = SharedFiles(workspace)
        self._bytes_left = MAX_BYTES
        self._import_count = 0
        self.lines: list[Line] = []
        self.leftovers: list[Leftover] = []

    def read(self, path: Path, importers: tuple[Path, ...]) -> None:
        """Add one file's lines. `importers` are the files whose imports led to it."""
        if path.is_relative_to(self._workspace):
            shown_name = path.relative_to(self._workspace).as_posix()
        else:
            shown_name = str(path)

        for number, words in _split_lines(self._read_text(path, shown_name)):
            location = Location(shown_name, number)
            first_word, *arguments = words
            command, _, config = first_word.partition(":")
            if first_word in ("import", "try-import"):
                self._follow_import(words, location, (*importers, path.resolve()))
            elif command not in BUILD_COMMANDS:
                self._leave_out(words, location, "is not for `bazel build`")
            elif arguments:
                located_words = tuple(Located(word, location) for word in arguments)
                self.lines.append(Line(command, config, located_words))

    def _follow_import(
        self, words: list[str], location: Location, importers: tuple[Path, ...]
    ) -> None:
        """Read the file that an `import` or `try-import` line names, or record why it is not read.

        `importers` are the files that are being read, which it must not be one of.
        """
        verb, *arguments = words
        if len(arguments) != 1 or "\0" in arguments[0]:
            self._leave_out(words, location, "is broken: it must name one file")
            return
        path = self._workspace / arguments[0].removeprefix("%workspace%/")
        if not path.is_file():
            if verb == "import":  # try-import allows that.
                self._leave_out(words, location, "is broken: there is no such file")
            return
        reason_to_skip = self._shared_files.reason_to_skip(path)
        if reason_to_skip:
            self.leftovers.append(Leftover(" ".join(words), location, reason_to_skip))
            return
        if path.resolve() in importers:
            self._leave_out(words, location, "is broken: the files import each other")
            return
        self._import_count += 1
        if self._import_count > MAX_IMPORTS:
            raise ConfigError(f"this is past the limit of {MAX_IMPORTS} imports.", at=location)
        self.read(path, importers)

    def _leave_out(self, words: list[str], location: Location, reason: str) -> None:
        """Record that a whole line is not converted, and why."""
        self.leftovers.append(Leftover(hide_secrets(" ".join(words)), location, reason))

    def _read_text(self, path: Path, shown_name: str) -> str:
        """Return a file's text, and count it against the limit. An error calls it `shown_name`."""
        location = Location(shown_name)
        try:
            with path.open("rb") as file:
                content = file.read(self._bytes_left + 1)  # One more shows that it is too long.
        except OSError as error:
            raise ConfigError(f"cannot be read: {error.strerror}.", at=location) from None

        self._bytes_left -= len(content)
        if self._bytes_left < 0:
            raise ConfigError(f"is past the limit of {MAX_BYTES:,} bytes in all.", at=location)
        try:
            return content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            message = f"is not UTF-8 (byte {error.start})."
            raise ConfigError(message, "Save it as UTF-8.", at=location) from None


def _split_lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the words of each line that has any.

    A backslash at the end joins a line to the next before anything else, even in a comment.
    """
    number = 1
    for line in _UNESCAPED_NEWLINE.split(text.replace("\r\n", "\n")):
        joined_line = line.replace("\\\n", "")
        words = _split_words(joined_line.strip())
        if words:
            yield number, words
        number += line.count("\n") + 1


def _split_words(line: str) -> list[str]:
    """Split a line into words as Bazel does, without its quotes and its comment.

    A shell does it otherwise: here a backslash escapes inside any quotes, and # starts a
    comment even in the middle of a word.
    """
    words = []
    current_word: list[str] = []
    open_quote = None
    characters = iter(line)
    for character in characters:
        if character == "\\":
            current_word.append(next(characters, ""))
        elif character == open_quote:
            open_quote = None
        elif open_quote:
            current_word.append(character)
        elif character in "'\"":
            open_quote = character
        elif character == "#":
            break
        elif character in " \t\r":
            words.append("".join(current_word))
            current_word = []
        else:
            current_word.append(character)
    words.append("".join(current_word))
    return [word for word in words if word]
