"""Talks to Zenodo's records API. Each URL is built here, and none is taken from an answer."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import requests

from wheelkiln import console, http
from wheelkiln.errors import WheelkilnError

Json = dict[str, Any]

_PAGE_SIZE = 25
_TRIES_WHEN_LIMITED, _LONGEST_WAIT = 5, 300
_AGAIN = "Run the command again: it goes on with the same draft."
# A draft has this fault until its first file has arrived.
_NO_FILES_YET = "files.enabled"


class NotFound(WheelkilnError):
    pass


class Client:
    def __init__(self, url: str, token: str, timeout: float) -> None:
        self.site = url.rstrip("/").removesuffix("/api")
        self._session = http.HomeSession(timeout)
        self._session.headers["Accept"] = "application/vnd.inveniordm.v1+json"
        self._token, self._free_at = token, 0.0

    def call(self, method: str, path: str, body: object = None) -> Json:
        """A Path as `body` is streamed. Faults that come with a 2xx status are errors too."""
        for _ in range(_TRIES_WHEN_LIMITED):
            answer = self._send(method, path, body)
            if answer.status_code != 429:  # A limited request was not acted on.
                break
        try:
            content = answer.json() if answer.content else {}
        except ValueError:
            content = None
        faults = (
            list(_faults(content)) if isinstance(content, dict) else ["The answer is not JSON."]
        )
        if 200 <= answer.status_code < 300 and not (
            faults and (method != "GET" or content is None)
        ):
            return dict(content or {})
        raise self._failure(f"{method} {path}", answer, content, faults)

    def search(self, path: str) -> Iterator[Json]:
        seen = 0
        for page in count(1):
            hits = self.call("GET", f"{path}?allversions=true&size={_PAGE_SIZE}&page={page}")[
                "hits"
            ]
            yield from hits["hits"]
            seen += len(hits["hits"])
            if not hits["hits"] or seen >= hits["total"]:
                return

    def _send(self, method: str, path: str, body: object) -> requests.Response:
        if (wait := min(self._free_at - time.time(), _LONGEST_WAIT)) > 0:
            console.note(f"Waiting {wait:.0f} s for Zenodo's rate limit")
            time.sleep(wait)
        with ExitStack() as stack:
            payload: Json = {"json": body}
            if isinstance(body, Path):
                file = stack.enter_context(body.open("rb"))
                payload = {"data": file, "headers": {"Content-Type": "application/octet-stream"}}
            try:
                answer = self._session.request(
                    method,
                    f"{self.site}/api{path}",
                    auth=self._sign,
                    allow_redirects=method == "GET",
                    **payload,
                )
            except requests.RequestException as error:
                message = f"The connection to Zenodo failed: {http.cause(error)}"
                raise WheelkilnError(message, _AGAIN) from None
        self._free_at = _free_at(answer)
        return answer

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """As `auth`, because a plain header would lose to an entry in .netrc."""
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _failure(
        self, step: str, answer: requests.Response, content: object, faults: list[str]
    ) -> WheelkilnError:
        status = answer.status_code
        said = content.get("message", "") if isinstance(content, dict) else ""
        way_out = {
            2: "Zenodo would drop these. Correct them, and run the command again.",
            3: f"It redirects away from {self.site}, and the token stays there. Check --url.",
            5: _AGAIN,
        }.get(status // 100, _AGAIN if status == 429 else "")
        if status in (401, 403):
            way_out = (
                "ZENODO_TOKEN must be for this server, with deposit:write and deposit:actions."
            )
        return (NotFound if status == 404 else WheelkilnError)(
            console.printable(f"Zenodo answered {step} with {status}. {said}".strip()),
            *map(console.printable, faults),
            way_out,
        )


def _faults(content: Json) -> Iterator[str]:
    for error in content.get("errors") or ():
        if not isinstance(error, dict):
            yield str(error)
        elif "message" in error:  # as from a community
            yield str(error["message"])
        elif error.get("field") != _NO_FILES_YET and error.get("severity", "error") == "error":
            yield f"{error.get('field')}: {' '.join(map(str, error.get('messages', ())))}"


def _free_at(answer: requests.Response) -> float:
    """When the next request may go."""
    if answer.status_code != 429 and answer.headers.get("X-RateLimit-Remaining") != "0":
        return 0
    if (seconds := answer.headers.get("Retry-After", "")).isdigit():
        return time.time() + int(seconds)
    reset = answer.headers.get("X-RateLimit-Reset", "")
    return float(reset) if reset.isdigit() else time.time() + 60
