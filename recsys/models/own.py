"""The user's own items, for lists that allow repeats."""

import numpy as np

from recsys.models.queries import Queries
from recsys.models.rows import recency_weights
from recsys.models.scorer import SparseScorer
from recsys.models.selection import Sparse, Top, top_of_sparse
from recsys.state.state import State

_DECAY = 0.98


class Again(SparseScorer):
    """log(1 + f), less for each item that the user has chosen since."""

    def spread(self, state: State, queries: Queries) -> Sparse:
        values = recency_weights(queries.starts, np.log1p(queries.counts), _DECAY, len(queries.items))
        return Sparse(queries.starts, queries.items, values.astype(np.float32))

    def candidates(self, state: State, queries: Queries, n: int) -> Top:
        return top_of_sparse(self.spread(state, queries), queries.unblocked(), n)
