"""Takes one version's notes from RELEASE.md or CHANGELOG.md."""

import re
from pathlib import Path
from typing import NamedTuple

from wheelkiln.errors import ConfigError, Located, Location

_USUAL_FILES = ("RELEASE.md", "CHANGELOG.md")


class _Heading(NamedTuple):
    """A heading in a Markdown file. Lines are counted from 0."""

    first_line: int
    body_line: int  # the line after it, or after its underline
    level: int
    title: str


def release_notes(root: Path, configured: Located | None, version: str) -> str:
    """Return a version's section of the notes file, which `configured` names if it is given.

    A project without such a file has no notes. One that has it must have this version in it.
    """
    if configured:
        names = [configured.text]
    else:
        names = [name for name in _USUAL_FILES if (root / name).exists()]
    if not names:
        return ""
    for name in names:
        try:
            lines = (root / name).read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeDecodeError) as error:
            raise ConfigError(f"cannot be read as UTF-8: {error}.", at=Location(name)) from None
        section = _find_section(lines, version)
        if section is not None:
            return section
    message = f"has no heading with {version}."
    raise ConfigError(message, f"Add one: ## {version}", at=Location(names[0]))


def _find_section(lines: list[str], version: str) -> str | None:
    """Return the text under the first heading that names the version, or None if none does."""
    # 1.0 is not 1.0.1, 1.0rc1 or 11.0.
    pattern = re.compile(rf"(?<![\w.])[vV]?{re.escape(version)}(?![\w+]|[.-]\w)")
    headings = _list_headings(lines)
    for position, heading in enumerate(headings):
        title_without_urls = re.sub(r"\]\(.*?\)", "]", heading.title)
        if not pattern.search(title_without_urls):
            continue
        end = len(lines)
        for later in headings[position + 1 :]:
            if later.level <= heading.level:
                end = later.first_line
                break
        return "\n".join(lines[heading.body_line : end]).strip()
    return None


def _list_headings(lines: list[str]) -> list[_Heading]:
    """Return the headings outside code blocks, whether they start with # or are underlined."""
    headings = []
    is_in_code = False
    for number, line in enumerate(lines):
        if line.lstrip().startswith(("```", "~~~")):
            is_in_code = not is_in_code
        if is_in_code:
            continue
        hashes = re.match(r"(#{1,6})\s", line)
        line_above = lines[number - 1] if number else ""
        if hashes:
            headings.append(_Heading(number, number + 1, len(hashes[1]), line))
        elif line_above.strip() and re.fullmatch(r"={3,}\s*|-{3,}\s*", line):
            level = 1 if line.startswith("=") else 2
            headings.append(_Heading(number - 1, number + 1, level, line_above))
    return headings
