"""Searches a file's content for private keys, tokens, and passwords in URLs."""

import re
from collections.abc import Iterator
from typing import IO

from wheelkiln.credentials import SETTINGS_NAMES

_ASSIGNED_SECRET = re.compile(rb"(?i)(_auth|token|secret|password|key)\w*\s*=\s*[\"']?[^\s$\"']")
_KEY_MARK = b"PRIVATE KEY"
_KEY_HEADER = rb"-----BEGIN (?:[A-Z0-9]+ ){0,3}PRIVATE KEY(?: BLOCK)?-----"
# Code that parses keys has the header too, so a key is the header with something after it.
_PRIVATE_KEY = re.compile(
    # In a file of its own, whole lines lead to the footer.
    rb"(?:^|\xef\xbb\xbf)" + _KEY_HEADER + rb"\r?\n(?:[\w+/=-]+\r?\n){1,8}-----END"
    # In JSON, source code or a binary, the lines may be escaped, quoted or indented. Fields such
    # as "Proc-Type: 4,ENCRYPTED" may come before the first whole line of base64.
    rb"|"
    + _KEY_HEADER
    + rb"(?:\\[rn]|[\s\"'\\+,]|b[\"']|[A-Z][\w-]{2,20}: [^\r\n\\]{1,80}+){1,80}+"
    rb"[A-Za-z0-9+/]{60}",
    re.MULTILINE,
)
# The tokens with which a project is published, by how they start. Each has a fixed form.
_TOKENS = {
    b"pypi-Ag": re.compile(rb"pypi-Ag[\w-]{80}"),
    b"ghp_": re.compile(rb"ghp_[A-Za-z0-9]{36}\b"),
    b"gho_": re.compile(rb"gho_[A-Za-z0-9]{36}\b"),
    b"github_pat_": re.compile(rb"github_pat_\w{82}\b"),
    b"glpat-": re.compile(rb"glpat-[\w-]{20}"),
}
# An example in a manual, such as glpat-xxxxxxxxxxxxxxxxxxxx, has fewer than a random token.
_FEWEST_DISTINCT_CHARACTERS = 12
# This is more than the pattern needs, so a key is found across the border of two chunks.
_OVERLAP_BYTES = 1024
_CHUNK_BYTES = 1 << 20

_URL_WITH_LOGIN = re.compile(
    r"(?P<scheme>[a-z][a-z0-9]*)://(?P<user>[^\s/:@\"']*)(?::(?P<password>[^\s/\"']*))?@",
    re.IGNORECASE,
)
_FETCH_SCHEMES = ("http", "https", "ftp", "sftp", "ssh", "git", "svn")
# What stands for a password without being one: a variable, a placeholder, or the word itself.
_PLACEHOLDER = re.compile(r"[$%{<].*|\*+|\.+|pass(w(or)?d)?", re.IGNORECASE)
# A forge takes a token in place of the user's name. Real names are shorter.
_SHORTEST_TOKEN = 20


class SecretFinder:
    """Looks for a secret in a file that is fed to it piece by piece, in constant memory."""

    def __init__(self, path: str) -> None:
        self.found: str | None = None  # the kind of secret, such as "a private key"
        self._is_settings_file = path.rpartition("/")[2] in SETTINGS_NAMES
        self._overlap = b""

    def feed(self, chunk: bytes) -> None:
        """Search the next piece of the file."""
        if self.found:
            return
        window = self._overlap + chunk
        # The plain search is many times as fast as the pattern, and rarely finds anything.
        if _KEY_MARK in window and _PRIVATE_KEY.search(window):
            self.found = "a private key"
        elif self._is_settings_file and _ASSIGNED_SECRET.search(window):
            self.found = "a password or token"
        elif b"\0" not in window and _has_token(window):  # Binaries would take too long.
            self.found = "an access token"
        self._overlap = window[-_OVERLAP_BYTES:]


def _has_token(text: bytes) -> bool:
    """Return whether a text holds an access token of PyPI, GitHub or GitLab."""
    for start, pattern in _TOKENS.items():
        for token in pattern.findall(text):
            if len(set(token.removeprefix(start))) >= _FEWEST_DISTINCT_CHARACTERS:
                return True
    return False


def find_secret(path: str, file: IO[bytes], start: bytes = b"") -> str | None:
    """Return the kind of secret that a file holds, or None. `start` is what was read of it."""
    finder = SecretFinder(path)
    finder.feed(start)
    while chunk := file.read(_CHUNK_BYTES):
        finder.feed(chunk)
    return finder.found


def lines_with_passwords(text: str) -> Iterator[int]:
    """Yield the number of each line in which a URL to fetch from has a password or a token.

    Other URLs do not count, such as that of a database for tests.
    """
    for number, line in enumerate(text.splitlines(), 1):
        logins = _URL_WITH_LOGIN.finditer(line) if "://" in line else ()
        if any(each["scheme"].lower() in _FETCH_SCHEMES and _has_password(each) for each in logins):
            yield number


def _has_password(login: re.Match[str]) -> bool:
    """Return whether the part of a URL before its @ holds a real password or token."""
    if login["password"]:
        return not _PLACEHOLDER.fullmatch(login["password"])
    is_http = login["scheme"].lower() in ("http", "https")
    user = login["user"]
    return is_http and len(user) >= _SHORTEST_TOKEN and not _PLACEHOLDER.fullmatch(user)
