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


class FactorConfig(Config, frozen=True, kw_only=True):
    approximate_from: Count = 50_000  # items


class FactorScorer(ABC):
    """An item without a vector is never proposed, and scores 0. Nor is any proposed for a zero query."""

    def __init__(self, config: FactorConfig, arrays: Mapping[str, Array]) -> None:
        self._config = config

    @abstractmethod
    def item_vectors(self, state: State) -> Array: ...

    @abstractmethod
    def query_vectors(self, state: State, queries: Queries) -> Array: ...

    @abstractmethod
    def similarity_vectors(self, state: State) -> Array:
        """Unit vectors, by which a single item is compared with the others."""

    def moved(self) -> Array:
        """The trained items whose vectors have changed since."""
        return np.zeros(0, np.int32)

    def candidates(self, state: State, queries: Queries, n: int) -> Top:
        vectors, items = self._vectors(state, queries)
        top = top_of_dense(vectors @ items.T, queries, n)
        top.items[top.scores == 0] = -1
        return top

    def score(self, state: State, queries: Queries, items: Array) -> Array:
        return _dots(*self._vectors(state, queries), items)

    def _vectors(self, state: State, queries: Queries) -> tuple[Array, Array]:
        """Those of the queries, and of the items."""
        if not queries.of_single_items:
            return queries.memo(self, lambda: self.query_vectors(state, queries)), self.item_vectors(state)
        items = self.similarity_vectors(state)
        known = queries.items < len(items)
        return items[queries.items * known] * known[:, None], items


class AlsConfig(FactorConfig, frozen=True, kw_only=True):
    factors: Annotated[int, Meta(ge=1, le=512)] = 64
    regularization: Positive = 10.0
    iterations: Count = 12


class Als(FactorScorer):
    """Implicit-feedback factorisation (Hu, Koren and Volinsky, 2008).

    Only item factors are stored. A user's vector is the least-squares solution for their live confidences.
    """

    def __init__(self, config: AlsConfig, arrays: Mapping[str, Array]) -> None:
        super().__init__(config, arrays)
        _, inverse = whitening(arrays["items"], float(arrays["regularization"]))
        self._white = arrays["items"] @ inverse.T
        self._unit = unit_rows(arrays["items"])

    def similarity_vectors(self, state: State) -> Array:
        return self._unit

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


def unit_rows(vectors: Array) -> Array:
    """The factors of an item that nobody chose are noise shrinking to nothing, and become zero."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))[:, None]
    return vectors / np.where(lengths > 1e-6 * lengths.max(initial=0), lengths, np.inf)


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
