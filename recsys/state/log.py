"""Every distinct event in arrival order, and the (user, item) pairs that they name.

A pair has no row of its own, since most have a single event. Its number is that of its first event.
"""

import numpy as np

from recsys.kernel import Array, kernel
from recsys.state.arrays import grown
from recsys.state.events import OPTIONAL, STATED_TIME, UNIQUE, EventTable
from recsys.state.retries import Held, admit, find_pairs, index_events

_LEAST_LOAD, _MOST_LOAD = 0.53, 0.8


class EventLog:
    def __init__(self) -> None:
        self.events = EventTable.empty()
        self.pair_count = 0
        # By event: ~(its pair's number) if it is not the pair's first. `Confidences` uses the firsts' cells.
        self.links = np.zeros(0, np.int32)
        self._columns, self._arrivals = self.events.columns.copy(), self.events.arrivals  # with room to grow
        self._pair_slots, self._repeat_slots = np.zeros(0, np.uint32), np.zeros(0, np.uint32)
        self._mask = 0
        self._dead = np.zeros(0, np.bool_)
        self.removed = 0

    @property
    def held(self) -> int:
        return len(self.events) - self.removed

    @property
    def version(self) -> int:
        """Grows with every change."""
        return len(self.events) + self.removed

    def remove(self, numbers: Array) -> None:
        """The rows stay until the state is next rebuilt, since histories name events by number."""
        self._dead = grown(self._dead, len(self.links))
        self._dead[numbers] = True
        self.removed += len(numbers)

    def dead(self) -> Array:
        """By event: whether it was removed."""
        return grown(self._dead, len(self.events))[: len(self.events)].copy()

    def reserve(self, extra: int) -> None:
        if (size := len(self.events) + extra) > len(self.links):
            self.links = grown(self.links[: len(self.events)], size * 3 // 2)
            for name, held in self.events.columns.items():
                if len(self._columns[name]) or name not in OPTIONAL:
                    self._columns[name] = grown(held, len(self.links))

    def add(self, rows: Array) -> Array:
        """Stores the rows that are not retries, and returns their indices in `rows`."""
        self.reserve(len(rows))
        self._widen(rows)
        self._make_slots(len(rows))
        count, runs, columns = len(self.events), len(self.events.arrivals), self._columns
        self._arrivals = grown(self._arrivals, runs + len(rows))
        slots = self._pair_slots, self._repeat_slots, self._mask
        kept, pairs = admit(rows, count, _identifying(columns), self.links, *slots)
        runs = _annotate(rows, kept, count, columns["rating"], columns["note"], self._arrivals, runs)
        self.pair_count += pairs
        self.events = EventTable(
            {name: column[: count + len(kept)] for name, column in columns.items()}, self._arrivals[:runs]
        )
        return kept

    def pairs(self) -> Array:
        """The numbers of all the pairs that are held."""
        return np.flatnonzero((self.links[: len(self.events)] >= 0) & ~self.dead()).astype(np.int32)

    def pair_of(self, numbers: Array) -> Array:
        """The pair of each numbered event."""
        links = self.links[numbers]
        return np.where(links < 0, ~links, numbers)

    def find_pairs(self, users: Array, items: Array) -> Array:
        """The number of each pair, or -1."""
        return find_pairs(self.events.core, self._pair_slots, self._mask, users, items)

    def _widen(self, rows: Array) -> None:
        """Begins the columns that these rows are the first to need."""
        last_type, needed = _survey(rows)
        if last_type >> 8 * self._columns["type"].itemsize:
            self._columns["type"] = grown(self.events["type"].astype(np.int32), len(self.links))
        for name, is_needed in zip(OPTIONAL, needed, strict=True):
            if is_needed and not len(self._columns[name]):
                self._columns[name] = grown(self.events[name], len(self.links))

    def _make_slots(self, extra: int) -> None:
        count = len(self.events)
        if outgrown := count + extra >= self._mask:
            self._mask = min(2 ** (4 * (count + extra)).bit_length(), 2**32) - 1
        index = _identifying(self.events.columns), self.links, self._mask
        if outgrown or self.pair_count + extra > _MOST_LOAD * len(self._pair_slots):
            self._pair_slots = index_events(*index, False, _slots_for(self.pair_count + extra))
        if outgrown or count - self.pair_count + extra > _MOST_LOAD * len(self._repeat_slots):
            self._repeat_slots = index_events(*index, True, _slots_for(count - self.pair_count + extra))


def _identifying(columns: dict[str, Array]) -> Held:
    return columns["core"], columns["type"], columns["stamp"], columns["basis"]


def _slots_for(entries: int) -> int:
    return int(entries / _LEAST_LOAD) + 64


@kernel
def _survey(rows: Array) -> tuple[int, tuple[bool, bool, bool, bool]]:
    """The highest type, and whether each OPTIONAL column is needed."""
    last_type, stamps, ratings, notes, bases = 0, False, False, False, False
    for row in rows:
        last_type = max(last_type, row.type)
        stamps |= row.stamp != row.time or row.basis == UNIQUE
        ratings |= not np.isnan(row.rating)
        notes |= row.note >= 0
        bases |= row.basis != STATED_TIME
    return last_type, (stamps, ratings, notes, bases)


@kernel
def _annotate(
    rows: Array, kept: Array, count: int, ratings: Array, notes: Array, arrivals: Array, runs: int
) -> int:
    """Stores the rest of the admitted rows. Returns how many runs of arrivals there now are."""
    for stored, k in enumerate(kept):
        if len(ratings):
            ratings[count + stored] = rows[k].rating
        if len(notes):
            notes[count + stored] = rows[k].note
        if not runs or arrivals[runs - 1].second != rows[k].arrived:
            arrivals[runs].first, arrivals[runs].second = count + stored, rows[k].arrived
            runs += 1
    return runs
