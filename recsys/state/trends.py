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
_ROUNDING = 1e-9
_SIGNIFICANT_BITS = 12


class Trends:
    def __init__(self, half_life_hours: float) -> None:
        self.half_lives = {speed: half_life_hours * HOUR * times for speed, times in SPEEDS.items()}
        self.overall = {speed: np.zeros((1, 0)) for speed in (*SPEEDS, *PACES)}
        self.by_segment = {speed: np.zeros((0, 0)) for speed in SEGMENT_SPEEDS}  # (segments, items)
        self.moves = 0  # of users between segments

    def reserve(self, segments: int, items: int) -> None:
        self.overall = {speed: _widened(levels, 1, items) for speed, levels in self.overall.items()}
        self.by_segment = {
            speed: _widened(levels, segments, items) for speed, levels in self.by_segment.items()
        }

    def add(self, events: Array, numbers: Array, weights: Array, segment_of: Array) -> None:
        for speed, half_life in self.half_lives.items():
            _add(self.overall[speed], _EVERYONE, events, weights, events["time"] / half_life)
        for pace, half_life in PACES.items():
            _add(self.overall[pace], _EVERYONE, events, weights, numbers / half_life)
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
        for speed, levels in self.by_segment.items():
            _add(levels, segments, events, weights, events["time"] / self.half_lives[speed])


def _widened(levels: Array, rows: int, items: int) -> Array:
    height, width = levels.shape
    if rows <= height and items <= width:
        return levels
    wider = np.full((max(rows, height), width if items <= width else items * 5 // 4), -np.inf)
    wider[:height, :width] = levels
    return wider


@kernel
def _add(levels: Array, rows: Array, events: Array, weights: Array, ages: Array) -> None:
    for k in range(len(events)):
        row = rows[k] if len(rows) else 0
        if weights[k] != 0 and row >= 0:
            level, age = levels[row, events[k].item], ages[k]
            if level >= age:
                total = 1 + weights[k] * np.exp2(age - level)
            else:
                level, total = age, weights[k] + np.exp2(level - age)
            levels[row, events[k].item] = level + np.log2(total) if total > _ROUNDING else -np.inf
