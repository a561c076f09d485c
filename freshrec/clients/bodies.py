"""Records as request bodies."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from freshrec.clients.results import Rejection
from freshrec.encoding import to_json
from recsys.records.mapping import common_values
from recsys.records.splitting import MAX_MESSAGE_BYTES, MAX_MESSAGE_RECORDS

Record = Mapping[str, Any]
Records = Record | Iterable[Record]


def with_ids(events: Iterable[Record]) -> Iterator[Record]:
    """Gives an id to each event that has neither one nor a time, so that sending it again is safe."""
    token = secrets.token_hex(8)
    for number, event in enumerate(events):
        if isinstance(event, Mapping) and all(type(name) is str for name in event):
            _, _, _, time, _, event_id, _ = common_values(dict(event))
            if all(to_json(value) in (b"null", b'""') for value in (time, event_id) if value is not None):
                event = {**event, "id": f"{token}{number:x}"}
        yield event


def bodies(
    records: Iterable[Record | bytes], rejected: list[Rejection]
) -> Iterator[tuple[Sequence[int], bytes]]:
    """JSON Lines within the service's limits, each with the indexes of its records.

    A record that cannot be sent at all goes to `rejected`, so that it does not spoil the others.
    """
    if (
        isinstance(records, list)
        and 0 < len(records) <= MAX_MESSAGE_RECORDS
        and set(map(type, records)) == {bytes}
    ):
        body = b"\n".join([*records, b""])
        if len(body) <= MAX_MESSAGE_BYTES and not body.startswith(b"["):
            yield range(len(records)), body
            return
    indexes: list[int] = []
    lines: list[bytes] = []
    size = 0
    for index, record in enumerate(records):
        try:
            line = record if isinstance(record, bytes) else to_json(record)
        except (TypeError, ValueError) as error:
            rejected.append(Rejection(index, f"cannot be written as JSON: {error}"))
            continue
        if line.startswith(b"["):  # alone in a body, it would count as several records
            rejected.append(Rejection(index, "is an array, not an object"))
            continue
        length = len(line) + 1
        if length > MAX_MESSAGE_BYTES:
            rejected.append(Rejection(index, f"is larger than a request's {MAX_MESSAGE_BYTES:,} bytes"))
            continue
        if size + length > MAX_MESSAGE_BYTES or len(lines) == MAX_MESSAGE_RECORDS:
            yield indexes, b"\n".join(lines) + b"\n"
            indexes, lines, size = [], [], 0
        indexes.append(index)
        lines.append(line)
        size += length
    if lines:
        yield indexes, b"\n".join(lines) + b"\n"
