"""Every key in the store, and what it holds. All of it is a cache that workers can rebuild.

Keys fall into SHARES fixed shares. A share has one writer at a time, and its own record.
"""

import struct
from hashlib import blake2b
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from recsys.records.own import Own

# Part of every share's record, so that a worker rebuilds what was written under another layout.
LAYOUT_VERSION = 2
SHARES = 64
COMMON_SHARE = 0  # holds what belongs to no one user or item
PAGE_SIZE = 256
SECONDS_BUCKETS = (
    0.0002,
    0.0005,
    0.001,
    0.002,
    0.004,
    0.007,
    0.01,
    0.015,
    0.025,
    0.05,
    0.1,
    0.25,
    1,
    5,
    15,
    60,
)

Key = tuple[int, bytes]  # a share, and a field within it

RECORD_FIELD = b"record"
_POINTER = b"\xc1"  # the one byte that MessagePack never uses
STATUS: Key = (COMMON_SHARE, b"status")  # WorkerStatus
CATALOG_HEAD: Key = (COMMON_SHARE, b"catalog")  # the digest of the index
CATALOG_INDEX: Key = (COMMON_SHARE, b"catalog:index")  # CatalogIndex
TRENDING: Key = (COMMON_SHARE, b"trending")  # Published
NEWEST: Key = (COMMON_SHARE, b"newest")  # Published
WORKERS_MAILBOX, TRAINER_MAILBOX = "workers", "trainer"


def user_key(user: str) -> Key:
    """Published: the user's ranked candidates. For an alias, a pointer to its account."""
    name = user.encode()
    return crc32(name) % SHARES, b"u:" + name


def user_names(fields: list[bytes]) -> list[str]:
    return [field[2:].decode() for field in fields if field.startswith(b"u:")]


def pointer(account: str | None) -> bytes:
    return b"" if account is None else _POINTER + account.encode()


def pointed_to(value: bytes | None) -> str | None:
    return value[1:].decode() if value and value.startswith(_POINTER) else None


def item_key(item: str) -> Key:
    """A Published for each kind of similarity."""
    name = item.encode()
    return crc32(name) % SHARES, b"i:" + name


def category_key(category: str) -> Key:
    return COMMON_SHARE, b"trending:category:" + category.encode()


def segment_key(segment: str) -> Key:
    return COMMON_SHARE, b"trending:segment:" + segment.encode()


def page_key(page: int) -> Key:
    return COMMON_SHARE, b"catalog:%d" % page


def record_key(share: int) -> Key:
    return share, RECORD_FIELD


def pulse_key(share: int) -> Key:
    """Pulse: each worker writes its own in the first share that it holds."""
    return share, b"pulse"


def reply_mailbox(process: str) -> str:
    return f"replies:{process}"


# One entry of a list, for `struct` and for NumPy. The label is an index into the list's sources.
ENTRY = struct.Struct("<IfBH")
ENTRY_FIELDS = [("item", "<u4"), ("score", "<f4"), ("label", "u1"), ("proposers", "<u2")]


class Published(Struct, array_like=True, gc=False):
    journal: str  # whose item numbers these are
    as_of: str
    model: str | None
    sources: tuple[str, ...]
    complete: bool  # no other item could have been listed
    entries: bytes
    own: Own | None = None  # of a user, as is the next
    others: dict[str, Published] = {}


class CatalogPage(Struct, array_like=True):
    """PAGE_SIZE items in order of number."""

    ids: list[str]
    gone_at: list[int]
    attributes: list[bytes]
    groups: dict[int, str] = {}


class CatalogIndex(Struct):
    journal: str
    pages: list[bytes]  # their digests


class ShareRecord(Struct):
    journal: str
    worker: str
    started: int  # when that worker did
    writes: int  # so that a store that was rolled back never matches
    completed: int  # every list that the journal touched up to here is published
    time: int
    lists: int = 0  # that this worker has written, in all its shares
    messages: int = 0  # and that it has taken from Kafka
    settings: str = ""  # a digest of those that shape the lists
    layout: int = LAYOUT_VERSION


class Pulse(Struct):
    """One worker's counts since it started, for the console."""

    worker: str
    time: int = 0
    events: int = 0
    freshness: list[int] = msgspec.field(default_factory=lambda: [0] * (len(SECONDS_BUCKETS) + 1))
    hits: int = 0
    judged: int = 0
    coverage: float = 0.0
    best_sellers: float = 0.0


class WorkerStatus(Struct):
    events: int = 0
    rejected: int = 0
    users: int = 0
    items: int = 0
    skipped: int = 0
    expired: int = 0
    erasures: int = 0
    model: str | None = None
    model_error: str | None = None
    training: dict[str, Any] | None = None  # the report of the active model
    unknown_types: dict[str, int] = {}
    last_rejects: list[dict[str, str]] = []


encode = msgspec.msgpack.Encoder().encode
decode_list = msgspec.msgpack.Decoder(Published).decode
_split_neighbours = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode


def decode_neighbours(value: bytes, by: str) -> Published | None:
    """Only the one list, of an item's several."""
    found = _split_neighbours(value).get(by)
    return None if found is None else decode_list(found)


def decode[Value](value: bytes | None, shape: type[Value]) -> Value | None:
    """None if there is no value, or one of another layout."""
    try:
        return None if value is None else msgspec.msgpack.decode(value, type=shape)
    except msgspec.DecodeError:
        return None


def digest(value: bytes) -> bytes:
    return blake2b(value, digest_size=8).digest()
