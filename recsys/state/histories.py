"""Events in time order, for each user and for each item. Equal times keep their arrival order."""

import numpy as np

from recsys.kernel import Array, kernel, prefetch
from recsys.records.values import SECOND
from recsys.state.arrays import Ragged, grown

REACH = 10  # a choice counts as changing the rows of this many items before it
STEP = np.dtype([("event", "i4"), ("item", "i4"), ("second", "u4")])  # with these, a walk stays in one array
# An item's oldest and latest choices, which ranking would otherwise fetch from all over the log.
_ENDS = np.dtype([("oldest", "i4"), ("latest", "i4"), ("oldest_second", "u4"), ("latest_second", "u4")])
_AHEAD = 8


class Histories:
    """`events` is always the core of the log."""

    def __init__(self) -> None:
        self.of_user = Ragged(STEP)  # choices: events with a weight above 0
        self.of_item = Ragged()  # the numbers of the same events
        self.others_of_user = Ragged(STEP)  # impressions, refunds, dislikes and unknown types
        self.ends = np.zeros(0, _ENDS)  # by item, if it has any choice
        self.changes = np.zeros(0, np.int64)  # by item: choices of it, or within REACH of one

    def reserve(self, users: int, items: int) -> None:
        self.of_user.reserve(users)
        self.others_of_user.reserve(users)
        self.of_item.reserve(items)
        self.ends, self.changes = grown(self.ends, items), grown(self.changes, items)

    def add(self, events: Array, choices: Array, others: Array, marked: Array) -> None:
        timelines = self.of_item
        items, added = timelines.append(events["item"][choices], choices)
        _merge_tails(events, timelines.rows, timelines.values, timelines.values, items, added)
        _note_ends(events, timelines.rows, timelines.values, items, self.ends)
        users, earliest = _insert(self.of_user, events, choices)
        _mark(self.of_user.rows, self.of_user.values, users, earliest, self.changes, marked)
        if len(others):
            _insert(self.others_of_user, events, others)

    def remove_user(self, events: Array, user: int, marked: Array) -> None:
        items, counts = np.unique(self.of_user[user]["item"], return_counts=True)
        _remove_choices(events, self.of_item.rows, self.of_item.values, items, counts, user)
        _note_ends(events, self.of_item.rows, self.of_item.values, items, self.ends)
        self.of_user.rows["size"][user] = self.others_of_user.rows["size"][user] = 0
        self.changes[items] += counts
        marked[items] = True

    def all_of_user(self, events: Array, user: int) -> Array:
        numbers = np.concatenate([self.of_user[user], self.others_of_user[user]])["event"]
        return numbers[np.lexsort((numbers, events["time"][numbers]))]

    def sizes(self, users: Array) -> Array:
        return self.of_user.rows["size"][users] + self.others_of_user.rows["size"][users]

    def contacts(self, users: Array) -> tuple[Array, Array, Array]:
        """Where each user's pairs start, and for each pair one of its events and its item."""
        chosen, others = self.of_user, self.others_of_user
        return _contacts(users, chosen.rows, chosen.values, others.rows, others.values, len(self.changes))


def _insert(ragged: Ragged, events: Array, numbers: Array) -> tuple[Array, Array]:
    steps, own = np.empty(len(numbers), STEP), events[numbers]
    steps["event"], steps["item"], steps["second"] = numbers, own["item"], own["time"] // SECOND
    rows, added = ragged.append(own["user"].copy(), steps)
    return rows, _merge_tails(events, ragged.rows, ragged.values, ragged.values["event"], rows, added)


@kernel
def _merge_tails(
    events: Array, table: Array, values: Array, numbers: Array, rows: Array, added: Array
) -> Array:
    """Sorts the newly appended end of each row into the rest. Returns where the earliest of it went.

    `numbers` is a view of the values' events.
    """
    earliest = np.empty(len(rows), np.int64)
    for k in range(len(rows)):
        near, far = min(k + _AHEAD, len(rows) - 1), min(k + 2 * _AHEAD, len(rows) - 1)
        prefetch(values, table[rows[far]].start + table[rows[far]].size - added[far] - 1)
        prefetch(events, numbers[max(table[rows[near]].start + table[rows[near]].size - added[near] - 1, 0)])
        row = table[rows[k]]
        end = row.start + row.size
        earliest[k] = end - added[k]
        ordered = True
        for place in range(max(end - added[k], row.start + 1), end):
            ordered &= events[numbers[place - 1]].time <= events[numbers[place]].time
        if ordered:
            continue
        times = np.empty(added[k], np.int64)
        for place in range(added[k]):
            times[place] = events[numbers[end - added[k] + place]].time
        order = np.argsort(times, kind="mergesort")
        tail, old = values[end - added[k] : end].copy(), end - added[k] - 1
        for new in order[::-1]:
            while old >= row.start and events[numbers[old]].time > times[new]:
                end -= 1
                values[end] = values[old]
                old -= 1
            end -= 1
            values[end] = tail[new]
        earliest[k] = end
    return earliest


@kernel
def _note_ends(events: Array, table: Array, numbers: Array, items: Array, ends: Array) -> None:
    for item in items:
        row, end = table[item], ends[item]
        if row.size:
            end.oldest, end.latest = numbers[row.start], numbers[row.start + row.size - 1]
            end.oldest_second = events[end.oldest].time // SECOND
            end.latest_second = events[end.latest].time // SECOND


@kernel
def _remove_choices(
    events: Array, table: Array, numbers: Array, rows: Array, counts: Array, user: int
) -> None:
    """Searches from the end, where the events of a guest who has just signed in are."""
    for k in range(len(rows)):
        row = table[rows[k]]
        first, left = row.start + row.size, counts[k]
        while left:
            first -= 1
            left -= events[numbers[first]].user == user
        for place in range(first, row.start + row.size):
            if events[numbers[place]].user != user:
                numbers[first] = numbers[place]
                first += 1
        row.size -= counts[k]


@kernel
def _contacts(
    users: Array, rows: Array, steps: Array, other_rows: Array, other_steps: Array, item_count: int
) -> tuple[Array, Array, Array]:
    room = 1
    for user in users:
        room += min(rows[user].size + other_rows[user].size, item_count) if user >= 0 else 0
    starts, events, items = (
        np.zeros(len(users) + 1, np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.int32),
    )
    taken, end = np.zeros(item_count, np.bool_), 0
    for b, user in enumerate(users):
        if user >= 0:
            for row, values in ((rows[user], steps), (other_rows[user], other_steps)):
                for step in values[row.start : row.start + row.size]:
                    events[end], items[end] = step.event, step.item
                    end += not taken[step.item]
                    taken[step.item] = True
        for place in range(starts[b], end):
            taken[items[place]] = False
        starts[b + 1] = end
    return starts, events[:end], items[:end]


@kernel
def _mark(table: Array, values: Array, users: Array, earliest: Array, changes: Array, marked: Array) -> None:
    for k in range(len(users)):
        row = table[users[k]]
        for place in range(max(earliest[k] - REACH, row.start), row.start + row.size):
            item = values[place].item
            changes[item] += 1
            marked[item] = True
