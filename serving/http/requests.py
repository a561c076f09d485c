"""Reads what a request asks for. Raises Problem for what is wrong with it."""

from typing import Annotated, Any
from urllib.parse import unquote_plus

import msgspec
from starlette.requests import Request

from recsys.records.lists import REPEATABLE
from recsys.records.parsing import MAX_MESSAGE_BYTES
from recsys.records.values import quoted

_DEFAULT_TIMEOUT = 5.0
_Timeout = Annotated[float, msgspec.Meta(gt=0, le=60)]


class Problem(Exception):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


async def read_body(request: Request) -> bytes:
    too_large = Problem(413, f"the body is larger than {MAX_MESSAGE_BYTES >> 20} MiB: send smaller batches")
    if int(request.headers.get("content-length", 0)) > MAX_MESSAGE_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_MESSAGE_BYTES:
            raise too_large
    return bytes(body)


async def read_parameters(request: Request, allowed: set[str] | None = None) -> dict[str, Any]:
    """From the query string and, in a POST, from a JSON body."""
    parameters: dict[str, Any] = {}
    try:
        for pair in request.scope["query_string"].decode().split("&"):
            if "%" in pair or "+" in pair:
                name, _, value = (unquote_plus(part, errors="strict") for part in pair.partition("="))
            else:
                name, _, value = pair.partition("=")
            if name in REPEATABLE:
                parameters.setdefault(name, []).append(value)
            elif name in parameters:
                raise Problem(400, f"{quoted(name)} is given twice")
            elif name and name != "_":  # which scripts add to defeat caches
                parameters[name] = value
        if request.scope["method"] == "POST" and (body := await read_body(request)).strip():
            given = msgspec.json.decode(body, type=dict[str, Any])
            if "items" in given:
                given["item"] = given.pop("items")
            parameters |= {name: value for name, value in given.items() if value is not None}
    except UnicodeError:
        raise Problem(400, "the request is not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise Problem(400, f"the body is not a JSON object: {error}") from None
    if allowed and not allowed.issuperset(parameters):
        unknown = quoted(min(parameters.keys() - allowed))
        raise Problem(400, f"unknown parameter {unknown}: this call takes {', '.join(sorted(allowed))}")
    return parameters


def take_timeout(parameters: dict[str, Any]) -> float:
    if "timeout" not in parameters:
        return _DEFAULT_TIMEOUT
    try:
        return msgspec.convert(parameters.pop("timeout"), _Timeout, strict=False)
    except msgspec.ValidationError:
        raise Problem(400, "timeout must be above 0 and at most 60 seconds") from None
