"""Tells a project's page on an index from any other answer, such as a sign-in page."""

import re
from datetime import datetime
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import pypi_simple
import requests
from packaging.utils import canonicalize_name

_UNSUPPORTED = (pypi_simple.UnsupportedContentTypeError, pypi_simple.UnsupportedRepoVersionError)
_HEADING = re.compile(r"(?is)<(?:title|h1)\b[^>]*>([^<]*)")
_OF_A_LIST = re.compile(r"(?i)^.*\b(?:links|index|listing) (?:for|of) ")
_BARE_MARKUP = re.compile(
    r"(?is)<!--.*?-->|<(?:!doctype|/?(?:html|head|title|body|ul|pre|br)\b|meta charset)[^>]*>"
)


class ListedFile(NamedTuple):
    """Only the JSON form of a page has sizes and times."""

    digests: dict[str, str]
    size: int | None
    uploaded: datetime | None


def files_on(answer: requests.Response, project: str) -> dict[str, ListedFile]:
    """Raises ValueError for anything but that project's list of files."""
    try:
        page = pypi_simple.ProjectPage.from_response(answer, project)
    except (ValueError, *_UNSUPPORTED):
        raise ValueError("it is in no format of the simple API") from None
    has_own = any(canonicalize_name(each.project or "") == project for each in page.packages)
    if not (has_own or page.repository_version or _is_empty_list(answer.text, project)):
        raise ValueError("it is no list of files, and may be a sign-in page")
    return {p.filename: ListedFile(p.digests, p.size, p.upload_time) for p in page.packages}


def names_project(url: str, project: str) -> bool:
    return _last_part(unquote(urlsplit(url).path)) == project


def lists_only_others(answer: requests.Response, project: str) -> bool:
    """Whether this is an index's list of projects, and `project` is not on it."""
    try:
        names = pypi_simple.IndexPage.from_response(answer).projects
    except (ValueError, *_UNSUPPORTED):
        return False
    is_list = answer.status_code == 200 and not answer.history
    return is_list and all(canonicalize_name(name) != project for name in names)


def _is_empty_list(html: str, project: str) -> bool:
    """It is headed as the project's list, or is a page with nothing on it."""
    headings = (_OF_A_LIST.sub("", text.strip()) for text in _HEADING.findall(html))
    if project in map(_last_part, headings):
        return not re.search(r"(?i)type=.?password", html)
    return bool(html.strip()) and not _BARE_MARKUP.sub("", html).strip()


def _last_part(path: str) -> str:
    return canonicalize_name(path.removesuffix("index.html").rstrip("/").rpartition("/")[2])
