"""Reads what a request asks for. Raises Problem for what is wrong with it."""

import asyncio
from typing import Any
from urllib.parse import unquote_plus

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from recsys.records.lists import REPEATABLE
from recsys.records.splitting import MAX_MESSAGE_BYTES
from recsys.records.values import parse_id, quoted
from serving.http.shapes import Timeout
from serving.lookup.receipts import position_of

MAX_ARRIVING_BYTES = 256 * 1024 * 1024  # of all the bodies that are still being received
ARRIVED = "freshrec.arrived"  # in the scope, once the whole request is here
_BODY_SECONDS = 60
_DEFAULT_TIMEOUT = 5.0
_encode = msgspec.json.Encoder().encode
_arriving = 0


class Problem(Exception):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class _Json(Response):
    def __init__(self, body: bytes, status: int) -> None:
        """Starlette's own works out its headers, which takes as long as encoding a list."""
        self.status_code, self.body, self.background = status, body, None
        self.raw_headers = [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")]


def json_response(content: Any, status: int = 200) -> Response:
    return _Json(content if isinstance(content, bytes) else _encode(content), status)


async def read_body(request: Request) -> bytes:
    if ARRIVED not in request.scope:
        return await _await_body(request)
    # Most are here before their handler starts, and a timer would cost a good part of a small request.
    if (message := await request.receive())["type"] == "http.disconnect":
        raise ClientDisconnect
    _check_size(len(message["body"]))
    return message["body"]


def _check_size(size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise Problem(413, f"the body is larger than {MAX_MESSAGE_BYTES >> 20} MiB: send smaller batches")


async def _await_body(request: Request) -> bytes:
    global _arriving
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _arriving += len(chunk)
                _check_size(len(body))
                if _arriving > MAX_ARRIVING_BYTES:
                    raise Problem(429, "too many large bodies are arriving at once")
    except TimeoutError:
        raise Problem(408, f"the body did not arrive within {_BODY_SECONDS} s") from None
    finally:
        _arriving -= len(body)
    return bytes(body)


def read_query(request: Request) -> dict[str, Any]:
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
    except UnicodeError:
        raise Problem(400, "the request is not UTF-8 text") from None
    return parameters


async def read_parameters(request: Request, allowed: set[str] | None = None) -> dict[str, Any]:
    """From the query string and, in a POST, from a JSON body."""
    parameters = read_query(request)
    if request.scope["method"] == "POST" and (body := await read_body(request)).strip():
        try:
            given = msgspec.json.decode(body, type=dict[str, Any])
        except (ValueError, RecursionError) as error:
            raise Problem(400, f"the body is not a JSON object: {error}") from None
        if "items" in given:
            given["item"] = given.pop("items")
        parameters |= {name: value for name, value in given.items() if value is not None}
    if allowed and not allowed.issuperset(parameters):
        unknown = quoted(min(parameters.keys() - allowed))
        raise Problem(400, f"unknown parameter {unknown}: this call takes {', '.join(sorted(allowed))}")
    return parameters


def take_id(parameters: dict[str, Any], name: str) -> str:
    try:
        return parse_id(parameters.pop(name, None), name)
    except ValueError as error:
        raise Problem(400, str(error)) from None


def take_flag(parameters: dict[str, Any], name: str) -> bool:
    return name in parameters and converted(parameters.pop(name), bool, f"{name} must be true or false")


def take_timeout(parameters: dict[str, Any]) -> float:
    if "timeout" not in parameters:
        return _DEFAULT_TIMEOUT
    return converted(parameters.pop("timeout"), Timeout, "timeout must be above 0 and at most 60 seconds")


def take_position(parameters: dict[str, Any], journal: str) -> int | None:
    if "after" not in parameters:
        return None
    try:
        return position_of(str(parameters.pop("after")), journal)
    except ValueError as error:
        raise Problem(400, str(error)) from None


def converted(value: Any, shape: Any, complaint: str) -> Any:
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError:
        raise Problem(400, complaint) from None
