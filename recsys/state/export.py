"""What is held, as the records that would put it there again."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from recsys.kernel import Array
from recsys.records.lists import short_score
from recsys.records.values import iso
from recsys.state.events import EVENT_ID
from recsys.state.notes import Notes
from recsys.state.snapshot import Snapshot
from recsys.state.state import State
from recsys.state.users import name_of

Record = dict[str, Any]
_PAGE_RECORDS, _PAGE_BYTES = 5_000, 1024 * 1024


def user_profile(state: State, name: str) -> Record | None:
    """Of the account, if `name` is one of its aliases."""
    name = state.identities.account(name)
    user, aliases = state.users.find(name), state.identities.aliases_of(name)
    served = {arm: lists for arm, (lists, _) in state.experiments.served_to(name).items()}
    profile: Record = {
        "user": name,
        "aliases": aliases,
        "served": served,
        "attributes": {},
        "events": [],
        "items": [],
    }
    if user < 0:
        return profile if aliases or served else None
    events = state.log.events[state.histories.all_of_user(state.log.events.core, user)]
    names = state.users.name, state.items.names, state.confidences.type_ids.names
    pairs = state.pairs_of(user)
    counts = state.confidences.of(pairs).counts
    columns = state.log.events["item"][pairs], counts.tolist(), state.confidences.confidence(counts).tolist()
    return profile | {
        "attributes": state.catalog.users[user],
        "events": list(_events(events, events["time"], *names, state.notes)),
        "items": [
            {"item": state.items.names[item], "count": count, "confidence": confidence}
            for item, count, confidence in zip(*columns, strict=True)
            if count > 0
        ],
    }


def latest_events(state: State, n: int) -> list[Record]:
    """The latest to arrive first, each with its item's title."""
    events, name = state.log.events[: -20 * n - 1 : -1], state.users.name
    events = events[[bool(name(user)) for user in events["user"].tolist()]][:n]
    records = _events(
        events, events["time"], name, state.items.names, state.confidences.type_ids.names, state.notes
    )
    return [
        each | {"title": state.catalog.items[item].get("title")}
        for each, item in zip(records, events["item"].tolist(), strict=True)
    ]


def export_pages(snapshot: Snapshot) -> Iterator[tuple[str, bytes]]:
    """JSON Lines of bounded size, each with the name of the part that it belongs to."""
    clean = snapshot.clean()
    facts, events, user_name, notes = (
        clean.facts,
        clean.events,
        partial(name_of, clean.users),
        Notes(clean.notes),
    )
    parts: dict[str, Iterable[Record]] = {
        "erased": ({"erased": digest.hex(), "time": iso(time)} for digest, time in facts.erased.items()),
        "merges": ({"merge": guest, "into": account} for guest, account in facts.aliases.items()),
        "items": _described("item", facts.items.__getitem__, facts.item_attributes),
        "users": _described("user", user_name, facts.user_attributes),
        "events": (
            record
            for first in range(0, len(events), _PAGE_RECORDS)
            for page in [events[first : first + _PAGE_RECORDS]]
            # A stamp is the time by which a retry is known, and tells apart events that stated none.
            for times in [np.where(page["basis"] == EVENT_ID, page["time"], page["stamp"])]
            for record in _events(page, times, user_name, facts.items, facts.types, notes)
        ),
        "served": (
            {"user": user, "arm": arm, "lists": each[0]}
            for user, arms in facts.served.items()
            for arm, each in arms.items()
        ),
        "rejects": (
            {"reason": each.reason, "record": each.record.decode(errors="replace")} for each in facts.rejects
        ),
    }
    for name, records in parts.items():
        lines = map(msgspec.json.encode, records)
        while page := _page(lines):
            yield name, page


def _page(lines: Iterator[bytes]) -> bytes:
    page = bytearray()
    for line in islice(lines, _PAGE_RECORDS):
        page += line + b"\n"
        if len(page) > _PAGE_BYTES:
            break
    return bytes(page)


def _described(subject: str, name: Callable[[int], str], attributes: dict[int, bytes]) -> Iterator[Record]:
    return ({subject: name(number), **msgspec.json.decode(each)} for number, each in attributes.items())


def _events(
    events: Array,
    times: Array,
    user_name: Callable[[int], str],
    items: list[str],
    types: list[str],
    notes: Notes,
) -> Iterator[Record]:
    columns = (events[name].tolist() for name in ("user", "item", "type", "rating", "note"))
    for time, user, item, kind, rating, note in zip(times.tolist(), *columns, strict=True):
        record: Record = {
            "user": user_name(user),
            "item": items[item],
            "type": types[kind],
            "time": iso(time),
        }
        if not math.isnan(rating):
            record["rating"] = short_score(rating)
        if note >= 0:
            record |= {name: text for name, text in zip(("id", "request"), notes[note], strict=True) if text}
        yield record
