"""Arrays that grow."""

import numpy as np
from numpy.typing import DTypeLike

from recsys.kernel import Array, kernel, prefetch

_ROW = np.dtype([("start", "u4"), ("size", "i4"), ("room", "i4")], align=True)
_AHEAD = 16


def grown(array: Array, size: int, fill: float = 0) -> Array:
    """`array` if it has `size` rows, else a longer copy."""
    if size <= len(array):
        return array
    longer = np.zeros((max(size, len(array) * 3 // 2, 64), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    if fill:
        longer[len(array) :] = fill
    return longer


class Ragged:
    """A list for each row, all in one array. Row r is `values[start : start + size]`."""

    def __init__(self, dtype: DTypeLike = np.int32) -> None:
        self.rows = self._table = np.zeros(0, _ROW)
        self.values = np.zeros(0, dtype)
        self._used, self._checked = 0, (0, 0.0)

    def __getitem__(self, row: int) -> Array:
        start = self.rows["start"][row]
        return self.values[start : start + self.rows["size"][row]]

    def reserve(self, rows: int) -> None:
        if rows > len(self._table):  # copying rows that were never used would make their pages take memory
            self._table = grown(self.rows if self._used else self.rows[:0], rows * 3 // 2)
        self.rows = self._table[: max(rows, len(self.rows))]

    def expect(self, rows: Array) -> None:
        """Lays an empty one out for values in those rows, so that adding them moves nothing."""
        self.rows["room"] = _snug(np.bincount(rows, minlength=len(self.rows)))
        self._compact(0)

    def tighten(self, loose: float) -> None:
        """Gives back spare room if it takes over `loose` times what it holds. That copies every value."""
        if (self._used, loose) != self._checked and self._used > loose * self.rows["size"].sum():
            self.rows["room"] = _snug(self.rows["size"])
            self._compact(0)
        self._checked = self._used, loose

    def latest(self, rows: Array, most: int) -> tuple[Array, Array]:
        """The last values of each row, end to end, and where each row's start. Row -1 is empty."""
        return _latest(self.rows, self.values, rows, most)

    def append(self, rows: Array, values: Array) -> tuple[Array, Array]:
        """Appends each value to its row. Returns the distinct rows, and how many values each got."""
        distinct, added, needed = _plan(self.rows, rows)
        if self._used + needed > len(self.values):
            self._compact(needed)
        self._used = _append(self.rows, self.values, self._used, distinct, added, rows, values)
        return distinct, added

    def _compact(self, needed: int) -> None:
        """Moves to a new array, closing the holes that rows left when they outgrew their room."""
        size = (int(self.rows["room"].sum()) + needed) * 3 // 2  # untouched pages take no memory
        values = np.zeros(size, self.values.dtype)
        self._used = _pack(self.rows, self.values, values)
        self.values = values


def _snug(sizes: Array) -> Array:
    return sizes + sizes // 8


@kernel
def _latest(table: Array, data: Array, rows: Array, most: int) -> tuple[Array, Array]:
    starts = np.zeros(len(rows) + 1, np.int64)
    for k, row in enumerate(rows):
        starts[k + 1] = starts[k] + (min(table[row].size, most) if row >= 0 else 0)
    values = np.empty(starts[-1], data.dtype)
    for k, row in enumerate(rows):
        for place in range(starts[k], starts[k + 1]):
            values[place] = data[table[row].start + table[row].size + place - starts[k + 1]]
    return starts, values


@kernel
def _room_for(size: int) -> int:
    return size + size // 2 + 1


@kernel
def _plan(table: Array, rows: Array) -> tuple[Array, Array, int]:
    """Counts in the table itself, where a negative room marks a row as met, and then puts it back."""
    distinct, added, count = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32), 0
    for k, row in enumerate(rows):
        prefetch(table, rows[min(k + _AHEAD, len(rows) - 1)])
        entry = table[row]
        if entry.room >= 0:
            distinct[count], added[count], entry.room = row, -entry.size, ~entry.room
            count += 1
        entry.size += 1
    needed = 0
    for k in range(count):
        entry = table[distinct[k]]
        added[k] += entry.size
        if entry.size > ~entry.room:
            needed += _room_for(entry.size)
        entry.size, entry.room = entry.size - added[k], ~entry.room
    return distinct[:count], added[:count], needed


@kernel
def _append(
    table: Array, data: Array, used: int, distinct: Array, added: Array, rows: Array, values: Array
) -> int:
    for place, row in enumerate(distinct):
        prefetch(data, table[distinct[min(place + _AHEAD, len(distinct) - 1)]].start)
        entry = table[row]
        if entry.size + added[place] > entry.room:
            for k in range(entry.size):
                data[used + k] = data[entry.start + k]
            entry.start = used
            entry.room = _room_for(entry.size + added[place])
            used += entry.room
    for k in range(len(rows)):
        later = table[rows[min(k + _AHEAD, len(rows) - 1)]]
        prefetch(data, later.start + later.size)
        prefetch(table, rows[min(k + 2 * _AHEAD, len(rows) - 1)])
        entry = table[rows[k]]
        data[entry.start + entry.size] = values[k]
        entry.size += 1
    return used


@kernel
def _pack(table: Array, old: Array, new: Array) -> int:
    used = 0
    for row in range(len(table)):
        prefetch(old, table[min(row + _AHEAD, len(table) - 1)].start)
        entry = table[row]
        for k in range(entry.size):
            new[used + k] = old[entry.start + k]
        entry.start = used
        used += entry.room
    return used
