"""What the journal holds, and its encoding."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from recsys.errors import FreshrecError, NewerFormat

Kind = Literal["events", "items", "users", "catalog"]
JOURNAL_FORMAT = 2  # which added erasures, merges and expiry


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

    def __post_init__(self) -> None:
        size, sparse = len(self.users), (self.unstated, self.ratings, self.ids, self.requests)
        if not size == len(self.items) == len(self.types) == len(self.times) or (
            any(sparse) and any(rows and not 0 <= min(rows) <= max(rows) < size for rows in sparse)
        ):
            raise ValueError("its columns are of different lengths")


def joined(parts: Sequence[Events]) -> Events:
    """Without their offsets."""
    if len(parts) == 1:
        return parts[0]
    whole = Events()
    for part in parts:
        first = len(whole.users)
        whole.users += part.users
        whole.items += part.items
        whole.types += part.types
        whole.times += part.times
        whole.unstated += [first + row for row in part.unstated]
        sparse: Any = (whole.ratings, part.ratings), (whole.ids, part.ids), (whole.requests, part.requests)
        for rows, more in sparse:
            for row, value in more.items():
                rows[first + row] = value
    return whole


class Change(Struct, omit_defaults=True):
    """A partial update of an item's or a user's attributes, in which a null removes one; an erasure; a
    merge; or the digest of an id that was erased elsewhere."""

    subject: Literal["item", "user", "erase", "merge", "tombstone"]
    id: str
    attributes: bytes  # JSON
    offset: int
    time: int = 0  # when it was sent, if not at the batch's arrival
    into: str = ""  # the account of a merge


class Reject(Struct, omit_defaults=True):
    reason: str
    record: bytes
    index: int  # within its message or request
    offset: int
    kind: Kind = "events"
    source: str = ""  # whose mapping read it
    time: int = 0  # the default for its events
    number: int = 0  # which the state gives it


class Batch(Struct, tag="batch", omit_defaults=True):
    """Whole messages from one Kafka partition, in order, or one request."""

    arrival: int
    origin: str | None = None  # topic UUID and partition; the offsets count only where this is set
    events: Events = msgspec.field(default_factory=Events)
    changes: list[Change] = []
    rejects: list[Reject] = []
    imported: bool = False  # from a file, so a row with no time may be of any age
    skipped: list[int] = []  # the offset of each record that was left out on purpose
    sent: int = 0  # its first Kafka message's own time, if that is recent
    served: list[tuple[str, str, int]] = []  # a user, an experiment's arm, and how many lists
    retried: int = 0  # the number of the reject that this was, and counts only while that is held

    @property
    def accepted(self) -> int:
        """The merges that a mapping finds beside events are not counted."""
        return len(self.events.users) if self.events.users or self.skipped else len(self.changes)


class Activation(Struct, tag="activation"):
    """Makes a stored model the active one, provided that `predecessor` still is."""

    model: str | None  # None goes back to the fixed blend
    predecessor: str | None
    report: dict[str, Any]


class Expiry(Struct, tag="expiry"):
    """Drops the events that arrived too long ago, and each user's oldest beyond a number."""

    time: int
    arrived_before: int
    events_per_user: int


Entry = Batch | Activation | Expiry

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Entry]).decode


def encode_entries(entries: list[Entry]) -> bytes:
    return bytes([JOURNAL_FORMAT]) + _encode(entries)


def decode_entries(payload: bytes) -> list[Entry]:
    if payload and payload[0] > JOURNAL_FORMAT:
        raise NewerFormat("the journal", payload[0], JOURNAL_FORMAT)
    try:
        return _decode(memoryview(payload)[1:])
    except (ValueError, RecursionError) as error:
        raise FreshrecError(f"the journal is damaged: {error}") from None
