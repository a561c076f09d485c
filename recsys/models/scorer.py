"""What every model offers."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from recsys.kernel import Array
from recsys.models.queries import Queries
from recsys.models.selection import Sparse, Top, gather, top_of_dense, top_of_sparse
from recsys.state.state import State


class Scorer(Protocol):
    """Both a retrieval source and a signal for ranking. It may keep caches, and never changes state.

    One that can tell the ranker more than its score also has `signals`, with the arguments of `score`.
    One that needs only the user's number also has `predict(state, users, items)`, for many pairs at once.
    """

    def candidates(self, state: State, queries: Queries, n: int) -> Top:
        """The best n items for each query, among those that it allows."""

    def score(self, state: State, queries: Queries, items: Array) -> Array:
        """Scores for `items`, which is (queries, n). An item of -1 is one that nothing is known of."""


Signals = dict[str, Array]  # each (queries, n)
FACT = "fact "  # begins the name of a signal of which more is not simply better


class SparseScorer(ABC):
    """A scorer that has an opinion of few items, and gives the rest 0."""

    @abstractmethod
    def spread(self, state: State, queries: Queries) -> Sparse: ...

    def candidates(self, state: State, queries: Queries, n: int) -> Top:
        return top_of_sparse(self._scores(state, queries), queries, n)

    def score(self, state: State, queries: Queries, items: Array) -> Array:
        scores = self._scores(state, queries)
        return queries.memo_of(self, items, lambda: gather(*scores, items, len(state.items)))

    def _scores(self, state: State, queries: Queries) -> Sparse:
        return queries.memo(self, lambda: self.spread(state, queries))


class DenseScorer(ABC):
    """A scorer that scores every item at once. It proposes those above 0."""

    @abstractmethod
    def table(self, state: State, queries: Queries) -> Array:
        """(queries, items)."""

    def candidates(self, state: State, queries: Queries, n: int) -> Top:
        top = top_of_dense(self._scores(state, queries), queries, n)
        top.items[top.scores <= 0] = -1
        return top

    def score(self, state: State, queries: Queries, items: Array) -> Array:
        return np.take_along_axis(self._scores(state, queries), items, axis=1) * (items >= 0)

    def _scores(self, state: State, queries: Queries) -> Array:
        return queries.memo(self, lambda: self.table(state, queries))
