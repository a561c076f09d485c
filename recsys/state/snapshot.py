"""A snapshot holds facts alone: ids, events, attributes and how far the sources were read.

Counts are rebuilt on loading, by the code that keeps them current, so new weights apply to old events.
"""

from typing import IO, NamedTuple

import numpy as np
from msgspec import Struct

from recsys.archive import read_archive, write_archive
from recsys.config import EngineConfig
from recsys.kernel import Array
from recsys.records.entries import Activation, Reject
from recsys.state.notes import Notes
from recsys.state.state import State

SNAPSHOT_FORMAT = 1
_REBUILD_CHUNK = 1_000_000


class _Facts(Struct):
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


class Snapshot(NamedTuple):
    """Unaffected by later changes to the state, so that another thread can write it."""

    facts: _Facts
    events: Array
    note_ends: Array

    @classmethod
    def of(cls, state: State) -> "Snapshot":
        facts = _Facts(
            users=state.users.names.copy(),
            items=state.items.names.copy(),
            types=state.confidences.type_ids.names.copy(),
            segments=state.catalog.segments.names.copy(),
            user_attributes=state.catalog.users.encoded.copy(),
            item_attributes=state.catalog.items.encoded.copy(),
            withdrawn=state.catalog.withdrawn.copy(),
            note_text=bytes(state.notes.text),
            watermarks=state.watermarks.copy(),
            rejected=state.rejected,
            rejects=list(state.rejects),
            activation=state.activation,
        )
        return cls(facts, state.log.events, np.array(state.notes.ends, "<i8"))  # stored events never change

    @classmethod
    def read(cls, file: IO[bytes], name: str) -> "Snapshot":
        facts, arrays = read_archive(file, f"snapshot {name}", SNAPSHOT_FORMAT, _Facts)
        return cls(facts, arrays["events"], arrays["note_ends"])

    def write(self, file: IO[bytes]) -> None:
        write_archive(file, SNAPSHOT_FORMAT, self.facts, {"events": self.events, "note_ends": self.note_ends})

    def restore(self, config: EngineConfig) -> State:
        facts, state = self.facts, State(config)
        state.users.add(facts.users)
        state.items.add(facts.items)
        state.confidences.type_ids.add(facts.types)
        state.catalog.segments.add(facts.segments)
        state.reserve()
        for item, attributes in facts.item_attributes.items():
            state.catalog.update_item(item, attributes, facts.withdrawn.get(item, 0))
        for user, attributes in facts.user_attributes.items():
            state.describe_user(user, attributes)
        state.notes = Notes(facts.note_text, self.note_ends.astype(np.int64).tobytes())
        state.watermarks, state.rejected = facts.watermarks.copy(), facts.rejected
        state.rejects.extend(facts.rejects)
        state.activation = facts.activation
        state.log.reserve(len(self.events))
        for start in range(0, len(self.events), _REBUILD_CHUNK):
            state.add_rows(self.events[start : start + _REBUILD_CHUNK].copy())
        state.apply([])  # clears the marks
        return state
