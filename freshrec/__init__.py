"""A streaming recommender. Names load on first use, so that `Client` imports without NumPy or Numba."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from freshrec.clients.awaiting import AsyncClient as AsyncClient
    from freshrec.clients.blocking import Client as Client
    from freshrec.clients.producer import Producer as Producer
    from freshrec.clients.results import ServiceError as ServiceError
    from freshrec.files.file import read_events as read_events
    from freshrec.files.file import read_items as read_items
    from freshrec.files.file import read_users as read_users
    from freshrec.recommender import Recommender as Recommender
    from recsys.errors import FreshrecError as FreshrecError

_HOMES = {
    "AsyncClient": "freshrec.clients.awaiting",
    "Client": "freshrec.clients.blocking",
    "FreshrecError": "recsys.errors",
    "Producer": "freshrec.clients.producer",
    "Recommender": "freshrec.recommender",
    "ServiceError": "freshrec.clients.results",
    "read_events": "freshrec.files.file",
    "read_items": "freshrec.files.file",
    "read_users": "freshrec.files.file",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'freshrec' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
