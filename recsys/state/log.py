"""Every distinct event in arrival order, and the (user, item) pairs that they name."""

import numpy as np

from recsys.kernel import Array, kernel, prefetch
from recsys.state.arrays import grown

# What `stamp` holds, by which a retry is known. An event that stated neither is never a retry: it gets the
# first free microsecond from its time on, so that it is known again in an export.
UNIQUE, STATED_TIME, EVENT_ID = 0, 1, 2

EVENT = np.dtype(
    [
        ("time", "<i8"),  # no later than its arrival
        ("stamp", "<i8"),
        ("user", "<i4"),
        ("item", "<i4"),
        ("pair", "<i4"),
        ("type", "<i4"),
        ("rating", "<f4"),  # NaN for none
        ("note", "<i4"),  # where its id and request are kept, or -1
        ("basis", "u1"),
        ("arrived", "<u4"),  # in seconds
    ]
)
PAIR = np.dtype(
    [
        ("added", "f8"),  # the weights of all but purchases and ratings
        ("user", "i4"),
        ("item", "i4"),
        ("purchases", "i4"),  # less refunds
        ("rating", "f4"),
        ("rated", "i4"),  # the event that gave the rating, or -1
        ("latest", "i4"),  # the latest event that chose the item, or -1
        ("disliked", "?"),
    ]
)
_MAX_LOAD = 0.6
_AHEAD = 8


