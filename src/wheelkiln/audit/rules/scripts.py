"""Checks a wheel's entry_points.txt."""

import configparser
import re
from collections.abc import Iterator

from wheelkiln.audit.rules.findings import Finding, Rule

ENTRY_POINTS = Rule("entry-points")
SCRIPT_NAME = Rule("script-name", only_for_pypi=True)

_VALID_SCRIPT_NAME = re.compile(r"[\w.-]+")


class _CaseSensitiveParser(configparser.ConfigParser):
    """An INI parser that keeps the case of keys, since that matters in an entry point's name."""

    def optionxform(self, optionstr: str) -> str:
        return optionstr


def check_entry_points(content: bytes) -> Iterator[Finding]:
    """Report an entry_points.txt that cannot be read, and script names that PyPI refuses."""
    groups = _CaseSensitiveParser(delimiters=("=",))
    try:
        groups.read_string(content.decode(), "entry_points.txt")
    except (UnicodeError, configparser.Error) as error:
        one_line = " ".join(str(error).split())
        yield Finding(ENTRY_POINTS, f"entry_points.txt is not a UTF-8 INI file: {one_line}")
        return

    for group in ("console_scripts", "gui_scripts"):
        if not groups.has_section(group):
            continue
        for name in groups[group]:
            if not _VALID_SCRIPT_NAME.fullmatch(name):
                hint = "Use only letters, digits, dots, dashes and underscores."
                yield Finding(SCRIPT_NAME, f"PyPI refuses the script name {name!r}. {hint}")
