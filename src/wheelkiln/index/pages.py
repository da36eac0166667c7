"""This module parses an index's pages, and tells them from others such as a sign-in page."""

import re
from datetime import datetime
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import pypi_simple
import requests
from packaging.utils import canonicalize_name

_PARSE_ERRORS = (
    ValueError,
    pypi_simple.UnsupportedContentTypeError,
    pypi_simple.UnsupportedRepoVersionError,
)
# The group is the text of a <title> or an <h1>.
_HEADING = re.compile(r"(?is)<(?:title|h1)\b[^>]*>([^<]*)")
# What comes before the name in a heading such as "Links for demo" or "Index of /simple/demo/".
_HEADING_PREFIX = re.compile(r"(?i)^.*\b(?:links|index|listing) (?:for|of) ")
_PASSWORD_FIELD = re.compile(r"(?i)type=.?password")
# Comments, and the tags that even a page with nothing on it may have.
_BOILERPLATE = re.compile(
    r"(?is)<!--.*?-->|<(?:!doctype|/?(?:html|head|title|body|ul|pre|br)\b|meta charset)[^>]*>"
)


class ListedFile(NamedTuple):
    """What an index says about one file. Only the JSON form of a page has sizes and times."""

    digests: dict[str, str]  # in hex, by the name of the algorithm
    size: int | None
    upload_time: datetime | None
    url: str = ""
    metadata_url: str = ""  # if the index serves a wheel's METADATA by itself


def parse_project_page(response: requests.Response, project: str) -> dict[str, ListedFile]:
    """Return the files on a project's page by name. Raise ValueError for any other page."""
    try:
        page = pypi_simple.ProjectPage.from_response(response, project)
    except _PARSE_ERRORS:
        raise ValueError("it is in no format of the simple API") from None

    # Any HTML parses, so the page must also show that it is this project's list.
    has_own_file = any(canonicalize_name(file.project or "") == project for file in page.packages)
    if not (has_own_file or page.repository_version or _is_empty_file_list(response.text, project)):
        raise ValueError("it is no list of files, and may be a sign-in page")

    files = {}
    for file in page.packages:
        metadata_url = file.metadata_url if file.has_metadata else ""
        listed = ListedFile(file.digests, file.size, file.upload_time, file.url, metadata_url)
        files[file.filename] = listed
    return files


def is_url_of_project(url: str, project: str) -> bool:
    """Return whether a URL's path ends in the project's name, as /simple/demo/ does for demo."""
    return _project_name_in_path(unquote(urlsplit(url).path)) == project


def is_root_page_without(response: requests.Response, project: str) -> bool:
    """Return whether a response is an index's list of projects, and `project` is not on it."""
    try:
        names = pypi_simple.IndexPage.from_response(response).projects
    except _PARSE_ERRORS:
        return False
    was_redirected = bool(response.history)
    if response.status_code != HTTPStatus.OK or was_redirected:
        return False
    return all(canonicalize_name(name) != project for name in names)


def _is_empty_file_list(html: str, project: str) -> bool:
    """Return whether a page with none of the project's files is still the project's list.

    It is if its heading names the project and it asks for no password, or if it has only markup.
    """
    for heading in _HEADING.findall(html):
        subject = _HEADING_PREFIX.sub("", heading.strip())
        if _project_name_in_path(subject) == project:
            return not _PASSWORD_FIELD.search(html)
    if not html.strip():
        return False
    content = _BOILERPLATE.sub("", html)
    return not content.strip()


def _project_name_in_path(path: str) -> str:
    """Return the normalised last directory of a path: demo for /simple/Demo/index.html."""
    directory = path.removesuffix("index.html").rstrip("/")
    _, _, last_part = directory.rpartition("/")
    return canonicalize_name(last_part)
