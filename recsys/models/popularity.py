"""What many people choose: ever, lately, and lately in the user's segment."""

from collections import defaultdict
from typing import Literal

import numpy as np

from recsys.config import Config
from recsys.kernel import Array, kernel, vector_kernel
from recsys.models.queries import Queries
from recsys.models.selection import Top, first_of_order
from recsys.state.state import State
from recsys.state.trends import SEGMENT_SPEEDS

_LEADERS = 512
_UNDERFLOW = -120  # near the least exponent of a 32-bit float


class Leaderboard:
    """Items in order of a level, of which only as many are sorted as the queries need."""

    def __init__(self) -> None:
        self._order = np.zeros(0, np.int32)
        self._version: object = None

    def first(self, levels: Array, nothing: float, version: object, queries: Queries, n: int) -> Array:
        if version != self._version:
            leaders, is_settled = _reordered(levels, self._order, nothing)
            self._order = leaders if is_settled else _ordered(levels, levels > nothing, _LEADERS)
            self._version = version
        items = first_of_order(self._order, queries, n)
        if len(self._order) == _LEADERS and -1 in items[:, -1].tolist():
            needed = n + int(np.diff(queries.blocked_starts).max())
            items = first_of_order(_ordered(levels, queries.allowed & (levels > nothing), needed), queries, n)
        return items


def _ordered(levels: Array, eligible: Array, n: int) -> Array:
    items = eligible.nonzero()[0]
    if len(items) > 2 * n:
        items = items[levels[items] >= np.partition(levels[items], -n)[-n]]
    return items[np.argsort(-levels[items], kind="stable")[:n]].astype(np.int32)


@kernel
def _reordered(levels: Array, leaders: Array, nothing: float) -> tuple[Array, bool]:
    """Mends the old order by insertion, since few move at a time. Gives up if many have joined."""
    floor = nothing if len(leaders) < _LEADERS else levels[leaders].min()
    waiting, count = np.empty(len(levels), np.bool_), 0
    for item in range(len(levels)):
        waiting[item] = (levels[item] >= floor) & (levels[item] > nothing)
        count += waiting[item]
    if count > 2 * _LEADERS:
        return leaders, False
    order, placed = np.empty(count, np.int32), 0
    for item in leaders:
        if waiting[item]:
            order[placed], waiting[item] = item, False
            placed += 1
    for item in range(len(levels) if placed < count else 0):
        if waiting[item]:
            order[placed] = item
            placed += 1
    for last in range(1, len(order)):
        item, place = order[last], last
        while place and (levels[order[place - 1]], item) < (levels[item], order[place - 1]):
            order[place] = order[place - 1]
            place -= 1
        order[place] = item
    return order[:_LEADERS], True


class Popular:
    """The number of users who have the item."""

    def __init__(self) -> None:
        self._board = Leaderboard()

    def candidates(self, state: State, queries: Queries, n: int) -> Top:
        users = state.graph.diagonal[: len(state.items)]
        items = self._board.first(users, 0, state.log.version, queries, n)
        return Top(items, self.score(state, queries, items))

    def score(self, state: State, queries: Queries, items: Array) -> Array:
        return state.graph.diagonal.take(items).astype(np.float32)


class TrendingConfig(Config, frozen=True, kw_only=True):
    speed: Literal["fast", "usual", "slow", "never"] = "usual"
    by_segment: bool = False

    def __post_init__(self) -> None:
        if self.by_segment and self.speed not in SEGMENT_SPEEDS:
            raise ValueError(f"by_segment needs a speed of {' or '.join(SEGMENT_SPEEDS)}")


class Trending:
    """Σ weight · 2^(−age / half-life) over the item's events, with ages counted from the latest event.

    With `by_segment`, only the events of users in the query's segment count.
    """

    def __init__(self, config: TrendingConfig) -> None:
        self._config = config
        self._boards: defaultdict[int, Leaderboard] = defaultdict(Leaderboard)

    def candidates(self, state: State, queries: Queries, n: int) -> Top:
        levels, rows = self._levels(state, queries)
        version, distinct = (state.log.version, state.trends.moves), set(rows.tolist())
        items = np.full((len(queries), n), -1, np.int32)
        for row in distinct - {-1}:
            first = self._boards[row].first(levels[row, : len(state.items)], -np.inf, version, queries, n)
            items = first if len(distinct) == 1 else np.where((rows == row)[:, None], first, items)
        return Top(items, self.score(state, queries, items))

    def score(self, state: State, queries: Queries, items: Array) -> Array:
        now = state.clock / state.trends.half_lives[self._config.speed]
        levels, rows = self._levels(state, queries)
        return decayed((levels,), rows, items, [now])[0]

    def _levels(self, state: State, queries: Queries) -> tuple[Array, Array]:
        """A table of levels, and each query's row in it."""
        if self._config.by_segment:
            return state.trends.by_segment[self._config.speed], queries.segments
        return state.trends.overall[self._config.speed], np.zeros(len(queries), np.int32)


def decayed(tables: tuple[Array, ...], rows: Array, items: Array, nows: list[float]) -> Array:
    """(tables, queries, n): each table's levels as weights at its own now."""
    return _decayed(tables, rows, items, np.array(nows))


@kernel
def _decayed(tables: tuple[Array, ...], rows: Array, items: Array, nows: Array) -> Array:
    values = np.full((len(tables), *items.shape), _UNDERFLOW, np.float32)
    for k in range(len(tables)):
        table, now = tables[k], nows[k]
        for b in range(len(items)):
            if rows[b] >= 0:
                levels, wanted, exponents = table[rows[b]], items[b], values[k, b]
                for place in range(len(wanted)):
                    exponents[place] = levels[wanted[place]] - now
    _raise_two(values.reshape(-1))
    return values


@vector_kernel
def _raise_two(values: Array) -> None:
    """In place. NumPy's `exp2` is vectorised only with AVX-512."""
    for k in range(len(values)):
        exponent = min(max(values[k], np.float32(_UNDERFLOW)), np.float32(-_UNDERFLOW))
        whole = np.rint(exponent)
        rest, series = (exponent - whole) * np.float32(np.log(2)), np.float32(1)
        for term in range(7, 0, -1):
            series = np.float32(1) + series * rest * np.float32(1 / term)
        power = np.int32(np.int32(whole) + 127 << 23).view(np.float32)
        values[k] = series * power if exponent > _UNDERFLOW else np.float32(0)
