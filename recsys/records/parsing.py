"""The one parser behind Kafka, HTTP, files and Python. A bad record becomes a reject and spoils nothing."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, Literal

import msgspec

from recsys.records.attributes import encode_attributes
from recsys.records.entries import Batch, Change, Reject
from recsys.records.values import MAX_ID_BYTES, parse_id, parse_rating, parse_time

MAX_MESSAGE_BYTES = 8 * 1024 * 1024
MAX_MESSAGE_RECORDS = 50_000
_KEPT_REJECT_BYTES = 16 * 1024
_SURELY_SHORT = MAX_ID_BYTES // 4  # in characters, each of up to four bytes
_UNREADABLE = (ValueError, RecursionError)
_CATALOG_SHAPES = "a catalogue record must have either item or user, or else erase or merge"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"

Kind = Literal["events", "items", "users", "catalog"]
Text = bytes | msgspec.Raw


class TooLarge(ValueError):
    pass


class _Event(msgspec.Struct, gc=False):
    user: Any = None
    item: Any = None
    type: Any = None
    time: Any = None
    rating: Any = None
    id: Any = None
    request: Any = None


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_check_json = msgspec.json.Decoder(msgspec.Raw).decode


def split_records(message: bytes) -> list[Any]:
    """The JSON text of each record in an object, an array or JSON Lines."""
    if len(message) > MAX_MESSAGE_BYTES:
        raise TooLarge(f"more than {MAX_MESSAGE_BYTES >> 20} MiB at once: send smaller batches")
    message = message.removeprefix(_BYTE_ORDER_MARK).strip()
    records: list[Any]
    try:
        records = _decode_array(message) if message.startswith(b"[") else [_check_json(message)]
    except _UNREADABLE:
        records = _split_leniently(message) or [line for line in message.splitlines() if line.strip()]
    if len(records) > MAX_MESSAGE_RECORDS:
        raise TooLarge(f"more than {MAX_MESSAGE_RECORDS:,} records at once: send smaller batches")
    return records


def _split_leniently(message: bytes) -> list[bytes]:
    """The elements of an array of which some are not strict JSON, such as NaN or half an emoji."""
    try:
        elements = json.loads(message.decode(errors="surrogateescape"), strict=False)
        return [json.dumps(element).encode() for element in elements] if isinstance(elements, list) else []
    except _UNREADABLE:
        return []


class BatchBuilder:
    """Parses records of one kind into a journal batch."""

    def __init__(self, kind: Kind, arrival: int, origin: str | None = None) -> None:
        self.batch = Batch(arrival, origin)
        self.reject_bytes = 0  # with their reasons, rejects can take far more room than they came in
        self._kind = kind
        self._add: Callable[[Text, int, int], None] = (
            self._add_event if kind == "events" else self._add_change
        )

    def add_message(self, message: bytes, time: int, offset: int) -> None:
        """Adds a Kafka message, whose own time is the default for its events."""
        if message.startswith(b"{") and len(message) <= MAX_MESSAGE_BYTES:
            try:
                return self._add(message, time, offset)
            except _UNREADABLE:
                pass  # JSON Lines, or a bad record: the general path tells which
        try:
            return self.add_records(split_records(message), time, offset)
        except TooLarge as error:
            return self._reject(error, message, 0, offset)

    def add_records(
        self, records: Iterable[Any], time: int, offset: int = 0, encode: Callable[[Any], bytes] | None = None
    ) -> None:
        """Adds records that are JSON text, or that `encode` turns into it."""
        add = self._add
        for index, record in enumerate(records):
            try:
                add(encode(record) if encode else record, time, offset)
            except (*_UNREADABLE, TypeError) as error:
                self._reject(error, ascii(record).encode() if encode else record, index, offset)

    def _reject(self, error: Exception, record: Text, index: int, offset: int) -> None:
        kept = bytes(record)[:_KEPT_REJECT_BYTES]
        self.batch.rejects.append(reject := Reject(_reason(error, record), kept, index, offset))
        self.reject_bytes += len(reject.reason) + len(kept)

    def _add_event(self, record: Text, default_time: int, offset: int) -> None:
        event = _decode_event(record)
        user, item, name, time, rating = event.user, event.item, event.type, event.time, event.rating
        if type(user) is not str or not 0 < len(user) <= _SURELY_SHORT:
            user = parse_id(user, "user")
        if type(item) is not str or not 0 < len(item) <= _SURELY_SHORT:
            item = parse_id(item, "item")
        if name is None or name == "":
            name = "view" if rating is None else "rate"
        elif type(name) is not str or len(name) > _SURELY_SHORT or not name.islower() or " " in name:
            name = parse_id(name, "type").strip().lower()
        if time is not None:
            time = parse_time(time)
        if rating is not None:
            rating = parse_rating(rating)
        event_id = None if event.id is None or event.id == "" else parse_id(event.id, "id")
        request = None if event.request is None or event.request == "" else parse_id(event.request, "request")

        # Nothing below can fail, so the columns stay aligned.
        events = self.batch.events
        row = len(events.users)
        events.users.append(user)
        events.items.append(item)
        events.types.append(name)
        if time is None:
            events.unstated.append(row)
            time = default_time
        events.times.append(time)
        if rating is not None:
            events.ratings[row] = rating
        if event_id is not None:
            events.ids[row] = event_id
        if request is not None:
            events.requests[row] = request
        if self.batch.origin:
            events.offsets.append(offset)

    def _add_change(self, record: Text, time: int, offset: int) -> None:
        fields = _decode_object(record)
        named: list[str] = [name for name in ("item", "user") if name in fields]
        if self._kind != "catalog":
            named = [self._kind.removesuffix("s")]
        elif not named:
            self.batch.changes.append(_identity_change(fields, time, offset))
            return
        elif len(named) > 1:
            raise ValueError(_CATALOG_SHAPES)
        subject: Literal["item", "user"] = "item" if named == ["item"] else "user"
        name = parse_id(fields.pop(subject, None), subject)
        self.batch.changes.append(Change(subject, name, encode_attributes(subject, fields), offset, time))


def _identity_change(fields: dict[str, Any], time: int, offset: int) -> Change:
    match [name for name in ("erase", "merge", "erased") if name in fields]:
        case ["erase"]:
            return Change("erase", parse_id(fields["erase"], "erase"), b"", offset, time)
        case ["merge"]:
            guest, account = parse_id(fields["merge"], "merge"), parse_id(fields.get("into"), "into")
            return Change("merge", guest, b"", offset, time, account)
        case ["erased"]:
            if not re.fullmatch("[0-9a-f]{32}", digest := str(fields["erased"])):
                raise ValueError("erased must be a digest from an export")
            return Change("tombstone", digest, b"", offset, min(parse_time(fields.get("time")), time))
    raise ValueError(_CATALOG_SHAPES)


def _reason(error: Exception, record: Text) -> str:
    if isinstance(error, msgspec.ValidationError):
        try:
            _check_json(record)
        except _UNREADABLE as malformed:  # the wrong shape was only the first fault that the decoder met
            error = malformed
    if isinstance(error, RecursionError):
        return "nested too deeply"
    if isinstance(error, UnicodeError):
        return "not UTF-8 text"
    if isinstance(error, msgspec.ValidationError):
        return f"not a record: {error}"
    if isinstance(error, msgspec.DecodeError):
        return f"not valid JSON: {error}"
    return str(error)
