"""Decayed popularity, overall and within each segment of users.

An item's level is log₂ Σ weight · 2^(time / half-life). It never needs decaying, takes events in any
order, and still ranks items whose events are years old.
"""

import numpy as np

from recsys.kernel import Array, kernel
from recsys.records.values import HOUR

SPEEDS = {"fast": 1 / 12, "usual": 1.0, "slow": 12.0, "never": np.inf}  # times the configured half-life
# Half-lives counted in events, which serve a log without times too. These alone depend on arrival order.
PACES = {"300": 300.0, "5000": 5_000.0, "50000": 50_000.0}
SEGMENT_SPEEDS = ("usual", "never")
_EVERYONE = np.zeros(0, np.int32)
_OF_PACES = np.array(list(PACES.values()))
_ROUNDING = 1e-9
_SIGNIFICANT_BITS = 12


class Trends:
    def __init__(self, half_life_hours: float) -> None:
        self.half_lives = {speed: half_life_hours * HOUR * times for speed, times in SPEEDS.items()}
        self._of_speeds = np.array(list(self.half_lives.values()))
        self._of_segments = np.array([self.half_lives[speed] for speed in SEGMENT_SPEEDS])
        self.overall = {speed: np.zeros((1, 0)) for speed in (*SPEEDS, *PACES)}
        self.by_segment = {speed: np.zeros((0, 0)) for speed in SEGMENT_SPEEDS}  # (segments, items)
        self.moves = 0  # of users between segments

    def reserve(self, segments: int, items: int) -> None:
        self.overall = {speed: _widened(levels, 1, items) for speed, levels in self.overall.items()}
        self.by_segment = {
            speed: _widened(levels, segments, items) for speed, levels in self.by_segment.items()
        }

    def add(self, events: Array, numbers: Array, weights: Array, segment_of: Array) -> None:
        tables, items = tuple(self.overall.values()), events["item"].copy()
        _add(tables[: len(SPEEDS)], self._of_speeds, _EVERYONE, items, weights, events["time"].copy())
        _add(tables[len(SPEEDS) :], _OF_PACES, _EVERYONE, items, weights, numbers.astype(np.int64))
        if len(self.by_segment["usual"]):
            self._add_to_segments(segment_of[events["user"]], events, weights)

    def remove(self, events: Array, numbers: Array, weights: Array, segment_of: Array) -> Array:
        """Returns the items that lost nearly all of some level. What is left of those is mostly rounding,
        so they are cleared, and their other events must be added again."""
        items, tables = np.unique(events["item"]), [*self.overall.values(), *self.by_segment.values()]
        before = np.vstack([levels[:, items] for levels in tables])
        self.add(events, numbers, -weights, segment_of)
        after = np.vstack([levels[:, items] for levels in tables])
        cleared = items[(after < before - _SIGNIFICANT_BITS).any(axis=0)]
        for levels in tables:
            levels[:, cleared] = -np.inf
        return cleared

    def move(self, events: Array, weights: Array, old: int, new: int) -> None:
        """Takes a user's events along to their new segment."""
        self._add_to_segments(np.full(len(events), old, np.int32), events, -weights)
        self._add_to_segments(np.full(len(events), new, np.int32), events, weights)
        self.moves += 1

    def _add_to_segments(self, segments: Array, events: Array, weights: Array) -> None:
        tables, items = tuple(self.by_segment.values()), events["item"].copy()
        _add(tables, self._of_segments, segments, items, weights, events["time"].copy())


def _widened(levels: Array, rows: int, items: int) -> Array:
    height, width = levels.shape
    if rows <= height and items <= width:
        return levels
    wider = np.full((max(rows, height), width if items <= width else items * 5 // 4), -np.inf)
    wider[:height, :width] = levels
    return wider


@kernel
def _add(
    tables: tuple[Array, ...], half_lives: Array, rows: Array, items: Array, weights: Array, moments: Array
) -> None:
    for table in range(len(tables)):
        levels = tables[table]
        for k, item in enumerate(items):
            row = rows[k] if len(rows) else 0
            if weights[k] != 0 and row >= 0:
                level, age = levels[row, item], moments[k] / half_lives[table]
                if level >= age:
                    total = 1 + weights[k] * np.exp2(age - level)
                else:
                    level, total = age, weights[k] + np.exp2(level - age)
                levels[row, item] = level + np.log2(total) if total > _ROUNDING else -np.inf
