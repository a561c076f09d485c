"""Every distinct event in arrival order, and the (user, item) pairs that they name.

A pair has no row of its own, since most have a single event. Its number is that of its first event.
"""

from typing import Any

import numpy as np

from recsys.kernel import Array, kernel, prefetch
from recsys.state.arrays import grown
from recsys.state.events import EVENT_ID, OPTIONAL, STATED_TIME, UNIQUE, EventTable

_LEAST_LOAD, _MOST_LOAD = 0.53, 0.8
_AHEAD = 8
_Held = tuple[Array, Array, Array, Array]  # the columns that identify an event: core, type, stamp and basis


class EventLog:
    def __init__(self) -> None:
        self.events = EventTable.empty()
        self.pair_count = 0
        # By event: ~(its pair's number) if it is not the pair's first. `Confidences` uses the firsts' cells.
        self.links = np.zeros(0, np.int32)
        self._columns, self._arrivals = self.events.columns.copy(), self.events.arrivals  # with room to grow
        # Open-addressing hash tables, of the first events and of the rest. A slot has an event's number plus
        # one under `_mask`, and above it some bits of the hash, which spare most looks at the events.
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
        kept, pairs = _admit(rows, count, _identifying(columns), self.links, *slots)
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
        return _find_pairs(self.events.core, self._pair_slots, self._mask, users, items)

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
            self._pair_slots = _index(*index, False, _slots_for(self.pair_count + extra))
        if outgrown or count - self.pair_count + extra > _MOST_LOAD * len(self._repeat_slots):
            self._repeat_slots = _index(*index, True, _slots_for(count - self.pair_count + extra))


def _identifying(columns: dict[str, Array]) -> _Held:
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
def _hash(first: int, second: int) -> int:
    mixed = (np.uint64(first) * np.uint64(0x9E3779B97F4A7C15)) ^ np.uint64(second)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64((mixed ^ (mixed >> np.uint64(32))) >> np.uint64(1)).item()


@kernel
def _event_hash(user: int, item: int, kind: int, stamp: int) -> int:
    return _hash(_hash(user, item) + kind, stamp)


@kernel
def _home(hashed: int, size: int) -> int:
    return (hashed >> 32) * size >> 31


@kernel
def _tag(hashed: int, mask: int) -> int:
    return hashed & 0xFFFFFFFF & ~mask


@kernel
def _pair_slot(core: Array, slots: Array, mask: int, user: int, item: int) -> int:
    """The slot that holds the pair, or the empty one where it belongs."""
    hashed = _hash(user, item)
    slot = _home(hashed, len(slots))
    while slots[slot]:
        if slots[slot] & ~mask == _tag(hashed, mask):
            first = core[(slots[slot] & mask) - 1]
            if first.user == user and first.item == item:
                break
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return slot


@kernel
def _is_retry_of(held: _Held, number: int, row: np.record) -> bool:
    core, types, stamps, bases = held
    stamp = stamps[number] if len(stamps) else core[number].time
    has_id = len(bases) > 0 and bases[number] == EVENT_ID
    is_same_pair = core[number].user == row.user and core[number].item == row.item
    return (
        stamp == row.stamp
        and is_same_pair
        and types[number] == row.type
        and has_id == (row.basis == EVENT_ID)
    )


@kernel
def _free_slot(held: _Held, slots: Array, mask: int, first: int, row: Any) -> int:
    """Where a further event of the pair `first` belongs, or -1 if it is held already."""
    if _is_retry_of(held, first, row):
        return -1
    hashed = _event_hash(row.user, row.item, row.type, row.stamp)
    slot = _home(hashed, len(slots))
    while slots[slot]:
        if slots[slot] & ~mask == _tag(hashed, mask) and _is_retry_of(held, (slots[slot] & mask) - 1, row):
            return -1
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return slot


