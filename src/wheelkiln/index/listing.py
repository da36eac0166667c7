"""Reads which files an index has, and with which digests."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import pypi_simple
import requests
from twine.utils import DEFAULT_REPOSITORY

from wheelkiln import console, http
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.index import pages
from wheelkiln.index.destination import Destination, is_pypi
from wheelkiln.index.uploader import Uploader

Digests = dict[str, str]
_NOT_THERE = (404, 410)


class Listing:
    def __init__(self, uploader: Uploader, destination: Destination) -> None:
        self._uploader = uploader
        self._session = http.HomeSession(destination.timeout, also_retried=(429,))
        self._session.headers.update(
            {"Accept": pypi_simple.ACCEPT_JSON_PREFERRED, "Cache-Control": "max-age=0"}
        )
        self._session.verify = uploader.settings.cacert or True
        given = urlsplit(destination.index_url)
        if given.username:
            self._session.auth = (unquote(given.username), unquote(given.password or ""))
            console.conceal(given.password or given.username, unquote(given.password or ""))
        named = http.without_credentials(destination.index_url).rstrip("/")
        self.url = f"{named}/" if named else self._discover()

    def files(self, project: str) -> dict[str, pages.ListedFile] | None:
        """None if the index says that it has no project of this normalised name."""
        url = f"{self.url}{project}/"
        answer = self._get(url)
        if answer.is_redirect and self._sends_on(answer, project):
            return None
        is_at_page = pages.names_project(answer.url, project)
        if is_at_page and answer.status_code in _NOT_THERE:
            return None
        if answer.status_code != 200:
            raise _unreadable(url, answer)
        try:
            files = pages.files_on(answer, project)
        except ValueError as error:
            raise _unreadable(url, answer, str(error)) from None
        if not (files or is_at_page):
            raise _unreadable(url, answer)
        return files

    def _sends_on(self, redirect: requests.Response, project: str) -> bool:
        """An index that lacks a project may send its reader on to PyPI, or to a mirror of it."""
        target = urljoin(redirect.url, redirect.headers["Location"])
        if not pages.names_project(target, project):
            return False
        is_to_pypi = http.origin(target) == http.origin(pypi_simple.PYPI_SIMPLE_ENDPOINT)
        return is_to_pypi or pages.lists_only_others(self._get(self.url), project)

    @staticmethod
    def has_digest(path: Path, digests: Digests) -> bool:
        for algorithm in ("sha256", *sorted(hashlib.algorithms_guaranteed & digests.keys())):
            if algorithm in digests:
                with path.open("rb") as file:
                    found = hashlib.file_digest(file, algorithm).hexdigest()
                return found == digests[algorithm].lower()
        message = f"The index has {path.name} but gives no digest, so it cannot be compared."
        raise WheelkilnError(message, "Compare it by hand, and leave it out of the command.")

    def _discover(self) -> str:
        upload = self._uploader.url
        if is_pypi(upload):
            is_main = http.origin(upload) == http.origin(DEFAULT_REPOSITORY)
            return pypi_simple.PYPI_SIMPLE_ENDPOINT if is_main else urljoin(upload, "/simple/")
        if urlsplit(upload).path.rstrip("/").endswith(("/simple", "/+simple")):
            message = f"{upload} is a URL that pip reads, and uploads usually go to another."
            hint = "Leave out its last part. If it does take uploads, give it as --index-url too."
            raise ConfigError(message, hint)
        unclear = []
        for url in _usual_urls(upload):
            if (answer := self._get(url)).status_code == 200:
                return url
            if answer.is_redirect or _is_busy(answer):
                raise _unreadable(url, answer)
            if answer.status_code in (401, 403):
                unclear.append(_unreadable(url, answer))
        if unclear:
            raise unclear[0]
        message = f"No list of files was found beside {upload}, so nothing can be compared."
        raise ConfigError(message, "Name the URL that pip would use: --index-url URL")

    def _get(self, url: str) -> requests.Response:
        is_home = http.origin(url) == http.origin(self._uploader.url)
        self._session.cert = self._uploader.settings.client_cert if is_home else None
        try:
            answer = self._session.get(url)
            if answer.status_code in (401, 403) and is_home and not self._session.auth:
                self._session.auth = self._uploader.credentials()
                answer = self._session.get(url)
        except requests.RequestException as error:
            raise WheelkilnError(f"{url} cannot be read: {http.cause(error)}") from None
        return answer


def _is_busy(answer: requests.Response) -> bool:
    return answer.status_code == 429 or answer.status_code >= 500


def _unreadable(url: str, answer: requests.Response, fault: str = "") -> WheelkilnError:
    hint = "Name the index's simple API with --index-url, with credentials if it needs them."
    if _is_busy(answer):
        fault, hint = f"it keeps answering {answer.status_code}", "Run the command again later."
    elif answer.status_code in (401, 403):
        fault = f"it answers {answer.status_code} {answer.reason}"
    elif answer.is_redirect or (answer.history and not fault):
        target = urlsplit(urljoin(answer.url, answer.headers.get("Location", "")))
        fault = f"it redirects to {target.hostname}{target.path}, which may be a sign-in page"
    fault = console.printable(fault or f"it answers {answer.status_code} {answer.reason}")
    return WheelkilnError(f"The index cannot be read at {url}: {fault}.", hint)


def _usual_urls(upload_url: str) -> Iterator[str]:
    """As with pypiserver, devpi, and indexes that follow PyPI's layout."""
    base = upload_url.rstrip("/") + "/"
    yield from (f"{base}simple/", f"{base}+simple/")
    if base.endswith("/legacy/"):
        yield urljoin(base, "../simple/")
