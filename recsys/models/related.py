"""Co-occurrence corrected for popularity, so that best-sellers do not turn up beside everything."""

import numpy as np

from recsys.config import Count, NonNegative
from recsys.kernel import Array, kernel
from recsys.models.products import through_users
from recsys.models.rows import RowsConfig, RowScorer
from recsys.models.selection import Sparse
from recsys.state.graph import Graph
from recsys.state.state import State


class RelatedConfig(RowsConfig, frozen=True, kw_only=True):
    history: Count = 80
    user_damping: NonNegative = 0.5  # γ
    query_exponent: NonNegative = 0.5  # a
    candidate_exponent: NonNegative = 0.55  # b
    shrinkage: NonNegative = 2.0  # h


class Related(RowScorer):
    """Σ over the users of both i and j of (their number of items)^−γ, divided by (d_i^a · d_j^b + h).

    γ = h = 0 gives cosine at a = b = ½ and lift at a = b = 1. γ = a = 1 and h = 0 gives RP3beta.
    """

    def __init__(self, config: RelatedConfig) -> None:
        super().__init__(config)
        self._weighting = config
        self._powers = np.zeros(0)  # d^b by d, since pow costs more than all the rest

    def graph(self, state: State) -> Graph:
        return state.graph

    def changes(self, state: State) -> Array:
        return self.graph(state).changes

    def rows(self, state: State, items: Array) -> Sparse:
        graph, config = self.graph(state), self._weighting
        starts, ones = np.arange(len(items) + 1), np.ones(len(items))
        rows = through_users(graph, starts, items, ones, len(state.items), config.user_damping)
        if graph.most_users >= len(self._powers):
            self._powers = np.arange(2.0 * graph.most_users + 1) ** config.candidate_exponent
        query_parts = graph.diagonal[items].astype(float) ** config.query_exponent
        _normalise(*rows, query_parts, graph.diagonal, self._powers, float(config.shrinkage))
        return rows


class Bought(Related):
    """The same, on purchases alone."""

    def graph(self, state: State) -> Graph:
        return state.purchases


@kernel
def _normalise(
    starts: Array, items: Array, values: Array, query_parts: Array, diagonal: Array, powers: Array, h: float
) -> None:
    for b in range(len(query_parts)):
        for k in range(starts[b], starts[b + 1]):
            values[k] /= query_parts[b] * powers[diagonal[items[k]]] + h
