"""Takes one version's notes from RELEASE.md or CHANGELOG.md."""

import re
from collections.abc import Iterator
from pathlib import Path

from wheelkiln.errors import ConfigError, Located, Location

_USUAL_FILES = ("RELEASE.md", "CHANGELOG.md")


def release_notes(root: Path, configured: Located | None, version: str) -> str:
    """Nothing for a project without such a file. One that has it must have this version in it."""
    names = [configured.text] if configured else [n for n in _USUAL_FILES if (root / n).exists()]
    for name in names:
        try:
            lines = (root / name).read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeDecodeError) as error:
            raise ConfigError(f"cannot be read as UTF-8: {error}.", at=Location(name)) from None
        if (section := _section(lines, version)) is not None:
            return section
    if names:
        message = f"has no heading with {version}."
        raise ConfigError(message, f"Add one: ## {version}", at=Location(names[0]))
    return ""


def _section(lines: list[str], version: str) -> str | None:
    # 1.0 is not 1.0.1, 1.0rc1 or 11.0.
    is_meant = re.compile(rf"(?<![\w.])[vV]?{re.escape(version)}(?![\w+]|[.-]\w)").search
    headings = list(_headings(lines))
    for start, body, level, title in headings:
        if is_meant(re.sub(r"\]\(.*?\)", "]", title)):
            ends = (at for at, _, other, _ in headings if at > start and other <= level)
            return "\n".join(lines[body : next(ends, len(lines))]).strip()
    return None


def _headings(lines: list[str]) -> Iterator[tuple[int, int, int, str]]:
    """Each with its line, the line after it, its level and its text."""
    is_code = False
    for number, line in enumerate(lines):
        is_code ^= line.lstrip().startswith(("```", "~~~"))
        if is_code:
            continue
        if hashes := re.match(r"(#{1,6})\s", line):
            yield number, number + 1, len(hashes[1]), line
        elif number and re.fullmatch(r"={3,}\s*|-{3,}\s*", line) and lines[number - 1].strip():
            yield number - 1, number + 1, 1 + line.startswith("-"), lines[number - 1]
