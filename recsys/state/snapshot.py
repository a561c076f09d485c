"""A snapshot holds facts alone: ids, events, attributes and how far the sources were read.

Counts are rebuilt on loading, by the code that keeps them current, so new weights apply to old events.
"""

from typing import IO, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from recsys.archive import read_archive, write_archive
from recsys.config import EngineConfig
from recsys.kernel import Array
from recsys.records.entries import Activation, Reject
from recsys.state.events import EVENT, EventTable
from recsys.state.experiments import Served
from recsys.state.identities import Identities
from recsys.state.notes import Notes
from recsys.state.rejects import Rejects
from recsys.state.state import State
from recsys.state.texts import Texts
from recsys.state.users import Users

SNAPSHOT_FORMAT = 3


class Facts(Struct):
    """Those with a default are missing from format 1."""

    items: list[str]
    types: list[str]
    segments: list[str]
    user_attributes: dict[int, bytes]
    item_attributes: dict[int, bytes]
    withdrawn: dict[int, int]
    watermarks: dict[str, int]
    rejected: int
    rejects: list[Reject]
    activation: Activation | None
    described_at: dict[int, int] = {}
    aliases: dict[str, str] = {}
    erased: dict[bytes, int] = {}
    erasures: int = 0
    expired: int = 0
    expired_at: int = 0
    skipped: int = 0
    served: Served = {}


class _Header(Facts):
    """Formats 1 and 2 have these here, and not among the arrays."""

    users: list[str] = []
    note_text: bytes = b""


class Snapshot(NamedTuple):
    """Unaffected by later changes to the state, so that another thread can work on it."""

    facts: Facts
    users: Texts
    forgotten: list[int]  # the users who were erased or merged
    events: EventTable
    dead: Array  # by event: whether it is theirs
    notes: Texts
    serials: Array  # of the users, and then the next

    @classmethod
    def of(cls, state: State) -> Snapshot:
        facts = Facts(
            items=state.items.names.copy(),
            types=state.confidences.type_ids.names.copy(),
            segments=state.catalog.segments.names.copy(),
            user_attributes=state.catalog.users.encoded.copy(),
            item_attributes=state.catalog.items.encoded.copy(),
            withdrawn=state.catalog.withdrawn.copy(),
            watermarks=state.watermarks.copy(),
            rejected=state.rejects.total,
            skipped=state.skipped,
            served=state.experiments.served(),
            rejects=list(state.rejects),
            activation=state.activation,
            described_at=state.catalog.described_at.copy(),
            aliases=state.identities.aliases.copy(),
            erased=state.identities.erased.copy(),
            erasures=state.erasures,
            expired=state.expired,
            expired_at=state.expired_at,
        )
        users, events = state.users, state.log.events  # stored events never change
        serials, notes = users.serials(np.arange(len(users) + 1)), state.notes.texts.copy()
        return cls(
            facts, users.texts.copy(), users.forgotten.copy(), events, state.log.dead(), notes, serials
        )

    @classmethod
    def read(cls, file: IO[bytes], name: str) -> Snapshot:
        header, arrays = read_archive(file, f"snapshot {name}", SNAPSHOT_FORMAT, _Header)
        facts = Facts(
            **{name: value for name, value in asdict(header).items() if name in Facts.__struct_fields__}
        )
        if "events" in arrays:
            users, events, notes = _earlier(header, arrays)
        else:
            users, notes = (
                Texts(arrays[f"{name}_text"], arrays[f"{name}_ends"]) for name in ("user", "note")
            )
            events = EventTable(
                {name: arrays[name] for name in EventTable.empty().columns}, arrays["arrivals"]
            )
        serials = arrays.get("serials", np.arange(len(users) + 1))
        return cls(facts, users, [], events, np.zeros(len(events), np.bool_), notes, serials)

    def write(self, file: IO[bytes]) -> None:
        clean = self.clean()
        arrays = clean.events.columns | {"arrivals": clean.events.arrivals, "serials": clean.serials}
        for name, texts in (("user", clean.users), ("note", clean.notes)):
            data, bounds = texts.arrays()
            arrays |= {f"{name}_text": data, f"{name}_ends": bounds[1:]}
        write_archive(file, SNAPSHOT_FORMAT, clean.facts, arrays)

    def clean(self) -> Snapshot:
        """With no trace of the users who were erased or merged."""
        if not self.forgotten:
            return self
        named = np.ones(len(self.users), np.bool_)
        named[self.forgotten] = False
        return self.only(~self.dead, named)

    def only(self, kept_events: Array, kept_users: Array) -> Snapshot:
        """Users are numbered afresh, and keep their serials. Items keep their numbers."""
        facts, events = self.facts, self.events.take(kept_events)
        numbers, note_of = np.cumsum(kept_users, dtype=np.int32) - 1, events.columns["note"]
        events["user"][:] = numbers[events["user"]]
        noted = note_of >= 0
        notes = self.notes.only(note_of[noted])
        note_of[noted] = np.arange(len(notes))

        def renumbered[Value](table: dict[int, Value]) -> dict[int, Value]:
            return {int(numbers[user]): value for user, value in table.items() if kept_users[user]}

        facts = replace(
            facts,
            user_attributes=renumbered(facts.user_attributes),
            described_at=renumbered(facts.described_at),
        )
        users, serials = (
            self.users.only(np.flatnonzero(kept_users)),
            self.serials[np.append(kept_users, True)],
        )
        return Snapshot(facts, users, [], events, np.zeros(len(events), np.bool_), notes, serials)

    def restore(self, config: EngineConfig) -> State:
        facts, users, _, events, _, notes, serials = self.clean()
        state = State(config)
        state.users = Users(users.copy(), serials)
        state.items.add(facts.items)
        state.confidences.type_ids.add(facts.types)
        state.catalog.segments.add(facts.segments)
        state.reserve()
        for item, attributes in facts.item_attributes.items():
            state.catalog.update_item(item, attributes, facts.withdrawn.get(item, 0))
        for user, attributes in facts.user_attributes.items():
            state.describe_user(user, attributes, facts.described_at.get(user, 0))
        state.notes = Notes(notes.copy())
        state.identities = Identities(facts.aliases.copy(), facts.erased.copy())
        state.watermarks, state.skipped = facts.watermarks.copy(), facts.skipped
        state.rejects = Rejects(facts.rejects, facts.rejected)
        for name, arms in facts.served.items():
            for arm, served in arms.items():
                state.experiments.serve(name, arm, *served)
        state.activation = facts.activation
        state.erasures, state.expired, state.expired_at = facts.erasures, facts.expired, facts.expired_at
        state.load(events)
        return state


def _earlier(header: _Header, arrays: dict[str, Array]) -> tuple[Texts, EventTable, Texts]:
    """The users, events and notes of formats 1 and 2, which hold events as rows."""
    users, stored = Texts(), arrays["events"]
    users.extend([name.encode() for name in header.users])
    rows = np.zeros(len(stored), EVENT)
    for name in set(stored.dtype.names or ()).intersection(EVENT.names or ()):
        rows[name] = stored[name]
    if "arrived" not in (stored.dtype.names or ()):  # format 1 has no numbers of rejects either
        for back, reject in enumerate(reversed(header.rejects)):
            reject.number = header.rejected - back
    return users, EventTable.of(rows), Texts(header.note_text, arrays["note_ends"])
