"""Reports secrets in a wheel or an sdist, whichever backend made it. None is ever printed."""

import re
from collections.abc import Iterator

from wheelkiln.audit.rules.findings import Finding, Rule
from wheelkiln.audit.secretsearch import lines_with_passwords
from wheelkiln.credentials import is_secret_by_name

SECRET = Rule("secret")
PASSWORD = Rule("password")

# The files at the top of an sdist, or near it, that may name a requirement or an index by its URL.
_PACKAGING_FILE = re.compile(
    r"PKG-INFO|pyproject\.toml|setup\.(py|cfg)|tox\.ini|Pipfile|pip\.conf|uv\.toml|\.gitmodules"
    r"|[^/]+\.lock|pylock[^/]*\.toml|environment\.ya?ml|wheelkiln\.ya?ml|configs/[^/]+\.ya?ml"
    r"|([^/]+/)?[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]+"
)
_METADATA_FILE = re.compile(r"PKG-INFO|[^/]+\.dist-info/METADATA")


def check_member(member: str, size: int, secret: str | None) -> Iterator[Finding]:
    """Report a member in which a `secret` was found, or whose name says that it holds one.

    `member` is its path in a wheel, or below the top directory of an sdist.
    """
    if secret:
        yield Finding(SECRET, f"{member} holds {secret}.", member=member)
    elif size and is_secret_by_name(member):
        yield Finding(SECRET, f"{member} is named like a file of secrets.", member=member)


def is_packaging_file(member: str) -> bool:
    """Return whether a member of an sdist is one in which `check_urls` should look."""
    return bool(_PACKAGING_FILE.fullmatch(member))


def check_urls(member: str, content: bytes) -> Iterator[Finding]:
    """Report each line of a metadata or packaging file that has a password in a URL."""
    text = content.decode(errors="replace")
    if _METADATA_FILE.fullmatch(member):
        # The readme follows the first empty line. Its examples may well show made-up logins.
        text = re.split(r"\r?\n\r?\n", text, maxsplit=1)[0]
    for line in lines_with_passwords(text):
        message = (
            f"Line {line} of {member} has a password or token in a URL."
            " Take it out: installers can read it from .netrc or a keyring."
        )
        yield Finding(PASSWORD, message, member=member)
