"""Events as rows, for passing around, and as a table, for keeping."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys.kernel import Array, kernel

# What `stamp` holds, by which a retry is known. An event that stated neither is never a retry: it gets the
# first free microsecond from its time on, so that it is known again in an export.
UNIQUE, STATED_TIME, EVENT_ID = 0, 1, 2

CORE = np.dtype([("time", "<i8"), ("user", "<i4"), ("item", "<i4")])  # no time is later than its arrival
EVENT = np.dtype(
    [
        *CORE.descr,
        ("type", "<i4"),
        ("stamp", "<i8"),
        ("rating", "<f4"),  # NaN for none
        ("note", "<i4"),  # where its id and request are kept, or -1
        ("basis", "u1"),
        ("arrived", "<u4"),  # in seconds
    ]
)
OPTIONAL = ("stamp", "rating", "note", "basis")
_USUAL = {"type": 0, "rating": np.nan, "note": -1, "basis": STATED_TIME}  # and the usual stamp is the time
_RUN = np.dtype([("first", "<i4"), ("second", "<u4")])  # of events that arrived in the same second


@dataclass(frozen=True)
class EventTable:
    """Reads like an array of EVENT, in 17 bytes an event where that takes 41.

    An OPTIONAL column is empty while every event has its usual value, and types take one byte while they fit.
    """

    columns: dict[str, Array]  # "core", "type" and the OPTIONAL
    arrivals: Array

    @classmethod
    def empty(cls) -> EventTable:
        optional = {name: np.zeros(0, EVENT[name]) for name in OPTIONAL}
        return cls({"core": np.zeros(0, CORE), "type": np.zeros(0, np.uint8), **optional}, np.zeros(0, _RUN))

    @classmethod
    def of(cls, rows: Array) -> EventTable:
        core = rows[["time", "user", "item"]].astype(CORE)
        return cls({"core": core} | {name: rows[name] for name in ("type", *OPTIONAL)}, runs(rows["arrived"]))

    @property
    def core(self) -> Array:
        return self.columns["core"]

    def __len__(self) -> int:
        return len(self.core)

    def __getitem__(self, which: str | slice | Array) -> Array:
        """A column by its name, or else a copy of some rows."""
        if isinstance(which, str):
            return self._column(which)
        numbers = np.arange(*which.indices(len(self))) if isinstance(which, slice) else which
        rows, core = np.empty(len(numbers), EVENT), self.core[which]
        rows["time"], rows["user"], rows["item"] = core["time"], core["user"], core["item"]
        for name in ("type", *OPTIONAL):
            rows[name] = held[which] if len(held := self.columns[name]) else _usual(name, core)
        rows["arrived"] = _arrived(self.arrivals, numbers.astype(np.int64))
        return rows

    def take(self, which: slice | Array) -> EventTable:
        """Another table, of the events that are numbered or marked."""
        columns = {name: held[which] if len(held) else held for name, held in self.columns.items()}
        return EventTable(columns, runs(self["arrived"][which]))

    def _column(self, name: str) -> Array:
        if name == "arrived":
            return np.repeat(self.arrivals["second"], np.diff(self.arrivals["first"], append=len(self)))
        if (held := self.columns.get(name)) is None:
            return self.core[name]
        if len(held):
            return held
        return np.broadcast_to(np.asarray(_usual(name, self.core), held.dtype), len(self))


def runs(seconds: Array) -> Array:
    """A table's `arrivals`, from the second of each event."""
    firsts = np.flatnonzero(np.append(True, seconds[1:] != seconds[:-1])[: len(seconds)])
    arrivals = np.empty(len(firsts), _RUN)
    arrivals["first"], arrivals["second"] = firsts, seconds[firsts]
    return arrivals


@kernel
def _arrived(arrivals: Any, numbers: Array) -> Array:
    """NumPy's search would first copy the whole column."""
    return arrivals.second[np.searchsorted(arrivals.first, numbers, side="right") - 1]


def _usual(name: str, core: Array) -> Any:
    return core["time"] if name == "stamp" else _USUAL[name]
