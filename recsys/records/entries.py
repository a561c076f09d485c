"""What the journal holds, and its encoding."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from recsys.errors import NewerFormat

JOURNAL_FORMAT = 1


class Events(Struct, omit_defaults=True):
    """Valid interactions in columns. The rarer fields are kept by row number."""

    users: list[str] = []
    items: list[str] = []
    types: list[str] = []
    times: list[int] = []
    unstated: list[int] = []  # rows whose time is a default, and so cannot identify a retry
    ratings: dict[int, float] = {}
    ids: dict[int, str] = {}
    requests: dict[int, str] = {}
    offsets: list[int] = []


class Change(Struct):
    """A partial update of an item's or a user's attributes, as JSON. A null removes an attribute."""

    subject: Literal["item", "user"]
    id: str
    attributes: bytes
    offset: int


class Reject(Struct):
    reason: str
    record: bytes
    index: int  # within its message or request
    offset: int


class Batch(Struct, tag="batch", omit_defaults=True):
    """Whole messages from one Kafka partition, in order, or one request."""

    arrival: int
    origin: str | None = None  # topic UUID and partition; the offsets count only where this is set
    events: Events = msgspec.field(default_factory=Events)
    changes: list[Change] = []
    rejects: list[Reject] = []

    @property
    def accepted(self) -> int:
        return len(self.events.users) + len(self.changes)


class Activation(Struct, tag="activation"):
    """Makes a stored model the active one, provided that `predecessor` still is."""

    model: str | None  # None goes back to the fixed blend
    predecessor: str | None
    report: dict[str, Any]


Entry = Batch | Activation

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Entry]).decode


def encode_entries(entries: list[Entry]) -> bytes:
    return bytes([JOURNAL_FORMAT]) + _encode(entries)


def decode_entries(payload: bytes) -> list[Entry]:
    if payload[0] > JOURNAL_FORMAT:
        raise NewerFormat("the journal", payload[0], JOURNAL_FORMAT)
    return _decode(memoryview(payload)[1:])
