"""The ASGI application: routing, admission, and how a failure becomes a response."""

import logging
import time
from collections.abc import Sequence
from functools import cache
from http import HTTPStatus

import msgspec
from prometheus_client import Counter, Histogram
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from recsys.errors import FreshrecError
from serving.http.guard import ANY_SITE, PREFLIGHT, Guard
from serving.http.openapi import describe
from serving.http.requests import Problem, json_response
from serving.http.route import OF_EVERY_ROLE, Route
from serving.http.shapes import ProblemDetails
from serving.keys import Keys
from serving.layout import SECONDS_BUCKETS
from serving.lookup.asker import Refused, TimedOut

MAX_CALLS = 8_192  # under way at once
_STATUSES: dict[type[FreshrecError], int] = {TimedOut: 504, Refused: 409}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}
REQUEST_SECONDS = Histogram(
    "freshrec_http_request_seconds", "Time taken to answer a request.", ["path"], buckets=SECONDS_BUCKETS
)
ERRORS = Counter("freshrec_http_errors_total", "Requests answered with an error.", ["status"])
for _status in (400, 401, 403, 404, 413, 429, 500, 503, 504):
    ERRORS.labels(_status)

log = logging.getLogger(__name__)


class App:
    """No path has a variable part, so a dictionary is all the router it needs."""

    def __init__(self, calls: list[Route], keys: Keys, pages: Sequence[Route] = ()) -> None:
        self._guard = Guard(keys)
        self._description = cache(lambda: describe(calls, bool(keys)))
        self._routes: dict[str, dict[str, Route]] = {}
        for route in [*calls, *pages, Route("GET", "/openapi.json", self._describe, None, "")]:
            self._routes.setdefault(route.path, {})[route.method] = route
        self._timers = {route.path: REQUEST_SECONDS.labels(route.path) for route in calls}
        self._calls = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()
        self._calls += 1
        try:
            response = await self._respond(scope, receive)
        except ClientDisconnect:
            return
        except Problem as problem:
            response = _problem(problem.status, str(problem))
        except FreshrecError as error:
            response = _problem(_STATUSES.get(type(error), 503), str(error))
        except Exception:
            log.exception("%s failed", scope["path"])
            response = _problem(500, "the service failed: its log has the cause")
        finally:
            self._calls -= 1
        if response.status_code == 405:
            response.headers["allow"] = ", ".join(self._routes[scope["path"]])
        if self._guard.has_keys:
            response.raw_headers.append(ANY_SITE)
        await response(scope, receive, send)
        if timer := self._timers.get(scope["path"]):
            timer.observe(time.perf_counter() - start)

    async def _respond(self, scope: Scope, receive: Receive) -> Response:
        methods = self._routes.get(scope["path"])
        if methods is None:
            raise Problem(404, "there is no such path: /openapi.json lists them")
        if not (route := methods.get("GET" if scope["method"] == "HEAD" else scope["method"])):
            if scope["method"] == "OPTIONS" and self._guard.has_keys:
                return Response(status_code=204, headers=PREFLIGHT)
            raise Problem(405, f"this path takes {' or '.join(methods)}")
        self._guard.check(scope, route.scope)
        if self._calls > MAX_CALLS and route.scope:
            raise Problem(429, f"more than {MAX_CALLS:,} calls are under way")
        return await route.handler(Request(scope, receive))

    async def _describe(self, _request: Request) -> Response:
        return json_response(self._description())


def metrics_app(keys: Keys) -> App:
    return App(OF_EVERY_ROLE, keys)


def _problem(status: int, detail: str) -> Response:
    ERRORS.labels(str(status)).inc()
    body = ProblemDetails("about:blank", HTTPStatus(status).phrase, status, detail)
    return Response(msgspec.json.encode(body), status, _HEADERS.get(status), "application/problem+json")
