"""Reads which files an index has, and with which digests."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import pypi_simple
import requests
from packaging.utils import canonicalize_name
from twine.utils import DEFAULT_REPOSITORY

from wheelkiln import console, http
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.index.destination import Destination, is_pypi
from wheelkiln.index.uploader import Uploader

Digests = dict[str, str]
_UNSUPPORTED = (pypi_simple.UnsupportedContentTypeError, pypi_simple.UnsupportedRepoVersionError)


class Listing:
    def __init__(self, uploader: Uploader, destination: Destination) -> None:
        self._uploader = uploader
        self._session = http.HomeSession(destination.timeout)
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

    def files(self, project: str) -> dict[str, Digests]:
        answer = self._get(f"{self.url}{canonicalize_name(project)}/")
        # An index that lacks a project may send its reader on to PyPI.
        if answer.status_code == 404 or 300 <= answer.status_code < 400:
            return {}
        try:
            answer.raise_for_status()
            page = pypi_simple.ProjectPage.from_response(answer, project)
        except (requests.HTTPError, ValueError, *_UNSUPPORTED) as error:
            hint = "Name the index's simple API with --index-url."
            raise WheelkilnError(f"The index cannot be read: {error}", hint) from None
        return {package.filename: package.digests for package in page.packages}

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
        for url in _usual_urls(upload):
            if self._get(url).status_code == 200:
                return url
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


def _usual_urls(upload_url: str) -> Iterator[str]:
    """As with pypiserver, devpi, and indexes that follow PyPI's layout."""
    base = upload_url.rstrip("/") + "/"
    yield from (f"{base}simple/", f"{base}+simple/")
    if base.endswith("/legacy/"):
        yield urljoin(base, "../simple/")
