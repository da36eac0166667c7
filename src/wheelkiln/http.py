"""HTTP sessions that time out, retry only what reads, and keep credentials on their host."""

from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from wheelkiln import __version__, console
from wheelkiln.errors import WheelkilnError

_CONNECT_SECONDS = 15
_LONGEST_WAIT_SECONDS = 300


class _BoundedRetry(Retry):
    """This retry policy obeys Retry-After, unless the wait would look like a hang."""

    RETRY_AFTER_STATUS_CODES = frozenset[int]()  # The header alone is no reason to try again.

    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        """Announce and return the seconds that the server asks to wait, if it names any.

        Raise WheelkilnError if that is too long.
        """
        try:
            seconds = super().get_retry_after(response)
        except InvalidHeader:
            return None
        if seconds and seconds > _LONGEST_WAIT_SECONDS:
            message = f"The server answers {response.status}, and asks to wait {seconds:.0f} s."
            raise WheelkilnError(message, "Run the command again after that.")
        if seconds:
            console.note(f"The server answers {response.status}: waiting {seconds:.0f} s")
        return seconds


# A GET is tried again after a server error. Rate limits are left to a caller that writes, since
# they apply to writing too.
_READS_AGAIN = _BoundedRetry(
    total=3,
    backoff_factor=0.5,
    allowed_methods=["GET"],
    status_forcelist=[500, 502, 503, 504],
    raise_on_status=False,
)


class _TimeoutAdapter(HTTPAdapter):
    """This adapter gives every request a timeout, and retries a GET that failed."""

    def __init__(self, seconds: float, also_retried: tuple[int, ...]) -> None:
        """Retry the statuses in `also_retried` as well as the usual server errors."""
        statuses = [*_READS_AGAIN.status_forcelist, *also_retried]
        super().__init__(max_retries=_READS_AGAIN.new(status_forcelist=statuses))
        self._seconds = seconds

    def send(
        self, request: requests.PreparedRequest, *args: Any, **options: Any
    ) -> requests.Response:
        """Send a request with this adapter's timeouts, in place of any that the caller gave."""
        connect_seconds = min(self._seconds, _CONNECT_SECONDS)
        if request.body:
            # The timeout for connecting is also the one that counts while a body is sent.
            connect_seconds = self._seconds
        options["timeout"] = (connect_seconds, self._seconds)
        return super().send(request, *args, **options)


class HomeSession(requests.Session):
    """This session follows no redirect to another host: the caller gets the redirect itself."""

    def __init__(self, seconds: float, also_retried: tuple[int, ...] = ()) -> None:
        """Time out after `seconds`, and retry a GET after a server error or these statuses."""
        super().__init__()
        self.headers["User-Agent"] = f"wheelkiln/{__version__}"
        add_timeout(self, seconds, also_retried)

    def get_redirect_target(self, resp: requests.Response) -> str | None:
        """Return where a response redirects to, if that has the same scheme, host and port."""
        target = super().get_redirect_target(resp)
        if not target:
            return None
        if origin(urljoin(resp.url, target)) != origin(resp.url):
            return None
        return target


def add_timeout(
    session: requests.Session, seconds: float, also_retried: tuple[int, ...] = ()
) -> None:
    """Make a session time out after `seconds`, and retry a GET after a server error.

    `also_retried` lists more HTTP statuses after which a GET is tried again.
    """
    for scheme in ("http://", "https://"):
        session.mount(scheme, _TimeoutAdapter(seconds, also_retried))


def origin(url: str) -> tuple[str, str]:
    """Return a URL's scheme and its host with any port, such as ("https", "pypi.org")."""
    parts = urlsplit(url)
    _credentials, _, host = parts.netloc.rpartition("@")
    return parts.scheme, host.lower()


def without_credentials(url: str) -> str:
    """Return a URL without the `user:password@` before its host."""
    _scheme, host = origin(url)
    return urlsplit(url)._replace(netloc=host).geturl()


def cause(error: requests.RequestException) -> str:
    """Return the message of the innermost exception behind a failed request.

    The outer ones wrap it in layers of objects that tell the user nothing.
    """
    innermost: BaseException = error
    while deeper := innermost.__cause__ or innermost.__context__:
        innermost = deeper
    return str(innermost) or type(innermost).__name__
