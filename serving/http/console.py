"""The console's files. They hold no data, so they take no key: the page asks for one."""

from functools import partial
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response

from serving.http.route import Route

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def console_routes() -> list[Route]:
    found = []
    for file in (files("serving") / "console").iterdir():
        if kind := _TYPES.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/console/{file.name}"
            found.append(Route("GET", path, partial(_serve, file.read_bytes(), kind), None, ""))
    return found


async def _serve(content: bytes, kind: str, _request: Request) -> Response:
    return Response(content, headers=_HEADERS, media_type=kind)
