"""A snapshot holds facts alone: ids, events, attributes and how far the sources were read.

Counts are rebuilt on loading, by the code that keeps them current, so new weights apply to old events.
"""

from itertools import compress
from typing import IO, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from recsys.archive import read_archive, write_archive
from recsys.config import EngineConfig
from recsys.kernel import Array
from recsys.records.entries import Activation, Reject
from recsys.state.experiments import Served
from recsys.state.identities import Identities
from recsys.state.log import EVENT
from recsys.state.notes import Notes
from recsys.state.rejects import Rejects
from recsys.state.state import State

SNAPSHOT_FORMAT = 2
_Value = TypeVar("_Value")


class Facts(Struct):
    """Those with a default are missing from format 1."""

    users: list[str]
    items: list[str]
    types: list[str]
    segments: list[str]
    user_attributes: dict[int, bytes]
    item_attributes: dict[int, bytes]
    withdrawn: dict[int, int]
    note_text: bytes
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


class Snapshot(NamedTuple):
    """Unaffected by later changes to the state, so that another thread can work on it."""

    facts: Facts
    events: Array
    dead: Array  # by event: its user was erased or merged
    note_ends: Array
    serials: Array  # of the users, and then the next

    @classmethod
    def of(cls, state: State) -> "Snapshot":
        facts = Facts(
            users=state.users.names.copy(),
            items=state.items.names.copy(),
            types=state.confidences.type_ids.names.copy(),
            segments=state.catalog.segments.names.copy(),
            user_attributes=state.catalog.users.encoded.copy(),
            item_attributes=state.catalog.items.encoded.copy(),
            withdrawn=state.catalog.withdrawn.copy(),
            note_text=bytes(state.notes.text),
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
        ends, serials = (
            np.array(state.notes.ends, "<i8"),
            state.users.serials(np.arange(len(state.users) + 1)),
        )
        return cls(facts, state.log.events, state.log.dead(), ends, serials)  # stored events never change

    @classmethod
    def read(cls, file: IO[bytes], name: str) -> "Snapshot":
        facts, arrays = read_archive(file, f"snapshot {name}", SNAPSHOT_FORMAT, Facts)
        events = stored = arrays["events"]
        if stored.dtype != EVENT:  # format 1 has no times of arrival, and no numbers of rejects
            events = np.zeros(len(stored), EVENT)
            events[list(stored.dtype.names or ())] = stored
            for back, reject in enumerate(reversed(facts.rejects)):
                reject.number = facts.rejected - back
        serials = arrays.get("serials", np.arange(len(facts.users) + 1))
        return cls(facts, events, np.zeros(len(events), np.bool_), arrays["note_ends"], serials)

    def write(self, file: IO[bytes]) -> None:
        clean = self.clean()
        arrays = {"events": clean.events, "note_ends": clean.note_ends, "serials": clean.serials}
        write_archive(file, SNAPSHOT_FORMAT, clean.facts, arrays)

    def clean(self) -> "Snapshot":
        """With no trace of the users who were erased or merged."""
        named = np.fromiter(map(bool, self.facts.users), np.bool_, len(self.facts.users))
        return self if named.all() else self.only(~self.dead, named)

    def only(self, kept_events: Array, kept_users: Array) -> "Snapshot":
        """Users are numbered afresh, and keep their serials. Items keep their numbers."""
        facts, events, numbers = self.facts, self.events[kept_events], np.cumsum(kept_users) - 1
        events["user"] = numbers[events["user"]]
        noted = events["note"] >= 0
        notes = Notes(facts.note_text, self.note_ends).only(events["note"][noted])
        events["note"][noted] = np.arange(noted.sum())

        def renumbered(table: dict[int, _Value]) -> dict[int, _Value]:
            return {int(numbers[user]): value for user, value in table.items() if kept_users[user]}

        facts = replace(
            facts,
            users=list(compress(facts.users, kept_users.tolist())),
            user_attributes=renumbered(facts.user_attributes),
            described_at=renumbered(facts.described_at),
            note_text=bytes(notes.text),
        )
        serials = self.serials[np.append(kept_users, True)]
        return Snapshot(facts, events, np.zeros(len(events), np.bool_), np.array(notes.ends, "<i8"), serials)

    def restore(self, config: EngineConfig) -> State:
        facts, events, _, note_ends, serials = self.clean()
        state = State(config)
        state.users.restore(facts.users, serials)
        state.items.add(facts.items)
        state.confidences.type_ids.add(facts.types)
        state.catalog.segments.add(facts.segments)
        state.reserve()
        for item, attributes in facts.item_attributes.items():
            state.catalog.update_item(item, attributes, facts.withdrawn.get(item, 0))
        for user, attributes in facts.user_attributes.items():
            state.describe_user(user, attributes, facts.described_at.get(user, 0))
        state.notes = Notes(facts.note_text, note_ends)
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
