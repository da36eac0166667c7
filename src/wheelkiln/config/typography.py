"""Finds the quotes, dashes and spaces that web pages and word processors put in place of ASCII."""

import re

from wheelkiln.errors import ConfigError, Located

# These are the curly and low quotes, guillemets, primes, the acute accent and full-width quotes.
QUOTES = "\u2018-\u201f\u00ab\u00bb\u2039\u203a\u2032\u2033\u00b4\uff02\uff07"
# These are the hyphens and dashes of Unicode, and its minus signs.
DASHES = "\u2010-\u2015\u2212\ufe63\uff0d"
# These are the no-break and fixed-width spaces, the soft hyphen, and the marks that have no width.
_INVISIBLE = "\u00a0\u00ad\u2000-\u200b\u200e\u200f\u202a-\u202f\u2060\ufeff"

# A quote or dash in the middle of a word may be part of a file's name, so only edges count.
_PASTED = (
    (f"[{_INVISIBLE}]", "an invisible character", "Remove it, or type a plain space."),
    (f"(?<![^\\s=])[{QUOTES}]|[{QUOTES}](?!\\S)", "a curly quote", 'Type a straight one: "'),
    (f"(?<![^\\s=,-])[{DASHES}](?!\\s)", "a typographic dash", "Type a hyphen, or two: -"),
)
_STRING_LITERAL = r'"(?:\\.|[^"\\])*"'


def refuse_pasted_characters(text: Located) -> None:
    """Raise ConfigError if text has such a character. Inside a C string, any may be meant."""
    if text.text.isascii():
        return
    outside_strings = re.sub(_STRING_LITERAL, '""', text.text)
    for pattern, name, hint in _PASTED:
        match = re.search(pattern, outside_strings)
        if match:
            message = f"{text.text!r} has {name}, U+{ord(match.group()):04X}."
            raise ConfigError(message, hint, at=text.location)
