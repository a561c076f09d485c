"""Scorers that cache the top of each item's row, and bring a row up to date when it is next read."""

from abc import abstractmethod
from typing import Annotated

import numpy as np
from msgspec import Meta

from recsys.config import Config, Count
from recsys.kernel import Array, kernel
from recsys.models.packed import Packed, item_bits
from recsys.models.products import mix_rows
from recsys.models.queries import Queries
from recsys.models.row_signals import row_signals
from recsys.models.scorer import Signals, SparseScorer
from recsys.models.selection import Sparse, Top, top_of_rows, top_of_sparse
from recsys.state.arrays import grown
from recsys.state.state import State

_ROWS_AT_ONCE = 64
_VERSION = np.dtype([("changes", "i8"), ("events", "i8")])  # as they were when the row was computed
_AGED = 1.25  # weights follow other items' popularity, so even an untouched row ages as the log grows


class RowsConfig(Config, frozen=True, kw_only=True):
    neighbours: Count = 100  # kept of each row
    history: Count = 50  # how many of a query's latest items count
    decay: Annotated[float, Meta(gt=0, le=1)] = 0.8  # each counts this much of the one after it


class RowScorer(SparseScorer):
    def __init__(self, config: RowsConfig) -> None:
        self._config = config
        self._cached = Packed(np.zeros((0, config.neighbours), np.int32), np.zeros(0, np.float32), 0)
        self._versions = np.zeros(0, _VERSION)
        self._erasures = 0

    @abstractmethod
    def rows(self, state: State, items: Array) -> Sparse:
        """The whole, current row of each item."""

    @abstractmethod
    def changes(self, state: State) -> Array:
        """By item, a count that grows as its row moves."""

    def candidates(self, state: State, queries: Queries, n: int) -> Top:
        if queries.of_single_items:  # the whole row serves a narrow filter or a long list
            return top_of_sparse(self.rows(state, queries.items), queries, n)
        return super().candidates(state, queries, n)

    def spread(self, state: State, queries: Queries) -> Sparse:
        weights = recency_weights(queries.starts, queries.likings, self._config.decay, self._config.history)
        self._refresh(state, queries.items, weights, queries.tolerance)
        return Sparse(*mix_rows(queries.starts, queries.items, weights, *self._cached, len(state.items)))

    def signals(self, state: State, queries: Queries, items: Array) -> Signals:
        self._scores(state, queries)  # brings the rows up to date
        return row_signals(queries, self._config.history, self._cached, items, len(state.items))

    def _refresh(self, state: State, items: Array, weights: Array, tolerance: float | None) -> None:
        size = len(state.items)
        cells, scales, bits = self._cached
        if size > len(self._versions) or item_bits(size) != bits:
            if item_bits(size) != bits:  # the catalogue has doubled
                self._versions[:] = 0
            self._cached = Packed(grown(cells, size), grown(scales, size), item_bits(size))
            self._versions = grown(self._versions, size)
        if state.erasures != self._erasures:  # no row may go on showing what an erased user did
            self._erasures = state.erasures
            self._versions[:size][self._versions["changes"][:size] != self.changes(state)[:size]] = 0
        limits = (0.0, 1.0) if tolerance is None else (tolerance, _AGED)
        stale = _claim_stale(items, weights, self._versions, self.changes(state), state.log.version, *limits)
        for start in range(0, len(stale), _ROWS_AT_ONCE):
            chunk = stale[start : start + _ROWS_AT_ONCE]
            self._cached.store(
                chunk, *top_of_rows(self.rows(state, chunk), chunk, size, self._config.neighbours)
            )


@kernel
def recency_weights(starts: Array, likings: Array, decay: float, history: int) -> Array:
    weights = np.zeros(len(likings))
    for b in range(len(starts) - 1):
        weight = 1.0
        for k in range(starts[b], min(starts[b + 1], starts[b] + history)):
            weights[k] = weight * likings[k]
            weight *= decay
    return weights


@kernel
def _claim_stale(
    items: Array, weights: Array, versions: Array, changes: Array, events: int, tolerance: float, aged: float
) -> Array:
    """The distinct items with a weight whose rows need computing, which it records as current."""
    stale = np.empty(len(items), np.int32)
    found = 0
    for item in items[weights > 0]:
        version = versions[item]
        if changes[item] > version.changes * (1 + tolerance) or events > version.events * aged:
            version.changes, version.events = changes[item], events
            stale[found] = item
            found += 1
    return stale[:found]
