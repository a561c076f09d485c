"""The binary matrix U, by user and by item, with the diagonal and the row sums of UᵀU.

UᵀU itself is never held: a row is formed on demand, and `changes` tells a cache how far it has moved.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from recsys.kernel import Array, kernel
from recsys.state.arrays import Ragged, grown
from recsys.state.log import EventLog

# Given a user and some of their pairs (None for all), those pairs from the most recent to the least.
ByRecency = Callable[[int, Array | None], Array]


class Graph:
    def __init__(self, log: EventLog, max_items: int, by_recency: ByRecency) -> None:
        self._log = log
        self._max_items = max_items
        self._by_recency = by_recency
        self._wanted = np.zeros(0, np.uint8)  # a bit for each pair: in U but for the cap
        self._wanted_count = np.zeros(0, np.int32)  # by user
        self.items_of = Ragged()
        self.users_of = Ragged()
        self.diagonal = np.zeros(0, np.int64)
        self.most_users = 0  # that any item has ever had
        self.row_sums = np.zeros(0, np.int64)
        self.changes = np.zeros(0, np.int64)  # by item: how many counts in its row have ever moved

    def reserve(self, users: int, items: int) -> None:
        self.items_of.reserve(users)
        self.users_of.reserve(items)
        self._wanted_count = grown(self._wanted_count, users)
        self.diagonal = grown(self.diagonal, items)
        self.row_sums = grown(self.row_sums, items)
        self.changes = grown(self.changes, items)

    def update(self, pairs: Array, wanted: Array, marked: Array) -> None:
        """Puts each pair in U or takes it out, and marks the items whose rows moved."""
        self._wanted = grown(self._wanted, len(self._log.events) // 8 + 1)
        joining, leaving, capped = _sort_out(
            self._log.events.core, pairs, wanted, self._wanted, self._wanted_count, self._max_items
        )
        self._move(joining, leaving, marked)
        if len(capped):
            owners = self._log.events["user"][capped]
            for user in np.unique(owners):
                self._keep_most_recent(int(user), capped[owners == user], marked)

    def _keep_most_recent(self, user: int, touched: Array, marked: Array) -> None:
        items = self.items_of[user]
        members = self._log.find_pairs(np.full(len(items), user, np.int32), items)
        # Only a member's leaving can bring back an older pair, so only that looks at the whole history.
        none_leaves = self._are_wanted(members).all()
        contenders = np.append(members, _less(np.unique(touched), members)) if none_leaves else None
        ordered = self._by_recency(user, contenders)
        kept = ordered[self._are_wanted(ordered)][: self._max_items]
        self._move(_less(kept, members), _less(members, kept), marked)

    def _are_wanted(self, pairs: Array) -> Array:
        return (self._wanted[pairs >> 3] >> (pairs & 7) & 1).astype(np.bool_)

    def _move(self, joining: Array, leaving: Array, marked: Array) -> None:
        pairs, by_user, by_item = self._log.events.core, self.items_of, self.users_of
        sums = (self.diagonal, self.row_sums, self.changes, marked)
        if len(leaving):
            _leave(pairs, leaving, by_user.rows, by_user.values, by_item.rows, by_item.values, *sums)
        if len(joining):
            users, items = pairs["user"][joining], pairs["item"][joining]
            by_item.append(items, users)
            distinct, added = by_user.append(users, items)
            _count_joined(distinct, added, by_user.rows, by_user.values, *sums)
            self.most_users = int(self.diagonal[items].max(initial=self.most_users))


def _less(numbers: Array, others: Array) -> Array:
    return np.setdiff1d(numbers, others, assume_unique=True)


@kernel
def _sort_out(
    pairs: Array, numbers: Array, wanted: Array, was_wanted: Array, counts: Array, cap: int
) -> tuple[Array, Array, Array]:
    """Splits pairs into those that join, those that leave and those of users who are or were over the cap."""
    capped = np.empty(len(numbers), np.bool_)
    moves = np.zeros(len(numbers), np.int8)
    for k in range(len(numbers)):
        capped[k] = counts[pairs[numbers[k]].user] > cap
    for k in range(len(numbers)):
        byte, bit = numbers[k] >> 3, 1 << (numbers[k] & 7)
        if wanted[k] != (was_wanted[byte] & bit > 0):
            was_wanted[byte] ^= bit
            moves[k] = 1 if wanted[k] else -1
            counts[pairs[numbers[k]].user] += moves[k]
    for k in range(len(numbers)):
        if capped[k] or counts[pairs[numbers[k]].user] > cap:
            capped[k], moves[k] = True, 0
    return numbers[moves > 0], numbers[moves < 0], numbers[capped]


@kernel
def _count_joined(
    users: Array,
    added: Array,
    rows: Array,
    items: Array,
    diagonal: Array,
    row_sums: Array,
    changes: Array,
    marked: Array,
) -> None:
    for k in range(len(users)):
        row = rows[users[k]]
        for place in range(row.size):
            item = items[row.start + place]
            is_new = place >= row.size - added[k]
            gained = row.size - 1 if is_new else added[k]
            diagonal[item] += is_new
            row_sums[item] += gained
            changes[item] += gained + is_new
            marked[item] = True


@kernel
def _remove(row: Any, values: Array, value: int) -> None:
    place = row.start + row.size - 1
    while values[place] != value:
        place -= 1
    row.size -= 1
    values[place] = values[row.start + row.size]


@kernel
def _leave(
    pairs: Array,
    leaving: Array,
    user_rows: Array,
    items: Array,
    item_rows: Array,
    users: Array,
    diagonal: Array,
    row_sums: Array,
    changes: Array,
    marked: Array,
) -> None:
    for number in leaving:
        user, item = pairs[number].user, pairs[number].item
        row = user_rows[user]
        _remove(row, items, item)
        _remove(item_rows[item], users, user)
        for other in items[row.start : row.start + row.size]:
            row_sums[other] -= 1
            changes[other] += 1
            marked[other] = True
        diagonal[item] -= 1
        row_sums[item] -= row.size
        changes[item] += row.size + 1
        marked[item] = True
