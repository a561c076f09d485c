"""Scorers that take the dot product of a query's vector and each item's."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated

import numpy as np
from msgspec import Meta

from recsys.config import Config, Count, Positive
from recsys.kernel import Array, vector_kernel
from recsys.models.least_squares import solve_rows, whitening
from recsys.models.queries import Queries
from recsys.models.selection import Top, top_of_dense
from recsys.state.state import State

_FOLD_IN_STEPS = 12


class FactorScorer(ABC):
    """An item without a vector is never proposed, and scores 0. Nor is any proposed for a zero query."""

    @abstractmethod
    def item_vectors(self, state: State) -> Array: ...

    @abstractmethod
    def query_vectors(self, state: State, queries: Queries) -> Array: ...

    def candidates(self, state: State, queries: Queries, n: int) -> Top:
        vectors = self._vectors(state, queries)
        top = top_of_dense(vectors @ self.item_vectors(state).T, queries, n)
        top.items[top.scores == 0] = -1
        return top

    def score(self, state: State, queries: Queries, items: Array) -> Array:
        return _dots(self._vectors(state, queries), self.item_vectors(state), items)

    def _vectors(self, state: State, queries: Queries) -> Array:
        return queries.memo(self, lambda: self.query_vectors(state, queries))


class AlsConfig(Config, frozen=True, kw_only=True):
    factors: Annotated[int, Meta(ge=1, le=512)] = 64
    regularization: Positive = 10.0
    iterations: Count = 12


class Als(FactorScorer):
    """Implicit-feedback factorisation (Hu, Koren and Volinsky, 2008).

    Only item factors are stored. A user's vector is the least-squares solution for their live confidences.
    """

    def __init__(self, config: AlsConfig, arrays: Mapping[str, Array]) -> None:
        _, inverse = whitening(arrays["items"], float(arrays["regularization"]))
        self._white = arrays["items"] @ inverse.T

    def item_vectors(self, state: State) -> Array:
        return self._white

    def query_vectors(self, state: State, queries: Queries) -> Array:
        known = queries.items < len(self._white)
        starts = np.concatenate([[0], np.cumsum(known)])[queries.starts]
        extra = (state.confidences.confidence(queries.counts[known]) - 1).astype(np.float32)
        vectors = np.zeros((len(queries), self._white.shape[1]), np.float32)
        width = (0,) * vectors.shape[1]
        solve_rows(starts, queries.items[known], extra, self._white, vectors, _FOLD_IN_STEPS, width)
        return vectors


@vector_kernel
def _dots(queries: Array, vectors: Array, items: Array) -> Array:
    scores = np.zeros(items.shape, np.float32)
    for b in range(len(items)):
        for place in range(items.shape[1]):
            item = items[b, place]
            if 0 <= item < len(vectors):
                total = np.float32(0)
                for k in range(vectors.shape[1]):
                    total += queries[b, k] * vectors[item, k]
                scores[b, place] = total
    return scores
