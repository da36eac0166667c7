"""Reads the .gitignore files of a project that is in no repository, as git would.

git need not be installed there. Patterns and paths are matched as bytes, as git matches them.
"""

import codecs
import os
import re
from pathlib import Path
from typing import NamedTuple

from wheelkiln.files import read_input

# One element of a pattern. A ** spans directories only if it is a whole part of the path.
_TOKEN = re.compile(
    rb"(?P<any_directories>(?<![^/])\*\*+/)"
    rb"|(?P<anything>(?<![^/])\*\*+\Z)"
    rb"|(?P<star>\*+)"
    rb"|(?P<one>\?)"
    rb"|\[(?P<negation>[!^]?+)(?P<set>\]?+(?:\[:\w*:\]|\\.|[^\]\\])*+)\]"
    rb"|(?P<literal>\\.|[^\[\\])"
    rb"|(?P<unfinished>.)",
    re.DOTALL,
)
_REGEX_BY_WILDCARD = {
    "any_directories": rb"(?:.*/)?",
    "anything": rb".*",
    "star": rb"[^/]*",
    "one": rb"[^/]",
    "unfinished": rb"(?!)",  # To git, a pattern with an open [ or a final \ matches nothing.
}
# One element between [ and ]: a class such as [:digit:], a range, or one character.
_SET_ITEM = re.compile(rb"\[:(?P<class>\w*):\]|(?P<first>\\?.)(?:-(?P<last>\\?.))?", re.DOTALL)
_RANGES_BY_CLASS = {
    b"alnum": rb"0-9A-Za-z",
    b"alpha": rb"A-Za-z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9A-Fa-f",
}
# All of a line but its final spaces. One with a backslash before it belongs to the pattern.
_WITHOUT_FINAL_SPACES = re.compile(rb"(?: *(?:\\.?|[^ \\]))*", re.DOTALL)


class _Pattern(NamedTuple):
    """One line of a .gitignore."""

    regex: re.Pattern[bytes]  # for a path that is relative to the file's directory
    is_negated: bool
    is_for_directories: bool


class Gitignores:
    """The .gitignore files in and below `root`. Each is read when a path first needs it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._patterns_by_directory: dict[str, list[_Pattern]] = {}
        self._is_ignored_by_path = {"": False}
        # The ignored paths that were asked about, without those inside an ignored directory.
        self.matched: set[str] = set()

    def ignores(self, path: str) -> bool:
        """Return whether git would ignore a path. Nothing in an ignored directory comes back."""
        if path not in self._is_ignored_by_path:
            is_ignored = self.ignores(path.rpartition("/")[0])
            if not is_ignored and self._is_matched(path):
                is_ignored = True
                self.matched.add(path)
            self._is_ignored_by_path[path] = is_ignored
        return self._is_ignored_by_path[path]

    def _is_matched(self, path: str) -> bool:
        """Return whether the last pattern that matches, in the nearest file, ignores a path."""
        directory = path
        while directory:
            directory = directory.rpartition("/")[0]
            from_directory = os.fsencode(path.removeprefix(directory).lstrip("/"))
            for pattern in reversed(self._patterns_in(directory)):
                if not pattern.regex.fullmatch(from_directory):
                    continue
                if not pattern.is_for_directories or self._is_directory(path):
                    return not pattern.is_negated
        return False

    def _is_directory(self, path: str) -> bool:
        """Return whether a path is a directory to git, for which a symlink is always a file."""
        return os.path.isdir(self._root / path) and not os.path.islink(self._root / path)

    def _patterns_in(self, directory: str) -> list[_Pattern]:
        """Return the patterns of a directory's .gitignore. git follows no symlink to one."""
        if directory not in self._patterns_by_directory:
            shown_as = os.path.join(directory, ".gitignore")
            file = self._root / shown_as
            is_there = os.path.isfile(file) and not os.path.islink(file)
            content = read_input(file, shown_as) if is_there else b""
            self._patterns_by_directory[directory] = _parse(content)
        return self._patterns_by_directory[directory]


def _parse(content: bytes) -> list[_Pattern]:
    """Return the patterns in the content of a .gitignore."""
    patterns = []
    for line in content.removeprefix(codecs.BOM_UTF8).split(b"\n"):
        trimmed = _WITHOUT_FINAL_SPACES.match(line.removesuffix(b"\r"))
        assert trimmed
        text = trimmed[0]
        if not text or text.startswith(b"#"):
            continue
        glob = text.removeprefix(b"!").removesuffix(b"/")
        if b"/" not in glob:  # It matches at any depth.
            glob = b"**/" + glob
        regex = b"".join(map(_translate_token, _TOKEN.finditer(glob.removeprefix(b"/"))))
        pattern = _Pattern(
            re.compile(regex, re.DOTALL),
            is_negated=text.startswith(b"!"),
            is_for_directories=text.endswith(b"/"),
        )
        patterns.append(pattern)
    return patterns


def _translate_token(token: re.Match[bytes]) -> bytes:
    """Return the regular expression for one element of a pattern."""
    if token.lastgroup in _REGEX_BY_WILDCARD:
        return _REGEX_BY_WILDCARD[token.lastgroup]
    if token["literal"]:
        return re.escape(token["literal"][-1:])

    ranges = b""
    for item in _SET_ITEM.finditer(token["set"]):
        if item["first"]:
            first = item["first"][-1]
            last = item["last"][-1] if item["last"] else first
            ranges += rb"\x%02x-\x%02x" % (first, max(first, last))
        elif item["class"] in _RANGES_BY_CLASS:
            ranges += _RANGES_BY_CLASS[item["class"]]
        else:
            return _REGEX_BY_WILDCARD["unfinished"]
    negation = b"^" if token["negation"] else b""
    return b"(?!/)[" + negation + ranges + b"]"
