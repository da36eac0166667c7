"""HTTP sessions that time out, retry only what reads, and keep credentials on their host."""

from contextlib import suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from wheelkiln import __version__, console
from wheelkiln.errors import WheelkilnError

_CONNECT_SECONDS, _LONGEST_WAIT = 15, 300


class _Patient(Retry):
    """Obeys Retry-After, unless that would look like a hang."""

    RETRY_AFTER_STATUS_CODES = frozenset[int]()  # The header alone is no reason to try again.

    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        seconds = None
        with suppress(InvalidHeader):
            seconds = super().get_retry_after(response)
        if seconds and seconds > _LONGEST_WAIT:
            message = f"The server answers {response.status}, and asks to wait {seconds:.0f} s."
            raise WheelkilnError(message, "Run the command again after that.")
        if seconds:
            console.note(f"The server answers {response.status}: waiting {seconds:.0f} s")
        return seconds


# Rate limits are left to a caller that writes: they apply to writing too.
_READS_AGAIN = _Patient(
    total=3,
    backoff_factor=0.5,
    allowed_methods=["GET"],
    status_forcelist=[500, 502, 503, 504],
    raise_on_status=False,
)


class _Timed(HTTPAdapter):
    def __init__(self, seconds: float, also_retried: tuple[int, ...]) -> None:
        statuses = [*_READS_AGAIN.status_forcelist, *also_retried]
        super().__init__(max_retries=_READS_AGAIN.new(status_forcelist=statuses))
        self._seconds = seconds

    def send(
        self, request: requests.PreparedRequest, *args: Any, **options: Any
    ) -> requests.Response:
        # While a body is sent, the first figure is the one that counts.
        first = self._seconds if request.body else min(self._seconds, _CONNECT_SECONDS)
        options["timeout"] = (first, self._seconds)
        return super().send(request, *args, **options)


class HomeSession(requests.Session):
    """Follows no redirect to another host: the caller gets the redirect itself."""

    def __init__(self, seconds: float, also_retried: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.headers["User-Agent"] = f"wheelkiln/{__version__}"
        add_timeout(self, seconds, also_retried)

    def get_redirect_target(self, resp: requests.Response) -> str | None:
        target = super().get_redirect_target(resp)
        return target if target and origin(urljoin(resp.url, target)) == origin(resp.url) else None


def add_timeout(
    session: requests.Session, seconds: float, also_retried: tuple[int, ...] = ()
) -> None:
    for scheme in ("http://", "https://"):
        session.mount(scheme, _Timed(seconds, also_retried))


def origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.rpartition("@")[2].lower()


def without_credentials(url: str) -> str:
    return urlsplit(url)._replace(netloc=origin(url)[1]).geturl()


def cause(error: requests.RequestException) -> str:
    """The innermost reason, without the layers of objects around it."""
    inner: BaseException = error
    while deeper := inner.__cause__ or inner.__context__:
        inner = deeper
    return str(inner) or type(inner).__name__
