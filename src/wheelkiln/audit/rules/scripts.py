"""Rules for entry_points.txt."""

import configparser
import re
from collections.abc import Iterator

from wheelkiln.audit.rules.findings import Finding

_SCRIPT_NAME = re.compile(r"[\w.-]+")


class _EntryPoints(configparser.ConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr  # Names are case-sensitive.


def script_findings(entry_points: bytes) -> Iterator[Finding]:
    groups = _EntryPoints(delimiters=("=",))
    try:
        groups.read_string(entry_points.decode(), "entry_points.txt")
    except (UnicodeError, configparser.Error) as error:
        reason = " ".join(str(error).split())
        yield Finding("entry-points", f"entry_points.txt is not a UTF-8 INI file: {reason}")
        return
    for group in filter(groups.has_section, ("console_scripts", "gui_scripts")):
        for name in groups[group]:
            if not _SCRIPT_NAME.fullmatch(name):
                way_out = "Use only letters, digits, dots, dashes and underscores."
                yield Finding("script-name", f"PyPI refuses the script name {name!r}. {way_out}")
