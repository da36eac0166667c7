"""Takes one version's notes from RELEASE.md or CHANGELOG.md."""

import re
from pathlib import Path
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from wheelkiln.errors import ConfigError, Located, Location

_USUAL_FILES = ("RELEASE.md", "CHANGELOG.md")

_DATE = re.compile(r"(?<![\w.])(\d{4}-\d\d-\d\d|\d\d?\.\d\d?\.\d{4})(?![\w.])")
# A word that may be a version, such as v1.0 or 1.0.0-rc.1. "1.0 beta 2" is one too.
_VERSION_LIKE = re.compile(r"(?<![\w.])v?\d\w*([.+!-]\w+)*( (alpha|beta|rc) ?\d*\b)?")
_WORD = re.compile(r"[^\W\d_]+")
# What may precede the version in a heading that is about nothing else, as in "What's new in 1.0".
_LEADING_WORDS = re.compile("release[ds]?|version|v|change(s|log)|notes|what|s|new|in|for")
_UNRELEASED = re.compile(r"\W*(unreleased( changes)?|upcoming|next( release)?|in development)\W*")
# Empty lines and horizontal rules, which belong to neither of the sections that they part.
_SEPARATOR = re.compile(r" {0,3}([-*_=] *){3,}|\s*")


class _Heading(NamedTuple):
    """A heading in a Markdown file. Lines are counted from 0."""

    first_line: int
    body_line: int  # the line after it, or after its underline
    level: int
    version: Version | None = None  # the first that it names
    words_before: tuple[str, ...] = ()  # those before the version, such as a product's name
    is_plain: bool = False  # It surely opens a release, as "1.0 (today)" and "Unreleased" do.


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
            lines = (root / name).read_text(encoding="utf-8-sig").split("\n")
        except (OSError, UnicodeDecodeError) as error:
            raise ConfigError(f"cannot be read as UTF-8: {error}.", at=Location(name)) from None
        section = _find_section(lines, Version(version))
        if section is not None:
            return section
    message = f"has no heading with {version}."
    raise ConfigError(message, f"Add one: ## {version}", at=Location(names[0]))


def _find_section(lines: list[str], version: Version) -> str | None:
    """Return the text under the heading of a release, or None if it has no heading."""
    # In "Step 1" or "May 1", the number is no version, unless the project counts that way.
    headings = _list_headings(lines, allows_bare_numbers=len(version.release) == 1)
    releases = _select_release_headings(headings)
    matches = [heading for heading in releases if heading.version == version]
    if not matches:
        return None
    plain_matches = [heading for heading in matches if heading.is_plain]
    start = (plain_matches or matches)[0]

    body = lines[start.body_line : _find_end(lines, start, headings, releases)]
    while body and _SEPARATOR.fullmatch(body[-1]):
        body.pop()
    return "\n".join(body).strip()


def _select_release_headings(headings: list[_Heading]) -> list[_Heading]:
    """Return the headings that open a release.

    One with other words beside its version, such as "Support for Foo 1.0", opens none inside
    another release. The exception is one worded like that release's: "Foo 1.0.1" in "Foo 1.0".
    """
    releases = []
    enclosing: _Heading | None = None
    for heading in headings:
        if enclosing and heading.level <= enclosing.level:
            enclosing = None
        if heading.is_plain:
            opens_release = True
        elif heading.version is None:
            opens_release = False
        elif enclosing:
            opens_release = bool(heading.words_before) and (
                heading.words_before == enclosing.words_before
            )
        else:
            opens_release = True
        if opens_release:
            releases.append(heading)
            enclosing = heading
    return releases


def _find_end(
    lines: list[str], start: _Heading, headings: list[_Heading], releases: list[_Heading]
) -> int:
    """Return the line at which the release under `start` ends.

    That is the next release, whatever its level, or else a heading that is not one of its parts.
    """
    later_headings = headings[headings.index(start) + 1 :]
    if not later_headings:
        return len(lines)
    # Some generators give "1.0.1" the level of its own parts, such as "Fixes".
    has_introduction = any(map(str.strip, lines[start.body_line : later_headings[0].first_line]))
    is_below_other_releases = any(release.level < start.level for release in releases)
    has_parts_on_its_level = later_headings[0].level == start.level and (
        is_below_other_releases or not has_introduction
    )

    for heading in later_headings:
        is_other_release = heading in releases and heading.version != start.version
        is_on_its_level = heading.level == start.level and not has_parts_on_its_level
        if is_other_release or is_on_its_level or heading.level < start.level:
            return heading.first_line
    return len(lines)


def _list_headings(lines: list[str], *, allows_bare_numbers: bool) -> list[_Heading]:
    """Return the headings that are not inside a code block, a list or a quotation."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().parse("\n".join(lines))
    headings = []
    for position, token in enumerate(tokens):
        if token.type != "heading_open" or token.level or not token.map:
            continue
        first_line, body_line = token.map
        title = ""
        for part in tokens[position + 1].children or ():
            if part.type in ("text", "code_inline"):
                title += part.content
            elif part.type in ("softbreak", "hardbreak"):
                # Only the line above an underline is meant as the title.
                title = ""
                first_line += 1
        heading = _Heading(first_line, body_line, level=int(token.tag.removeprefix("h")))
        headings.append(_read_title(heading, title, allows_bare_numbers=allows_bare_numbers))
    return headings


def _read_title(heading: _Heading, title: str, *, allows_bare_numbers: bool) -> _Heading:
    """Return a heading with what its title says about a release."""
    title = _DATE.sub("", title.lower())
    if _UNRELEASED.fullmatch(title):
        return heading._replace(is_plain=True)
    for match in _VERSION_LIKE.finditer(title):
        if match[0].isdigit() and not allows_bare_numbers:
            continue
        try:
            version = Version(match[0].replace(" ", ""))
        except InvalidVersion:
            continue
        words_before = tuple(_WORD.findall(title[: match.start()]))
        has_subject = not all(_LEADING_WORDS.fullmatch(word) for word in words_before)
        runs_on = bool(_WORD.match(title[match.end() :].lstrip()))
        is_plain = not has_subject and not runs_on
        return heading._replace(version=version, words_before=words_before, is_plain=is_plain)
    return heading
