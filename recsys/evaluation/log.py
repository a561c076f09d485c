"""A whole log as numbered rows, which a state can be fed up to any point."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recsys.config import EngineConfig
from recsys.kernel import Array
from recsys.records.entries import Batch
from recsys.records.types import type_weights
from recsys.state.admission import admitted
from recsys.state.log import EventLog
from recsys.state.state import State

_UNDATED = 1_577_836_800_000_000  # 2020-01-01: with no times at all, any fixed one keeps runs repeatable


@dataclass(frozen=True)
class Log:
    """Numbers go first to the described users and items, then in order of first sight, as a state's do."""

    config: EngineConfig
    catalog: list[Batch]
    rows: Array  # EVENT, retries included
    timed: Array  # by row: whether it stated its time
    users: list[str]
    items: list[str]
    types: list[str]
    described: tuple[int, int]  # how many users and items the catalogue names
    test_rows: int = 0  # how many at the end came from a test file

    @classmethod
    def of(cls, events: Batch, catalog: list[Batch], config: EngineConfig, test: Batch | None = None) -> Log:
        """In the order given. Rows with no time get the latest one, as if they had arrived last."""
        state = State(config)
        state.apply(list(catalog))
        described = len(state.users), len(state.items)
        parts = [
            state.number(admitted(batch, -1, state.identities), batch.arrival)
            for batch in (events, test)
            if batch
        ]
        rows = np.concatenate(parts)
        rows["note"] = -1
        timed = np.ones(len(rows), np.bool_)
        timed[events.events.unstated] = False
        timed[len(parts[0]) :][test.events.unstated if test else []] = False
        rows["time"][~timed] = rows["time"][timed].max() if timed.any() else _UNDATED
        names = state.users.names(), state.items.names, state.confidences.type_ids.names
        return cls(config, catalog, rows, timed, *names, described, len(rows) - len(parts[0]))

    def __len__(self) -> int:
        return len(self.rows)

    def reordered(self, order: Array) -> Log:
        """Only the rows of `order`, numbered afresh so that no number tells of a later row."""
        rows = self.rows[order]
        rows["user"], users = _renumbered(rows["user"], self.users, self.described[0])
        rows["item"], items = _renumbered(rows["item"], self.items, self.described[1])
        return replace(self, rows=rows, timed=self.timed[order], users=users, items=items, test_rows=0)

    @cached_property
    def pairs(self) -> Array:
        """By row: one number for its user and item."""
        return self.rows["user"].astype(np.int64) << 32 | self.rows["item"]

    @cached_property
    def distinct(self) -> Array:
        """The numbers of the rows that are not retries."""
        return EventLog().add(self.rows.copy())

    @cached_property
    def choices(self) -> Array:
        """The numbers of the distinct rows that have a weight above 0."""
        return self.distinct[self._typed().confidences.weights_of(self.rows[self.distinct]) > 0]

    def first_contacts(self) -> Array:
        """The numbers of the rows in which a user first chooses an item."""
        return self.choices[np.sort(np.unique(self.pairs[self.choices], return_index=True)[1])]

    def unknown_types(self) -> list[str]:
        known = type_weights(self.config.weights)
        return [name for name in self.types if name not in known]

    def start(self) -> State:
        """A state that holds the catalogue and no events."""
        state = self._typed()
        state.apply(list(self.catalog))
        return state

    def feed(self, state: State, start: int, stop: int) -> None:
        """Adds those rows. An id gets its number only now, so the future cannot widen an array."""
        self.add(state, self.rows[start:stop].copy())

    def add(self, state: State, rows: Array) -> None:
        if len(rows):
            state.users.add(self.users[len(state.users) : rows["user"].max() + 1])
            state.items.add(self.items[len(state.items) : rows["item"].max() + 1])
            state.add_rows(rows)

    def _typed(self) -> State:
        state = State(self.config)
        state.confidences.type_ids.add(self.types)
        state.confidences.add(0)
        return state


def _renumbered(numbers: Array, names: list[str], described: int) -> tuple[Array, list[str]]:
    seen, first = np.unique(numbers[numbers >= described], return_index=True)
    old = np.concatenate([np.arange(described), seen[np.argsort(first)]])
    new = np.zeros(len(names), np.int32)
    new[old] = np.arange(len(old))
    return new[numbers], [names[number] for number in old.tolist()]