class EventLog:
    def __init__(self) -> None:
        self._events = np.zeros(0, EVENT)
        self._pairs = np.zeros(0, PAIR)
        self.events = self._events[:0]
        self.pairs = self._pairs[:0]
        # Open-addressing hash tables of row numbers plus one.
        self._event_slots = np.zeros(64, np.int32)
        self._pair_slots = np.zeros(64, np.int32)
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
        self._dead = grown(self._dead, len(self.events))
        self._dead[numbers] = True
        self.removed += len(numbers)

    def dead(self) -> Array:
        """By event: whether it was removed."""
        return grown(self._dead, len(self.events))[: len(self.events)].copy()

    def reserve(self, extra: int) -> None:
        events, pairs = len(self.events) + extra, len(self.pairs) + extra
        if events > len(self._events):
            self._events = grown(self.events, events * 3 // 2)
        if pairs > len(self._pairs):
            self._pairs = grown(self.pairs, pairs * 3 // 2)
        if events > _MAX_LOAD * len(self._event_slots):
            self._event_slots = _index_events(self.events, _slots_for(events))
        if pairs > _MAX_LOAD * len(self._pair_slots):
            self._pair_slots = _index_pairs(self.pairs, _slots_for(pairs))

    def add(self, rows: Array) -> Array:
        """Stores the rows that are not retries, and returns their indices in `rows`."""
        self.reserve(len(rows))
        pairs = _number_pairs(self._pairs, len(self.pairs), self._pair_slots, rows)
        kept = _store_events(self._events, len(self.events), self._event_slots, rows)
        self.events = self._events[: len(self.events) + len(kept)]
        self.pairs = self._pairs[:pairs]
        return kept

    def find_pairs(self, users: Array, items: Array) -> Array:
        """The number of each pair, or -1."""
        return _find_pairs(self.pairs, self._pair_slots, users, items)


def _slots_for(rows: int) -> int:
    return 1 << int(rows / _MAX_LOAD).bit_length()


@kernel
def _hash(first: int, second: int) -> np.int64:
    mixed = (np.uint64(first) * np.uint64(0x9E3779B97F4A7C15)) ^ np.uint64(second)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64((mixed ^ (mixed >> np.uint64(32))) >> np.uint64(1))


@kernel
def _pair_slot(pairs: Array, slots: Array, user: int, item: int) -> np.int64:
    """The slot that holds the pair, or the empty one where it belongs."""
    slot = _hash(user, item) & (len(slots) - 1)
    while slots[slot] and (pairs[slots[slot] - 1].user != user or pairs[slots[slot] - 1].item != item):
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def _event_hash(row: np.record) -> np.int64:
    return _hash((np.int64(row.type) << 32) + row.pair, row.stamp)


@kernel
def _event_slot(events: Array, slots: Array, row: np.record) -> np.int64:
    slot = _event_hash(row) & (len(slots) - 1)
    while slots[slot]:
        held = events[slots[slot] - 1]
        if held.pair == row.pair and held.stamp == row.stamp and held.type == row.type:  # noqa: SIM102
            if (held.basis == EVENT_ID) == (row.basis == EVENT_ID):
                break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def _restamp(events: Array, slots: Array, row: np.record) -> np.int64:
    """Moves a taken stamp to a free one, by galloping and then bisecting, and returns its slot."""
    taken, step = row.stamp, 1
    row.stamp = taken + step
    while slots[_event_slot(events, slots, row)]:
        taken, step = row.stamp, 2 * step
        row.stamp = taken + step
    free = row.stamp
    while free - taken > 1:
        row.stamp = (taken + free) // 2
        taken, free = (row.stamp, free) if slots[_event_slot(events, slots, row)] else (taken, row.stamp)
    row.stamp = free
    return _event_slot(events, slots, row)


@kernel
def _number_pairs(pairs: Array, count: int, slots: Array, rows: Array) -> int:
    for k, row in enumerate(rows):
        near, far = rows[min(k + _AHEAD, len(rows) - 1)], rows[min(k + 2 * _AHEAD, len(rows) - 1)]
        prefetch(pairs, slots[_hash(near.user, near.item) & (len(slots) - 1)] - 1)
        prefetch(slots, _hash(far.user, far.item) & (len(slots) - 1))
        slot = _pair_slot(pairs, slots, row.user, row.item)
        if not slots[slot]:
            pair = pairs[count]
            pair.user, pair.item, pair.rated, pair.latest = row.user, row.item, -1, -1
            count += 1
            slots[slot] = count
        row.pair = slots[slot] - 1
    return count


@kernel
def _store_events(events: Array, count: int, slots: Array, rows: Array) -> Array:
    kept = np.empty(len(rows), np.int32)
    stored = 0
    for k in range(len(rows)):
        near, far = rows[min(k + _AHEAD, len(rows) - 1)], rows[min(k + 2 * _AHEAD, len(rows) - 1)]
        prefetch(events, slots[_event_hash(near) & (len(slots) - 1)] - 1)
        prefetch(slots, _event_hash(far) & (len(slots) - 1))
        slot = _event_slot(events, slots, rows[k])
        if slots[slot]:
            if rows[k].basis != UNIQUE:
                continue
            slot = _restamp(events, slots, rows[k])
        slots[slot] = count + stored + 1
        events[count + stored] = rows[k]
        kept[stored] = k
        stored += 1
    return kept[:stored]


@kernel
def _index_pairs(pairs: Array, size: int) -> Array:
    slots = np.zeros(size, np.int32)
    for number in range(len(pairs)):
        later = pairs[min(number + 2 * _AHEAD, len(pairs) - 1)]
        prefetch(slots, _hash(later.user, later.item) & (size - 1))
        slots[_pair_slot(pairs, slots, pairs[number].user, pairs[number].item)] = number + 1
    return slots


@kernel
def _index_events(events: Array, size: int) -> Array:
    slots = np.zeros(size, np.int32)
    for number in range(len(events)):
        prefetch(slots, _event_hash(events[min(number + 2 * _AHEAD, len(events) - 1)]) & (size - 1))
        slots[_event_slot(events, slots, events[number])] = number + 1
    return slots


@kernel
def _find_pairs(pairs: Array, slots: Array, users: Array, items: Array) -> Array:
    numbers = np.empty(len(users), np.int32)
    for k in range(len(users)):
        numbers[k] = slots[_pair_slot(pairs, slots, users[k], items[k])] - 1
    return numbers
