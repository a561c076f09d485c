"""Events in time order, for each user and for each item. Equal times keep their arrival order."""

import numpy as np

from recsys.kernel import Array, kernel
from recsys.records.values import SECOND
from recsys.state.arrays import Ragged, grown

REACH = 10  # a choice counts as changing the rows of this many items before it
# `other` is the item in a user's history and the user in an item's. With these, a walk stays in one array.
STEP = np.dtype([("event", "i4"), ("other", "i4"), ("second", "u4")])


class Histories:
    def __init__(self) -> None:
        self.of_user = Ragged(STEP)  # choices: events with a weight above 0
        self.of_item = Ragged(STEP)
        self.others_of_user = Ragged(STEP)  # impressions, refunds, dislikes and unknown types
        self.changes = np.zeros(0, np.int64)  # by item: choices of it, or within REACH of one

    def reserve(self, users: int, items: int) -> None:
        self.of_user.reserve(users)
        self.others_of_user.reserve(users)
        self.of_item.reserve(items)
        self.changes = grown(self.changes, items)

    def add(self, events: Array, choices: Array, others: Array, marked: Array) -> None:
        _insert(self.of_item, events, "item", "user", choices)
        users, earliest = _insert(self.of_user, events, "user", "item", choices)
        _mark(self.of_user.rows, self.of_user.values, users, earliest, self.changes, marked)
        if len(others):
            _insert(self.others_of_user, events, "user", "item", others)

    def remove_user(self, user: int, marked: Array) -> None:
        items, counts = np.unique(self.of_user[user]["other"], return_counts=True)
        _remove_steps(self.of_item.rows, self.of_item.values, items, counts, user)
        self.of_user.rows["size"][user] = self.others_of_user.rows["size"][user] = 0
        self.changes[items] += counts
        marked[items] = True

    def all_of_user(self, events: Array, user: int) -> Array:
        numbers = np.concatenate([self.of_user[user], self.others_of_user[user]])["event"]
        return numbers[np.lexsort((numbers, events["time"][numbers]))]


def _insert(ragged: Ragged, events: Array, owner: str, other: str, numbers: Array) -> tuple[Array, Array]:
    steps = np.empty(len(numbers), STEP)
    steps["event"], steps["other"] = numbers, events[other][numbers]
    steps["second"] = events["time"][numbers] // SECOND
    rows, added = ragged.append(events[owner][numbers], steps)
    return rows, _merge_tails(events, ragged.rows, ragged.values, rows, added)


@kernel
def _merge_tails(events: Array, table: Array, values: Array, rows: Array, added: Array) -> Array:
    """Sorts the newly appended end of each row into the rest. Returns where the earliest of it went."""
    earliest = np.empty(len(rows), np.int64)
    for k in range(len(rows)):
        row = table[rows[k]]
        end = row.start + row.size
        earliest[k] = end - added[k]
        ordered = True
        for place in range(max(end - added[k], row.start + 1), end):
            before, step = values[place - 1], values[place]
            if before.second >= step.second:  # which spares most a look at the log
                ordered &= events[before.event].time <= events[step.event].time
        if ordered:
            continue
        times = np.empty(added[k], np.int64)
        for place in range(added[k]):
            times[place] = events[values[end - added[k] + place].event].time
        tail = values[end - added[k] : end][np.argsort(times, kind="mergesort")]
        old = end - added[k] - 1
        for step in tail[::-1]:
            while old >= row.start and events[values[old].event].time > events[step.event].time:
                end -= 1
                values[end] = values[old]
                old -= 1
            end -= 1
            values[end] = step
        earliest[k] = end
    return earliest


@kernel
def _remove_steps(table: Array, values: Array, rows: Array, counts: Array, other: int) -> None:
    """Searches from the end, where the events of a guest who has just signed in are."""
    for k in range(len(rows)):
        row = table[rows[k]]
        first, left = row.start + row.size, counts[k]
        while left:
            first -= 1
            left -= values[first].other == other
        for place in range(first, row.start + row.size):
            if values[place].other != other:
                values[first] = values[place]
                first += 1
        row.size -= counts[k]


@kernel
def _mark(table: Array, values: Array, users: Array, earliest: Array, changes: Array, marked: Array) -> None:
    for k in range(len(users)):
        row = table[users[k]]
        for place in range(max(earliest[k] - REACH, row.start), row.start + row.size):
            item = values[place].other
            changes[item] += 1
            marked[item] = True
