"""This module asks an index's simple API, the one that pip reads, which files it has."""

from email.parser import BytesHeaderParser
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urljoin, urlsplit

import pypi_simple
import requests
from packaging.requirements import Requirement
from twine.utils import DEFAULT_REPOSITORY

from wheelkiln import console, http
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.files import open_for_writing
from wheelkiln.index import pages
from wheelkiln.index.destination import Destination, is_pypi
from wheelkiln.index.uploader import DENIED_STATUSES, Uploader
from wheelkiln.wheel.wheelfile import open_wheel, parse_requirements

_ABSENT_STATUSES = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
_DOWNLOAD_BLOCK_BYTES = 1 << 20


class IndexReader:
    """A reader lists the files on the index that an Uploader uploads to.

    Its `url` is the root of the simple API, with a final slash and without credentials. That is
    --index-url, or else it is searched for beside the upload URL.
    """

    def __init__(self, uploader: Uploader, destination: Destination) -> None:
        self._uploader = uploader
        self._timeout = destination.timeout
        self._session = http.HomeSession(
            destination.timeout, also_retried=(HTTPStatus.TOO_MANY_REQUESTS,)
        )
        self._session.headers["Accept"] = pypi_simple.ACCEPT_JSON_PREFERRED
        self._session.headers["Cache-Control"] = "max-age=0"
        self._session.verify = uploader.settings.cacert or True

        url_parts = urlsplit(destination.index_url)
        if url_parts.username:
            password = unquote(url_parts.password or "")
            self._session.auth = (unquote(url_parts.username), password)
            # A user name with no password is the secret itself.
            console.conceal(url_parts.password or url_parts.username, password)

        given_url = http.without_credentials(destination.index_url).rstrip("/")
        self.url = f"{given_url}/" if given_url else self._discover_url()

    def list_files(self, project: str) -> dict[str, pages.ListedFile] | None:
        """Return a project's files by name, or None if the index says that it lacks the project.

        `project` is a normalised name. Any unclear response, such as a sign-in page, is an error.
        """
        url = f"{self.url}{project}/"
        response = self._get(url)
        if response.is_redirect and self._is_fallback_redirect(response, project):
            return None
        # A redirect on the same host has been followed, and may have led anywhere.
        is_project_url = pages.is_url_of_project(response.url, project)
        if is_project_url and response.status_code in _ABSENT_STATUSES:
            return None
        if response.status_code != HTTPStatus.OK:
            raise _make_unreadable_error(url, response)
        try:
            files = pages.parse_project_page(response, project)
        except ValueError as error:
            raise _make_unreadable_error(url, response, str(error)) from None
        if not files and not is_project_url:
            raise _make_unreadable_error(url, response)
        return files

    def fetch_requirements(self, wheel: pages.ListedFile) -> list[Requirement]:
        """Return what a listed wheel requires, from its .metadata file or else from itself."""
        with TemporaryDirectory() as directory:
            path = Path(directory, "download")
            self._download(wheel.metadata_url or wheel.url, path)
            if wheel.metadata_url:
                return parse_requirements(BytesHeaderParser().parsebytes(path.read_bytes()))
            with open_wheel(path) as file:
                return file.requirements

    def _download(self, url: str, path: Path) -> None:
        """Save a file that the index links to. Only the index's own host gets its credentials."""
        with requests.Session() as session:
            http.add_timeout(session, self._timeout)
            session.verify = self._session.verify
            if http.origin(url) == http.origin(self.url):
                session.auth, session.cert = self._session.auth, self._session.cert
            shown_url = console.printable(http.without_credentials(url).partition("?")[0])
            try:
                with (
                    session.get(url, stream=True) as response,
                    open_for_writing(path, "wb") as file,
                ):
                    if response.status_code != HTTPStatus.OK:
                        raise _make_unreadable_error(shown_url, response)
                    file.writelines(response.iter_content(_DOWNLOAD_BLOCK_BYTES))
            except requests.RequestException as error:
                raise WheelkilnError(f"{shown_url} cannot be read: {http.cause(error)}") from None

    def _is_fallback_redirect(self, redirect: requests.Response, project: str) -> bool:
        """Return whether a redirect to another host means that this index lacks the project.

        Such an index may send its reader on to PyPI, or to a mirror of it. For any host but PyPI,
        the index's own list of projects must confirm that.
        """
        target = urljoin(redirect.url, redirect.headers["Location"])
        if not pages.is_url_of_project(target, project):
            return False
        if http.origin(target) == http.origin(pypi_simple.PYPI_SIMPLE_ENDPOINT):
            return True
        return pages.is_root_page_without(self._get(self.url), project)

    def _discover_url(self) -> str:
        """Return the URL of the simple API that belongs to the upload URL, or raise an error."""
        upload_url = self._uploader.url
        if is_pypi(upload_url):
            if http.origin(upload_url) == http.origin(DEFAULT_REPOSITORY):
                return pypi_simple.PYPI_SIMPLE_ENDPOINT
            return urljoin(upload_url, "/simple/")  # TestPyPI
        if urlsplit(upload_url).path.rstrip("/").endswith(("/simple", "/+simple")):
            message = f"{upload_url} is a URL that pip reads, and uploads usually go to another."
            hint = "Leave out its last part. If it does take uploads, give it as --index-url too."
            raise ConfigError(message, hint)

        first_denial = None
        for url in _list_usual_simple_urls(upload_url):
            response = self._get(url)
            if response.status_code == HTTPStatus.OK:
                return url
            if response.is_redirect or _is_busy(response):
                raise _make_unreadable_error(url, response)
            # A denial is reported only if no later URL works.
            if response.status_code in DENIED_STATUSES and first_denial is None:
                first_denial = _make_unreadable_error(url, response)
        if first_denial is not None:
            raise first_denial
        message = f"No list of files was found beside {upload_url}, so nothing can be compared."
        raise ConfigError(message, "Name the URL that pip would use: --index-url URL")

    def _get(self, url: str) -> requests.Response:
        """Fetch a page. If the upload's host denies it, try again with the upload's credentials.

        No other host gets those credentials, or the client certificate.
        """
        is_upload_host = http.origin(url) == http.origin(self._uploader.url)
        self._session.cert = self._uploader.settings.client_cert if is_upload_host else None
        try:
            response = self._session.get(url)
            is_denied = response.status_code in DENIED_STATUSES
            if is_denied and is_upload_host and not self._session.auth:
                self._session.auth = self._uploader.resolve_credentials()
                response = self._session.get(url)
        except requests.RequestException as error:
            raise WheelkilnError(f"{url} cannot be read: {http.cause(error)}") from None
        return response