@kernel
def _restamp(held: _Held, slots: Array, mask: int, first: int, row: np.record) -> int:
    """Moves a taken stamp to a free one, by galloping and then bisecting, and returns its slot."""
    taken, step = row.stamp, 1
    row.stamp = taken + step
    while _free_slot(held, slots, mask, first, row) < 0:
        taken, step = row.stamp, 2 * step
        row.stamp = taken + step
    free = row.stamp
    while free - taken > 1:
        row.stamp = (taken + free) // 2
        is_taken = _free_slot(held, slots, mask, first, row) < 0
        taken, free = (row.stamp, free) if is_taken else (taken, row.stamp)
    row.stamp = free
    return _free_slot(held, slots, mask, first, row)


@kernel
def _admit(
    rows: Array, count: int, held: _Held, links: Array, pair_slots: Array, repeat_slots: Array, mask: int
) -> tuple[Array, int]:
    """Stores what identifies each row that is no retry. Returns those rows, and how many began a pair."""
    core, types, stamps, bases = held
    kept, stored, pairs = np.empty(len(rows), np.int32), 0, 0
    for k, row in enumerate(rows):
        near, far = rows[min(k + _AHEAD, len(rows) - 1)], rows[min(k + 2 * _AHEAD, len(rows) - 1)]
        prefetch(pair_slots, _home(_hash(far.user, far.item), len(pair_slots)))
        likely = pair_slots[_home(_hash(near.user, near.item), len(pair_slots))] & mask
        if likely:
            prefetch(core, likely - 1)
            prefetch(
                repeat_slots,
                _home(_event_hash(near.user, near.item, near.type, near.stamp), len(repeat_slots)),
            )
        number, slot = count + stored, _pair_slot(core, pair_slots, mask, row.user, row.item)
        if pair_slots[slot]:
            first = (pair_slots[slot] & mask) - 1
            slot = _free_slot(held, repeat_slots, mask, first, row)
            if slot < 0:
                if row.basis != UNIQUE:
                    continue
                slot = _restamp(held, repeat_slots, mask, first, row)
            repeat_slots[slot] = _tag(_event_hash(row.user, row.item, row.type, row.stamp), mask) | number + 1
            links[number] = ~first
        else:
            pair_slots[slot] = _tag(_hash(row.user, row.item), mask) | number + 1
            pairs += 1
        event = core[number]
        event.time, event.user, event.item, types[number] = row.time, row.user, row.item, row.type
        if len(stamps):
            stamps[number] = row.stamp
        if len(bases):
            bases[number] = row.basis
        kept[stored] = k
        stored += 1
    return kept[:stored], pairs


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


@kernel
def _index(held: _Held, links: Array, mask: int, of_repeats: bool, size: int) -> Array:
    core, types, stamps, _ = held
    slots, hashes, numbers = np.zeros(size, np.uint32), np.empty(256, np.int64), np.empty(256, np.int64)
    for start in range(0, len(core), len(hashes)):
        found = 0
        for number in range(start, min(start + len(hashes), len(core))):
            numbers[found] = number
            found += (links[number] < 0) == of_repeats
        for k in range(found):
            event = core[numbers[k]]
            if of_repeats:
                stamp = stamps[numbers[k]] if len(stamps) else event.time
                hashes[k] = _event_hash(event.user, event.item, types[numbers[k]], stamp)
            else:
                hashes[k] = _hash(event.user, event.item)
            prefetch(slots, _home(hashes[k], size))
        for k in range(found):
            slot = _home(hashes[k], size)
            while slots[slot]:
                slot = slot + 1 if slot + 1 < size else 0
            slots[slot] = _tag(hashes[k], mask) | numbers[k] + 1
    return slots


@kernel
def _find_pairs(core: Array, slots: Array, mask: int, users: Array, items: Array) -> Array:
    numbers = np.empty(len(users), np.int32)
    for k in range(len(users)):
        numbers[k] = (slots[_pair_slot(core, slots, mask, users[k], items[k])] & mask) - 1
    return numbers
