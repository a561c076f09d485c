"""Keys, and what each may do."""

import re
from hashlib import sha256
from typing import Literal

from recsys.config import Config

KeyScope = Literal["write", "read", "admin"]
_SHAPE = re.compile(r"[A-Za-z0-9._~+/=-]{16,256}")


class Keys(Config, frozen=True, kw_only=True):
    """Each is a list, or text with commas between."""

    write: str | list[str] = []  # noqa: RUF012 (msgspec copies it)
    read: str | list[str] = []  # noqa: RUF012
    admin: str | list[str] = []  # noqa: RUF012

    def __post_init__(self) -> None:
        for scope in self.__struct_fields__:
            if not all(map(_SHAPE.fullmatch, self.of(scope))):
                raise ValueError(
                    f"a {scope} key takes 16 to 256 letters and digits: try `openssl rand -hex 24`"
                )

    def __bool__(self) -> bool:
        return bool(self.write or self.read or self.admin)

    def __repr__(self) -> str:
        return "Keys(…)"

    def of(self, scope: str) -> list[str]:
        keys = getattr(self, scope)
        return [key.strip() for key in keys.split(",") if keys] if isinstance(keys, str) else keys


class KeyRing:
    """Holds digests, so that the time of a lookup says nothing of a key."""

    def __init__(self, keys: Keys) -> None:
        self._scopes: dict[bytes, set[str]] = {}
        for scope in keys.__struct_fields__:
            for key in keys.of(scope):
                granted = keys.__struct_fields__ if scope == "admin" else [scope]
                self._scopes.setdefault(sha256(key.encode()).digest(), set()).update(granted)

    def __bool__(self) -> bool:
        return bool(self._scopes)

    def scopes(self, authorization: bytes) -> set[str]:
        """Those of the key in an Authorization header. Empty for none, or an unknown one."""
        scheme, _, key = authorization.partition(b" ")
        return self._scopes.get(sha256(key.strip()).digest(), set()) if scheme.lower() == b"bearer" else set()
