"""Hides what is private in the values of settings: secrets, and this machine's directories."""

import re

HIDDEN = "***"

# MAX_TOKENS and TOKENIZER name no secret.
_SECRET_NAME = re.compile(r"(?i)token(?!s|iz)|secret|passw|credential|(^|[_.-]|api)key($|_)")
_ASSIGNED_NAME = re.compile(r"(?:-D)?(?P<name>[\w.-]+)=")
# It matches user:password in https://user:password@host.
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)")
# A path starts a word, follows a separator, or is joined to an option. A URL's // starts none.
_ABSOLUTE_PATH = re.compile(
    r"(?P<before>file://|(^|[\s=,:;@\"'\[])(-[ILBFT]|-i[a-z]+)?)(/(?!/)|~\w*/).*", re.DOTALL
)


def is_secret_name(name: str) -> bool:
    """Return whether a variable, a macro or an option of this name is likely to hold a secret."""
    return bool(_SECRET_NAME.search(name))


def is_private(text: str) -> bool:
    """Return whether a text holds a secret or an absolute path."""
    return without_paths(without_secrets(text)) != text


def hide_url_credentials(text: str) -> str:
    """Return the text with *** in place of the user and password of each URL in it."""
    return _URL_CREDENTIALS.sub(HIDDEN, text)


def without_secrets(text: str) -> str:
    """Return the text with *** for a URL's password, and for all after a name such as TOKEN=."""
    text = hide_url_credentials(text)
    for assigned in _ASSIGNED_NAME.finditer(text):
        if is_secret_name(assigned["name"]):
            return text[: assigned.end()] + HIDDEN
    return text


def without_paths(text: str) -> str:
    """Return the text with *** for its first absolute path and all after it: -I/a gives -I***.

    A path may hold any character, so nothing tells where it ends.
    """
    return _ABSOLUTE_PATH.sub(rf"\g<before>{HIDDEN}", text)
