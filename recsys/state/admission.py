"""Which of a batch's events may be stored, and under which user. It runs before any id gets a number."""

from typing import Any

from msgspec.structs import replace

from recsys.records.entries import Batch, Events
from recsys.records.values import HOUR
from recsys.state.identities import Identities

CLOCK_SLACK = HOUR  # how far ahead a sender's clock may run


def admitted(batch: Batch, passed: int, identities: Identities) -> Events:
    """Less the Kafka offsets up to `passed`, and what an erasure covers."""
    events = batch.events
    if batch.origin and events.offsets and events.offsets[0] <= passed:
        events = _only(events, [row for row, offset in enumerate(events.offsets) if offset > passed])
    if identities.erased:
        erased = {
            name: time for name in set(events.users) if (time := identities.erased_at(name)) is not None
        }
        if erased:
            events = _only(events, _since_erasure(events, erased, batch))
    if identities.aliases and not identities.aliases.keys().isdisjoint(events.users):
        events = replace(events, users=list(map(identities.account, events.users)))
    return events


def _since_erasure(events: Events, erased: dict[str, int], batch: Batch) -> list[int]:
    """An imported row with no time, or any dated in the future, may be as old as the erased ones."""
    undated = set(events.unstated if batch.imported else ())
    return [
        row
        for row, (user, time) in enumerate(zip(events.users, events.times, strict=True))
        if user not in erased or (erased[user] < time <= batch.arrival + CLOCK_SLACK and row not in undated)
    ]


def _only(events: Events, rows: list[int]) -> Events:
    place = {row: k for k, row in enumerate(rows)}
    columns: list[Any] = [events.users, events.items, events.types, events.times]
    sparse: list[Any] = [events.ratings, events.ids, events.requests]
    fields: list[Any] = [[column[row] for row in rows] for column in columns]
    fields.append([place[row] for row in events.unstated if row in place])
    fields += [{place[row]: value for row, value in each.items() if row in place} for each in sparse]
    return Events(*fields)
