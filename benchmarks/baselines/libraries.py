"""implicit's ALS, cosine and BM25 as a system under test, over a small grid of settings."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from numba import njit
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from recsys.evaluation.systems import DEPTH, Asked, Reply
from recsys.kernel import Array
from recsys.models.queries import user_queries
from recsys.state.state import State

WHOLE = "whole history"
WINDOWS = {WHOLE: None, "last 1": 1, "last 3": 3, "last 10": 10}
FIRST_ITERATIONS, LATER_ITERATIONS = 12, 4  # a refit starts from the last factors


class Factors:
    def __init__(self, factors: int, regularization: float, alpha: float) -> None:
        self.settings = f"{factors} factors, λ {regularization:g}, α {alpha:g}"
        self._options = {"factors": factors, "regularization": regularization, "alpha": alpha}
        self._model: Any = None

    def fit(self, matrix: csr_matrix) -> None:
        last = self._model
        iterations = LATER_ITERATIONS if last else FIRST_ITERATIONS
        self._model = AlternatingLeastSquares(
            **self._options, iterations=iterations, num_threads=1, random_state=0
        )
        if last:
            self._model.user_factors = _padded(last.user_factors, matrix.shape[0])
            self._model.item_factors = _padded(last.item_factors, matrix.shape[1])
        self._model.fit(matrix, show_progress=False)

    def score(self, histories: csr_matrix) -> Array:
        users = self._model.recalculate_user(np.arange(histories.shape[0]), histories)
        return users @ self._model.item_factors.T


class Neighbours:
    def __init__(self, kind: type, **options: float) -> None:
        self.settings = ", ".join(f"{name} {value:g}" for name, value in options.items())
        self._model = kind(**options, num_threads=1)

    def fit(self, matrix: csr_matrix) -> None:
        self._model.fit(matrix.astype(np.float64), show_progress=False)
        self._similarity = self._model.similarity.astype(np.float32)

    def score(self, histories: csr_matrix) -> Array:
        """What the model's own `recommend` computes, for many users at once."""
        return (histories @ self._similarity).toarray()


GRIDS = {
    "implicit-als": lambda: [Factors(64, 60, 10), Factors(128, 30, 40)],
    "implicit-cosine": lambda: [Neighbours(CosineRecommender, K=k) for k in (20, 200)],
    "implicit-bm25": lambda: [
        Neighbours(BM25Recommender, K=k, K1=k1, B=b)
        for k, k1, b in ((20, 1.2, 0.75), (200, 1.2, 0.75), (200, 100, 0.8))
    ],
}


class Library:
    """Answers under the names "NAME: SETTINGS; WINDOW". Best-sellers fill in where a model knows nothing."""

    def __init__(self, name: str, state: State) -> None:
        self._name, self._state = name, state
        self._models = GRIDS[name]()
        self._fitted = 0  # items

    def train(self) -> dict[str, Any]:
        state = self._state
        numbers = state.log.pairs()
        pairs = state.log.events.core[numbers[state.confidences.of(numbers).counts > 0]]
        shape = len(state.users), len(state.items)
        matrix = csr_matrix((np.ones(len(pairs), np.float32), (pairs["user"], pairs["item"])), shape)
        with threadpool_limits(1, "blas"), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # implicit warns of its own conversions
            for model in self._models:
                model.fit(matrix)
        self._fitted = shape[1]
        return {}

    def answer(self, asked: Asked) -> Mapping[str, Reply]:
        state, size = self._state, len(asked.users)
        allowed = state.catalog.gone_at[: len(state.items)] > asked.time
        queries = user_queries(state, asked.users, allowed)
        recent = [items[items < self._fitted] for items in np.split(queries.items, queries.starts[1:-1])]
        rows = [items[:window] for window in WINDOWS.values() for items in recent]
        starts = np.cumsum([0, *map(len, rows)])
        histories = csr_matrix(
            (np.ones(starts[-1], np.float32), np.concatenate(rows), starts), (len(rows), self._fitted)
        )
        blocks = (queries.unblocked() if asked.repeats else queries).blocked_starts, queries.blocked
        replies = {}
        for model in self._models:
            tops = _top(model.score(histories), state.graph.diagonal, allowed, *blocks, DEPTH)
            for window, items in zip(WINDOWS, tops.reshape(len(WINDOWS), size, DEPTH), strict=True):
                replies[f"{self._name}: {model.settings}; {window}"] = Reply(items)
        return replies


def _padded(factors: Array, rows: int) -> Array:
    return np.pad(factors, ((0, rows - len(factors)), (0, 0)))


@njit(cache=True)
def _top(scores: Array, popularity: Array, allowed: Array, starts: Array, blocked: Array, n: int) -> Array:
    """The best n of each row, by score and then popularity. Row r is for query r modulo their number."""
    tops, allowed = np.full((len(scores), n), -1, np.int32), allowed.copy()
    for row in range(len(scores)):
        query = row % (len(starts) - 1)
        own = blocked[starts[query] : starts[query + 1]]
        before = allowed[own]
        allowed[own] = False
        best = np.full(n, -np.inf)
        for item in range(scores.shape[1]):
            score = scores[row, item] + 1e-14 * popularity[item]
            if score > best[-1] and allowed[item]:
                place = n - 1
                while place and best[place - 1] < score:
                    best[place], tops[row, place] = best[place - 1], tops[row, place - 1]
                    place -= 1
                best[place], tops[row, place] = score, item
        allowed[own] = before
    return tops
