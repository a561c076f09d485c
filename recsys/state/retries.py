"""Finds an event's pair, and whether it is a retry, in two hash tables: of pairs' first events, and the rest.

A slot has an event's number plus one under `mask`, and above it some bits of the hash, which spare most
looks at the events.
"""

from typing import Any

import numpy as np

from recsys.kernel import Array, kernel, prefetch
from recsys.state.events import EVENT_ID, UNIQUE

_AHEAD = 8
Held = tuple[Array, Array, Array, Array]  # the columns that identify an event: core, type, stamp and basis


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
def _is_retry_of(held: Held, number: int, row: np.record) -> bool:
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
def _free_slot(held: Held, slots: Array, mask: int, first: int, row: Any) -> int:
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
def _restamp(held: Held, slots: Array, mask: int, first: int, row: np.record) -> int:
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
def admit(
    rows: Array, count: int, held: Held, links: Array, pair_slots: Array, repeat_slots: Array, mask: int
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
def index_events(held: Held, links: Array, mask: int, of_repeats: bool, size: int) -> Array:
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
def find_pairs(core: Array, slots: Array, mask: int, users: Array, items: Array) -> Array:
    numbers = np.empty(len(users), np.int32)
    for k in range(len(users)):
        numbers[k] = (slots[_pair_slot(core, slots, mask, users[k], items[k])] & mask) - 1
    return numbers
