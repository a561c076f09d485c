"""Who may make a call: whoever has its key or, with no keys, any program on this machine but no web page."""

from functools import lru_cache
from urllib.parse import urlsplit

from starlette.types import Scope

from serving.hosts import is_loopback
from serving.http.requests import Problem
from serving.keys import KeyRing, Keys, KeyScope

# A key is never sent unasked, as a cookie is, so a page that holds one may be of any site.
ANY_SITE = (b"access-control-allow-origin", b"*")
PREFLIGHT = {
    "access-control-allow-headers": "authorization, content-type",
    "access-control-allow-methods": "GET, POST, DELETE",
    "access-control-max-age": "7200",
}


class Guard:
    def __init__(self, keys: Keys) -> None:
        self._ring = KeyRing(keys)
        self.has_keys = bool(self._ring)

    def check(self, scope: Scope, needed: KeyScope | None) -> None:
        headers = dict(scope["headers"])
        if not self.has_keys:
            _refuse_pages(headers, is_open=needed is None)
        elif needed and needed not in (held := self._ring.scopes(headers.get(b"authorization", b""))):
            if held:
                raise Problem(403, f"this call takes a key with the scope {needed}")
            raise Problem(401, "this call takes a valid key, sent as `Authorization: Bearer KEY`")


def _refuse_pages(headers: dict[bytes, bytes], is_open: bool) -> None:
    host, origin = headers.get(b"host"), headers.get(b"origin")
    # An image or a script sends no Origin. A link to the console is harmless.
    embedded = headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin") and not is_open
    if embedded or (origin is not None and origin.partition(b"://")[2] != host):
        raise Problem(403, "calls from the pages of another site are refused, until the service has keys")
    # A page can point its own name at 127.0.0.1, and would then count as the same site.
    if host is not None and not _names_loopback(host):
        raise Problem(
            403, "the Host header must be localhost or a loopback address, until the service has keys"
        )


@lru_cache(maxsize=256)
def _names_loopback(authority: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + authority.decode("latin-1")).hostname or "")
    except ValueError:
        return False
