"""A sparse linear model from the recent history to the next item."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from msgspec import Meta

from recsys.config import Config, Count, Positive
from recsys.kernel import Array
from recsys.models.packed import packed
from recsys.models.products import mix_rows
from recsys.models.queries import Queries
from recsys.models.row_signals import row_signals
from recsys.models.rows import recency_weights
from recsys.models.scorer import Signals, SparseScorer
from recsys.models.selection import Sparse
from recsys.state.arrays import grown
from recsys.state.state import State

_READINGS = ("last", "fast", "visit", "most")


class LinearConfig(Config, frozen=True, kw_only=True):
    items: Annotated[int, Meta(ge=1, le=10_000)] = 6_000  # the most chosen lately; the fit is dense in these
    neighbours: Count = 200  # weights kept for each
    history: Count = 40
    decay: Annotated[float, Meta(gt=0, le=1)] = 0.87
    regularization: Positive = 250.0
    dropout: Positive = 0.3


class Linear(SparseScorer):
    """xᵀB, where x is the decayed history and B its ridge regression onto the next new item.

    Unlike counts, it gives two items that always come together one vote between them. An item outside
    its chosen few has no weights, and scores 0.
    """

    def __init__(self, config: LinearConfig, arrays: Mapping[str, Array]) -> None:
        self._config = config
        # The last row is empty, and stands for every other item.
        neighbours = np.pad(arrays["neighbours"], ((0, 1), (0, 0)), constant_values=-1)
        self._row_of = np.full(arrays["items"].max(initial=0) + 1, len(arrays["items"]), np.int32)
        self._row_of[arrays["items"]] = np.arange(len(arrays["items"]))
        self._weights = packed(neighbours, np.pad(arrays["weights"], ((0, 1), (0, 0))), len(self._row_of))

    def spread(self, state: State, queries: Queries) -> Sparse:
        weights = recency_weights(
            queries.starts, np.ones(len(queries.items)), self._config.decay, self._config.history
        )
        rows = self._rows(state, queries)
        return Sparse(*mix_rows(queries.starts, rows, weights, *self._weights, len(state.items)))

    def signals(self, state: State, queries: Queries, items: Array) -> Signals:
        by_row = queries.changed(items=self._rows(state, queries))
        signals = row_signals(by_row, self._config.history, self._weights, items, len(state.items))
        return {"score": self.score(state, queries, items)} | {name: signals[name] for name in _READINGS}

    def _rows(self, state: State, queries: Queries) -> Array:
        self._row_of = grown(self._row_of, len(state.items), len(self._weights.cells) - 1)
        return self._row_of[queries.items]
