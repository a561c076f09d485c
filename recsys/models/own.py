"""The user's own items, for lists that allow repeats."""

import numpy as np

from recsys.kernel import Array
from recsys.models.queries import Queries
from recsys.models.rows import recency_weights
from recsys.models.scorer import FACT, Signals, SparseScorer
from recsys.models.selection import Sparse, Top, gather, top_of_sparse
from recsys.state.state import State

_DECAY = 0.98


class Again(SparseScorer):
    """log(1 + f), less for each item that the user has chosen since."""

    def spread(self, state: State, queries: Queries) -> Sparse:
        values = recency_weights(queries.starts, np.log1p(queries.counts), _DECAY, len(queries.items))
        return Sparse(queries.starts, queries.items, values.astype(np.float32))

    def candidates(self, state: State, queries: Queries, n: int) -> Top:
        return top_of_sparse(self._scores(state, queries), queries.unblocked(), n)

    def signals(self, state: State, queries: Queries, items: Array) -> Signals:
        own = queries.starts, queries.items
        seconds = ((state.clock - queries.times) / 1e6 + 1).astype(np.float32)
        return {
            "score": self.score(state, queries, items),
            FACT + "count": gather(*own, queries.counts.astype(np.float32), items, len(state.items)),
            FACT + "since": gather(*own, seconds, items, len(state.items)),
        }
