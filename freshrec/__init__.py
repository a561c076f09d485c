"""A streaming recommender. Names load on first use, so that `Client` imports without NumPy or Numba."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from freshrec.client import Client, ServiceError
    from freshrec.files.file import read_events, read_items, read_users
    from freshrec.recommender import Recommender
    from recsys.errors import FreshrecError

__all__ = [
    "Client",
    "FreshrecError",
    "Recommender",
    "ServiceError",
    "read_events",
    "read_items",
    "read_users",
]

_HOMES = {
    "Client": "freshrec.client",
    "FreshrecError": "recsys.errors",
    "Recommender": "freshrec.recommender",
    "ServiceError": "freshrec.client",
    "read_events": "freshrec.files.file",
    "read_items": "freshrec.files.file",
    "read_users": "freshrec.files.file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'freshrec' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
