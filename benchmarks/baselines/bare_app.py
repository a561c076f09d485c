"""The least that a lookup can do: Starlette and one awaited Redis GET."""

import os

from redis.asyncio import Redis
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

store = Redis.from_url(os.environ["BASELINE_REDIS"])


async def lookup(request: Request) -> Response:
    return Response(await store.get(f"bare:{request.query_params['user']}"), media_type="application/json")


app = Starlette(routes=[Route("/v1/recommendations", lookup)])
