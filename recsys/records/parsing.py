"""The one parser behind Kafka, HTTP, files and Python. A bad record becomes a reject and spoils nothing."""

import re
from collections.abc import Callable, Iterable
from typing import Any, Literal

import msgspec
from msgspec.structs import astuple

from recsys.records.attributes import encode_attributes
from recsys.records.entries import Batch, Change, Kind, Reject
from recsys.records.mapping import Mapper, common_values
from recsys.records.names import recognise
from recsys.records.splitting import (
    MAX_MESSAGE_BYTES,
    UNREADABLE,
    TooLarge,
    binary_format,
    check_json,
    split_records,
)
from recsys.records.values import MAX_ID_BYTES, parse_id, parse_rating, parse_time

KEPT_REJECT_BYTES = 64 * 1024
_SURELY_SHORT = MAX_ID_BYTES // 4  # in characters, each of up to four bytes
_CATALOG_SHAPES = "a catalogue record must have either item or user, or else erase or merge"

Text = bytes | msgspec.Raw
Checked = tuple[str, str, str, int | None, float | None, str | None, str | None]


class _Event(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    user: Any = None
    item: Any = None
    type: Any = None
    time: Any = None
    rating: Any = None
    id: Any = None
    request: Any = None


_decode_event = msgspec.json.Decoder(_Event).decode
decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class BatchBuilder:
    """Parses records of one kind into a journal batch. Events may come through the mapping of a `source`."""

    def __init__(
        self, kind: Kind, arrival: int, origin: str | None = None, source: tuple[str, Mapper] | None = None
    ) -> None:
        self.batch = Batch(arrival, origin)
        self.extra_bytes = 0  # rejects and mapped events can take far more room than they came in
        self._kind = kind
        self._source = source[0] if source else ""
        self._mapper = source[1] if source else None
        self._merged: set[tuple[str, str]] = set()
        # Unbound, since a builder that referred to itself would be left for the collector, which pauses.
        own = BatchBuilder
        self._add: Callable[[BatchBuilder, Text, int, int], None] = (
            own._add_change if kind != "events" else own._add_mapped if source else own._add_event
        )

    def add_message(self, message: bytes | None, time: int, offset: int) -> None:
        """Adds a Kafka message, whose own time is the default for its events. A tombstone is skipped."""
        if not message:
            return self.batch.skipped.append(offset)
        if message.startswith(b"{") and len(message) <= MAX_MESSAGE_BYTES:
            try:
                return self._add(self, message, time, offset)
            except UNREADABLE:
                pass  # JSON Lines, or a bad record: the general path tells which
        try:
            return self.add_records(split_records(message), time, offset)
        except TooLarge as error:
            return self._reject(error, message, 0, time, offset)

    def add_records(
        self, records: Iterable[Any], time: int, offset: int = 0, encode: Callable[[Any], bytes] | None = None
    ) -> None:
        """Adds records that are JSON text, or that `encode` turns into it."""
        for index, record in enumerate(records):
            try:
                self._add(self, encode(record) if encode else record, time, offset)
            except (*UNREADABLE, TypeError) as error:
                self._reject(error, ascii(record).encode() if encode else record, index, time, offset)

    def _reject(self, error: Exception, record: Text, index: int, time: int, offset: int) -> None:
        kept, why = bytes(record)[:KEPT_REJECT_BYTES], reason(error, record)
        self.batch.rejects.append(Reject(why, kept, index, offset, self._kind, self._source, time))
        self.extra_bytes += len(why) + len(kept) + len(self._source) + 80

    def _add_event(self, record: Text, default_time: int, offset: int) -> None:
        try:
            values = astuple(_decode_event(record))
        except msgspec.ValidationError:  # it has other names, and so will those that follow
            self._add = BatchBuilder._add_by_common_names
            return self._add(self, record, default_time, offset)
        return self._append(check_event(*values), default_time, offset)

    def _add_by_common_names(self, record: Text, default_time: int, offset: int) -> None:
        self._append(check_event(*common_values(decode_object(record))), default_time, offset)

    def _add_mapped(self, record: Text, default_time: int, offset: int) -> None:
        """All of a record or none of it, so that trying a reject again doubles nothing."""
        assert self._mapper
        events, skipped, merge = self._mapper.map(decode_object(record))
        checked = [check_event(*event) for event in events]
        if merge and (pair := (parse_id(merge[0], "guest"), parse_id(merge[1], "user"))) not in self._merged:
            self._merged.add(pair)
            self.batch.changes.append(Change("merge", pair[0], b"", offset, default_time, pair[1]))
        for event in checked:
            self._append(event, default_time, offset)
        self.batch.skipped += [offset] * skipped
        self.extra_bytes += sum(
            len(event[0]) + len(event[5] or "") + len(event[6] or "") + 30 for event in checked[1:]
        )

    def _append(self, event: Checked, default_time: int, offset: int) -> None:
        user, item, name, time, rating, event_id, request = event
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
        fields = decode_object(record)
        named: list[str] = [name for name in ("item", "user") if name in fields]
        if self._kind != "catalog":
            named = [self._kind.removesuffix("s")]
        elif not named:
            self.batch.changes.append(_identity_change(fields, time, offset))
            return
        elif len(named) > 1:
            raise ValueError(_CATALOG_SHAPES)
        subject: Literal["item", "user"] = "item" if named == ["item"] else "user"
        name = parse_id(fields.pop(_id_key(subject, fields), None), subject)
        self.batch.changes.append(Change(subject, name, encode_attributes(subject, fields), offset, time))


def check_event(
    user: Any, item: Any, name: Any, time: Any, rating: Any, event_id: Any, request: Any
) -> Checked:
    if type(user) is not str or not 0 < len(user) <= _SURELY_SHORT:
        user = parse_id(user, "user")
    if type(item) is not str or not 0 < len(item) <= _SURELY_SHORT:
        item = parse_id(item, "item")
    if name is None or name == "":
        name = "view" if rating is None else "rate"
    elif type(name) is not str or len(name) > _SURELY_SHORT or not name.islower() or " " in name:
        name = parse_id(name, "type").strip().lower()
    return (
        user,
        item,
        name,
        time if time is None or (type(time) is int and 10**14 <= time < 10**17) else parse_time(time),
        None if rating is None else parse_rating(rating),
        None if event_id is None or event_id == "" else parse_id(event_id, "id"),
        None if request is None or request == "" else parse_id(request, "request"),
    )


def _id_key(subject: str, fields: dict[str, Any]) -> str:
    """The name under which an item's or a user's record has its id."""
    if subject in fields:
        return subject
    names = list(fields)
    place = recognise(subject + "s", names).get(subject)
    return subject if place is None else names[place]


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


def reason(error: Exception, record: Text) -> str:
    if found := binary_format(bytes(record)):
        return f"not JSON but {found}: convert it to JSON first"
    if isinstance(error, msgspec.ValidationError):
        try:
            check_json(record)
        except UNREADABLE as malformed:  # the wrong shape was only the first fault that the decoder met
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