def _is_busy(response: requests.Response) -> bool:
    """Return whether a response is a rate limit or a server error, which may pass with time."""
    return response.status_code == HTTPStatus.TOO_MANY_REQUESTS or response.status_code >= 500


def _make_unreadable_error(
    url: str, response: requests.Response, parse_error: str | None = None
) -> WheelkilnError:
    """Return the error that says why the response for `url` is no usable page of an index.

    `parse_error` is what was wrong with its body, if that was read.
    """
    hint = "Name the index's simple API with --index-url, with credentials if it needs them."
    status_line = f"{response.status_code} {response.reason}"
    if _is_busy(response):
        reason = f"it keeps answering {response.status_code}"
        hint = "Run the command again later."
    elif response.status_code in DENIED_STATUSES:
        reason = f"it answers {status_line}"
    elif response.is_redirect or (response.history and not parse_error):
        target = urlsplit(urljoin(response.url, response.headers.get("Location", "")))
        reason = f"it redirects to {target.hostname}{target.path}, which may be a sign-in page"
    else:
        reason = parse_error or f"it answers {status_line}"
    return WheelkilnError(f"The index cannot be read at {url}: {console.printable(reason)}.", hint)


def _list_usual_simple_urls(upload_url: str) -> list[str]:
    """Return the URLs at which common servers have the simple API for an upload URL."""
    base_url = upload_url.rstrip("/") + "/"
    urls = [
        f"{base_url}simple/",  # pypiserver
        f"{base_url}+simple/",  # devpi
    ]
    if base_url.endswith("/legacy/"):  # an index that follows PyPI's layout
        urls.append(urljoin(base_url, "../simple/"))
    return urls
