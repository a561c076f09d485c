"""Event numbers in time order, for each user and for each item. Equal times keep their arrival order."""

import numpy as np

from recsys.kernel import Array, kernel
from recsys.state.arrays import Ragged, grown

REACH = 10  # no model of order looks further than this many events along a history


class Histories:
    def __init__(self) -> None:
        self.of_user = Ragged()  # choices: events with a weight above 0
        self.of_item = Ragged()
        self._others_of_user = Ragged()  # impressions, refunds, dislikes and unknown types
        self.changes = np.zeros(0, np.int64)  # by item: choices of it, or within REACH of one

    def reserve(self, users: int, items: int) -> None:
        self.of_user.reserve(users)
        self._others_of_user.reserve(users)
        self.of_item.reserve(items)
        self.changes = grown(self.changes, items)

    def add(self, events: Array, choices: Array, others: Array, marked: Array) -> None:
        _insert(self.of_item, events, "item", choices)
        users, earliest = _insert(self.of_user, events, "user", choices)
        _mark(events, self.of_user.rows, self.of_user.values, users, earliest, self.changes, marked)
        if len(others):
            _insert(self._others_of_user, events, "user", others)

    def all_of_user(self, events: Array, user: int) -> Array:
        numbers = np.concatenate([self.of_user[user], self._others_of_user[user]])
        return numbers[np.lexsort((numbers, events["time"][numbers]))]


def _insert(ragged: Ragged, events: Array, owner: str, numbers: Array) -> tuple[Array, Array]:
    rows, added = ragged.append(events[owner][numbers], numbers)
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
            ordered &= events[values[place - 1]].time <= events[values[place]].time
        if ordered:
            continue
        times = np.empty(added[k], np.int64)
        for place in range(added[k]):
            times[place] = events[values[end - added[k] + place]].time
        tail = values[end - added[k] : end][np.argsort(times, kind="mergesort")]
        old = end - added[k] - 1
        for number in tail[::-1]:
            while old >= row.start and events[values[old]].time > events[number].time:
                end -= 1
                values[end] = values[old]
                old -= 1
            end -= 1
            values[end] = number
        earliest[k] = end
    return earliest


@kernel
def _mark(
    events: Array, table: Array, values: Array, users: Array, earliest: Array, changes: Array, marked: Array
) -> None:
    for k in range(len(users)):
        row = table[users[k]]
        for place in range(max(earliest[k] - REACH, row.start), row.start + row.size):
            item = events[values[place]].item
            changes[item] += 1
            marked[item] = True
