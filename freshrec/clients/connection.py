"""Requests, retries and errors, written once as steps that either client carries out."""

import os
import random
from collections.abc import Generator
from typing import Any

import httpx
import msgspec

from freshrec.clients.results import ServiceError
from recsys.errors import FreshrecError
from serving.hosts import is_loopback

DEFAULT_URL = "http://127.0.0.1:8080"
Outcome = httpx.Response | httpx.HTTPError | None
type Steps[T] = Generator[httpx.Request | float, Outcome, T]  # it yields what to send, or how long to sleep
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 10.0


class Connection:
    def __init__(self, url: str, timeout: float, key: str | None, retries: int) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self.timeout, self.retries = timeout, retries
        key = (key or os.environ.get("FRESHREC_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):
            raise FreshrecError("the key holds characters that no key has")
        self._headers = {"content-type": "application/json"} | (
            {"authorization": f"Bearer {key}"} if key else {}
        )
        try:
            host = httpx.URL(self.url).host
        except httpx.InvalidURL as error:
            raise FreshrecError(f"{url!r} is not an address like {DEFAULT_URL}: {error}") from None
        self._http_options: dict[str, Any] = {
            "trust_env": not is_loopback(host) and host not in ("0.0.0.0", "::"),
            # Drop idle connections before the server does, or a write could land on a closing one.
            "limits": httpx.Limits(max_connections=100, keepalive_expiry=2.0),
        }
        if self.url.startswith("http://"):
            self._http_options["verify"] = False  # there is no TLS, and loading certificates is slow

    def _request(
        self, method: str, path: str, patience: float = 0.0, body: bytes | None = None, **query: Any
    ) -> httpx.Request:
        """`patience` is how long the service is expected to work, on top of the usual timeout."""
        timeout = {"timeout": httpx.Timeout(self.timeout, read=self.timeout + patience).as_dict()}
        return httpx.Request(
            method,
            self.url + path,
            params=given(query),
            headers=self._headers,
            content=body,
            extensions=timeout,
        )

    def _call[T](
        self, request: httpx.Request, shape: type[T], repeatable: bool = True, also: int | None = None
    ) -> Steps[T]:
        """What is not `repeatable` is sent again only if it surely never arrived."""
        for attempt in range(self.retries + 1):
            outcome = yield request
            status = outcome.status_code if isinstance(outcome, httpx.Response) else None
            is_unsent = status == 429 or isinstance(outcome, httpx.ConnectError | httpx.ConnectTimeout)
            if attempt == self.retries or not (is_unsent or (repeatable and status in (None, 502, 503))):
                break
            asked = outcome.headers.get("retry-after", "") if isinstance(outcome, httpx.Response) else ""
            pause = int(asked) if asked.isdecimal() else _FIRST_PAUSE_SECONDS * 2**attempt
            yield min(pause, _LONGEST_PAUSE_SECONDS) * random.uniform(1, 1.5)
        if not isinstance(outcome, httpx.Response):
            raise self._failure(outcome, request)
        return read(outcome, shape, also)

    def _failure(self, error: httpx.HTTPError | None, request: httpx.Request) -> ServiceError:
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            return ServiceError(
                f"Cannot reach freshrec at {self.url} ({error}). Is `freshrec serve` running?"
            )
        if isinstance(error, httpx.TimeoutException):
            return ServiceError(
                f"freshrec at {self.url} did not answer within {request.extensions['timeout']['read']:g} s."
            )
        return ServiceError(
            f"The call to freshrec at {self.url} failed: {str(error) or type(error).__name__}"
        )


def read[T](response: httpx.Response, shape: type[T], also: int | None = None) -> T:
    """The body of a successful response, or of one with the status `also`."""
    status = response.status_code
    if response.is_success or status == also:
        try:
            return msgspec.json.decode(response.content, type=shape)
        except ValueError:
            pass
    try:
        message = " ".join(str(response.json()["detail"]).split())
    except ValueError, KeyError, TypeError:
        message = f"{response.url} answered {status} {response.reason_phrase}, but not as freshrec does."
    raise ServiceError(message, status)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}
