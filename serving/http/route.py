"""One call of the API, and those that every role answers."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import Request
from starlette.responses import Response

from serving.http.requests import json_response
from serving.keys import KeyScope
from serving.meters import exposition

Handler = Callable[[Request], Awaitable[Response]]


class Route(NamedTuple):
    method: str
    path: str
    handler: Handler
    scope: KeyScope | None
    summary: str
    parameters: Mapping[str, Any] = {}  # by name, the type: in the query, or in the body of a POST
    body: Any = None
    response: Any = dict[str, Any]  # a type, or else a media type
    status: int = 200


async def alive(_request: Request) -> Response:
    return json_response({"alive": True})


async def metrics(_request: Request) -> Response:
    return Response(exposition(), headers={"content-type": CONTENT_TYPE_LATEST})


OF_EVERY_ROLE = [
    Route("GET", "/metrics", metrics, "read", "Metrics for Prometheus.", response="text/plain"),
    Route("GET", "/healthz", alive, None, "Whether the process runs."),
]
