"""The client of Zenodo's records API builds each URL itself, and takes none from a response."""

import time
from contextlib import ExitStack
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests

from wheelkiln import console, http
from wheelkiln.errors import WheelkilnError
from wheelkiln.zenodo import answers
from wheelkiln.zenodo.value import Json

_PAGE_SIZE = 25
_PAGE_OF_RECORDS = answers.page_of(answers.RECORD)
_TRIES_WHEN_RATE_LIMITED = 5
_LONGEST_WAIT_SECONDS = 300
_DEFAULT_WAIT_SECONDS = 60  # Zenodo limits the requests of each minute.
_RETRY_HINT = "Run the command again: it goes on with the same draft."
# A draft has an error in this field until its first file has arrived.
_NO_FILES_YET_FIELD = "files.enabled"


class NotFound(WheelkilnError):
    """Zenodo answered a request with 404."""


class Client:
    """A client sends authenticated requests to one Zenodo server, within its rate limit."""

    def __init__(self, url: str, token: str, timeout: float) -> None:
        self.site_url = url.rstrip("/").removesuffix("/api")
        self._session = http.HomeSession(timeout)
        self._session.headers["Accept"] = "application/vnd.inveniordm.v1+json"
        self._token = token
        self._next_request_time = 0.0

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        expect: answers.Shape = answers.ANY_OBJECT,
    ) -> Json:
        """Send a request to a path under /api, and return the JSON of the response.

        A Path as `body` is streamed, and anything else is sent as JSON. Raise NotFound for a 404,
        and WheelkilnError for any other failure. A write also fails if its 2xx response lists
        errors, and any request if the response lacks the shape that `expect` gives.
        """
        for _ in range(_TRIES_WHEN_RATE_LIMITED):
            response = self._send(method, path, body)
            # A request over the rate limit was not acted on, so even a write can be repeated.
            if response.status_code != HTTPStatus.TOO_MANY_REQUESTS:
                break

        content = _parse_json(response)
        errors = _list_errors(content)
        status = response.status_code
        if 200 <= status < 300 and (method == "GET" or not errors):
            if not answers.has_shape(content, expect):
                raise WheelkilnError(
                    f"{self.site_url} answered {method} {path}, but not as the records API does.",
                    "Check that this is the URL of Zenodo, or of another InvenioRDM.",
                    _RETRY_HINT,
                )
            return dict(content)

        server_message = content.get("message", "") if isinstance(content, dict) else ""
        message = f"Zenodo answered {method} {path} with {status}. {server_message}".strip()
        details = [console.printable(error) for error in errors]
        error_class = NotFound if status == HTTPStatus.NOT_FOUND else WheelkilnError
        raise error_class(console.printable(message), *details, *self._hints_for_status(status))

    def search(self, path: str) -> list[Json]:
        """Return the records on all pages of a search, in all their versions."""
        records: list[Json] = []
        page_number = 1
        while True:
            query = f"allversions=true&size={_PAGE_SIZE}&page={page_number}"
            page = self.request("GET", f"{path}?{query}", expect=_PAGE_OF_RECORDS)["hits"]
            records.extend(page["hits"])
            if not page["hits"] or len(records) >= page["total"]:
                return records
            page_number += 1

    def _send(self, method: str, path: str, body: object) -> requests.Response:
        """Wait until the rate limit allows a request, then send it once."""
        wait_seconds = min(self._next_request_time - time.time(), _LONGEST_WAIT_SECONDS)
        if wait_seconds > 0:
            console.note(f"Waiting {wait_seconds:.0f} s for Zenodo's rate limit")
            time.sleep(wait_seconds)

        with ExitStack() as open_files:
            payload: dict[str, Any] = {"json": body}
            if isinstance(body, Path):
                file = open_files.enter_context(body.open("rb"))
                payload = {"data": file, "headers": {"Content-Type": "application/octet-stream"}}
            try:
                response = self._session.request(
                    method,
                    f"{self.site_url}/api{path}",
                    auth=self._add_token,
                    allow_redirects=method == "GET",
                    **payload,
                )
            except requests.RequestException as error:
                message = f"The connection to Zenodo failed: {http.cause(error)}"
                raise WheelkilnError(message, _RETRY_HINT) from None
        self._next_request_time = _read_next_request_time(response)
        return response

    def _add_token(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Add the bearer token to a request.

        This is passed as `auth`, because a plain header would lose to an entry in .netrc.
        """
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _hints_for_status(self, status: int) -> list[str]:
        """Return what the user can do about a request that failed with this HTTP status."""
        if 200 <= status < 300:  # The response lists errors.
            return ["Zenodo would drop these. Correct them, and run the command again."]
        if 300 <= status < 400:
            return [
                f"It redirects away from {self.site_url}, and the token stays there. Check --url."
            ]
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return ["ZENODO_TOKEN must be for this server, with deposit:write and deposit:actions."]
        if status == HTTPStatus.TOO_MANY_REQUESTS or 500 <= status < 600:
            return [_RETRY_HINT]
        return []


def _parse_json(response: requests.Response) -> Any:
    """Return the parsed body of a response: {} if it has none, and None if it is not JSON."""
    if not response.content:
        return {}
    try:
        return response.json()
    except ValueError:
        return None


def _list_errors(content: object) -> list[str]:
    """Return one line for each error that the parsed body of a response lists."""
    if not isinstance(content, dict):
        return []
    lines = []
    for error in _as_list(content.get("errors")):
        if not isinstance(error, dict):
            lines.append(str(error))
        elif "message" in error:  # A community refuses in this form.
            lines.append(str(error["message"]))
        elif error.get("field") == _NO_FILES_YET_FIELD:
            continue
        elif error.get("severity", "error") == "error":
            messages = " ".join(str(message) for message in _as_list(error.get("messages")))
            lines.append(f"{error.get('field')}: {messages}")
    return lines


def _as_list(value: object) -> list[Any]:
    """Return a list as it is, nothing for an empty value, and any other value as the one item."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def _read_next_request_time(response: requests.Response) -> float:
    """Return the Unix time at which the rate limit allows the next request, or 0 for at once."""
    was_refused = response.status_code == HTTPStatus.TOO_MANY_REQUESTS
    was_last_allowed = response.headers.get("X-RateLimit-Remaining") == "0"
    if not was_refused and not was_last_allowed:
        return 0
    retry_after_seconds = response.headers.get("Retry-After", "")
    if retry_after_seconds.isdigit():
        return time.time() + int(retry_after_seconds)
    reset_time = response.headers.get("X-RateLimit-Reset", "")
    if reset_time.isdigit():
        return float(reset_time)
    return time.time() + _DEFAULT_WAIT_SECONDS
