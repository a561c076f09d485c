"""Routes, and how a failure becomes a response."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from http import HTTPStatus

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from recsys.errors import FreshrecError
from recsys.records.lists import LIST_PARAMETERS
from serving.http.endpoints import Endpoints, json_response
from serving.http.guard import check_origin
from serving.http.requests import Problem
from serving.lookup.asker import Refused, TimedOut
from serving.lookup.metrics import ERRORS, REQUEST_SECONDS

Handler = Callable[[Request], Awaitable[Response]]
_STATUSES: dict[type[FreshrecError], int] = {TimedOut: 504, Refused: 409}
log = logging.getLogger(__name__)


def _routes(endpoints: Endpoints) -> dict[str, Mapping[str, Handler]]:
    lists = {kind: partial(endpoints.list, kind) for kind in LIST_PARAMETERS}
    return {
        **{f"/v1/{kind}": {"GET": handler, "POST": handler} for kind, handler in lists.items()},
        "/v1/events": {"POST": partial(endpoints.write, "events")},
        "/v1/items": {"POST": partial(endpoints.write, "items")},
        "/v1/users": {"POST": partial(endpoints.write, "users"), "GET": endpoints.user},
        "/v1/status": {"GET": endpoints.status},
        "/v1/train": {"POST": endpoints.train},
        "/v1/models": {"GET": endpoints.models},
        "/v1/models/rollback": {"POST": endpoints.rollback},
        "/v1/verify": {"POST": endpoints.verify},
        "/healthz": {"GET": endpoints.healthy},
        "/readyz": {"GET": endpoints.ready},
        "/metrics": {"GET": endpoints.metrics},
    }


class App:
    """An ASGI application. No path has a variable part, so a dictionary is all the router it needs."""

    def __init__(self, endpoints: Endpoints, loopback: bool) -> None:
        self._routes = _routes(endpoints) | {"/": {"GET": self._index}}
        self._timers = {path: REQUEST_SECONDS.labels(path) for path in self._routes}
        self._loopback = loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()
        try:
            check_origin(scope, self._loopback)
            response = await self._handler(scope)(Request(scope, receive))
        except ClientDisconnect:
            return
        except Problem as problem:
            response = _problem(problem.status, str(problem))
        except FreshrecError as error:
            response = _problem(_STATUSES.get(type(error), 503), str(error))
        except Exception:
            log.exception("%s failed", scope["path"])
            response = _problem(500, "the service failed: its log has the cause")
        if response.status_code == 405:
            response.headers["allow"] = ", ".join(self._routes[scope["path"]])
        await response(scope, receive, send)
        if timer := self._timers.get(scope["path"]):
            timer.observe(time.perf_counter() - start)

    def _handler(self, scope: Scope) -> Handler:
        methods = self._routes.get(scope["path"])
        if methods is None:
            raise Problem(404, "there is no such path: GET / lists them")
        if handler := methods.get("GET" if scope["method"] == "HEAD" else scope["method"]):
            return handler
        raise Problem(405, f"this path takes {' or '.join(methods)}")

    async def _index(self, _request: Request) -> Response:
        return json_response({"calls": {path: list(methods) for path, methods in self._routes.items()}})


def _problem(status: int, detail: str) -> Response:
    ERRORS.labels(str(status)).inc()
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    headers = {"retry-after": "1"} if status == 503 else None
    return Response(msgspec.json.encode(body), status, headers, "application/problem+json")
