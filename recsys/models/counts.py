"""Scores straight from the co-occurrence counts R = UᵀU, whose diagonal is D."""

import numpy as np

from recsys.kernel import Array
from recsys.models.products import through_users
from recsys.models.queries import Queries
from recsys.models.scorer import SparseScorer
from recsys.models.selection import Sparse
from recsys.state.state import State


class Cooccurrence(SparseScorer):
    """Uᵀ(Uq) − Dq. For one item i, the score of j is r_ij: the number of users who have both."""

    def spread(self, state: State, queries: Queries) -> Sparse:
        return through_users(state.graph, queries.starts, queries.items, queries.likings, len(state.items))


class Probability(SparseScorer):
    """Pq = Uᵀ(Uy) − Dy, with y = q / s for the row sums s. For one item i, that is P(j | i) = r_ij / s_i."""

    def spread(self, state: State, queries: Queries) -> Sparse:
        weights = distribution(queries) / np.maximum(state.graph.row_sums[queries.items], 1)
        return through_users(state.graph, queries.starts, queries.items, weights, len(state.items))


def distribution(queries: Queries) -> Array:
    """q: each query's likings, scaled to a sum of 1."""
    owners = np.repeat(np.arange(len(queries)), np.diff(queries.starts))
    return queries.likings / np.bincount(owners, queries.likings)[owners]
