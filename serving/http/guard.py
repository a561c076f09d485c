"""Keeps web pages from using the service through the browser of someone who can reach it."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.types import Scope

from serving.http.requests import Problem


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


@lru_cache(maxsize=256)
def _names_loopback(authority: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + authority.decode("latin-1")).hostname or "")
    except ValueError:
        return False


def check_origin(scope: Scope, loopback: bool) -> None:
    host = origin = None
    for name, value in scope["headers"]:
        if name == b"host":
            host = value
        elif name == b"origin":
            origin = value
    if origin is not None and origin.partition(b"://")[2] != host:
        raise Problem(403, "calls from the pages of another site are refused")
    # A page can point its own name at 127.0.0.1, and would then count as the same site.
    if loopback and host is not None and not _names_loopback(host):
        raise Problem(403, "the Host header must be localhost or a loopback address while bound to loopback")
