"""A source for the user's favourite categories."""

import numpy as np

from recsys.kernel import Array, kernel
from recsys.models.content import profiles
from recsys.models.packed import packed
from recsys.models.products import mix_rows
from recsys.models.queries import Queries
from recsys.models.scorer import SparseScorer
from recsys.models.selection import Sparse
from recsys.models.term_index import term_index
from recsys.state.state import State

_FAVOURITES, _LEADERS = 3, 40
_LEADERS_AGE = 256  # events


class Category(SparseScorer):
    """What is trending in the three categories that the query has most of."""

    def __init__(self) -> None:
        self._version = (-1, 0)

    def spread(self, state: State, queries: Queries) -> Sparse:
        index, events = term_index(state), state.log.version
        age = 0 if queries.tolerance is None else _LEADERS_AGE
        if index.version != self._version[0] or events > self._version[1] + age:
            self._row_of = np.cumsum(index.is_category, dtype=np.int32) - 1
            levels = state.trends.overall["slow"][0]
            leaders = _leaders(np.flatnonzero(index.is_category), *index.by_term[:2], levels)
            self._leaders = packed(*leaders, len(state.items))
            self._version = index.version, events
        starts, terms, weights = _favourites(*profiles(index, queries), index.is_category)
        return Sparse(*mix_rows(starts, self._row_of[terms], weights, *self._leaders, len(state.items)))


@kernel
def _favourites(
    starts: Array, terms: Array, weights: Array, is_category: Array
) -> tuple[Array, Array, Array]:
    """Each query's strongest categories in its lasting profile."""
    out_starts, chosen = np.zeros(len(starts), np.int64), np.empty(_FAVOURITES * len(starts), np.int64)
    for b in range(len(starts) - 1):
        rows = starts[b] + np.flatnonzero(is_category[terms[starts[b] : starts[b + 1]]])
        best = rows[np.argsort(-weights[rows, 2], kind="mergesort")[:_FAVOURITES]]
        out_starts[b + 1] = out_starts[b] + len(best)
        chosen[out_starts[b] : out_starts[b + 1]] = best
    chosen = chosen[: out_starts[-1]]
    return out_starts, terms[chosen], weights[chosen, 2].astype(np.float64)


@kernel
def _leaders(categories: Array, item_starts: Array, holders: Array, levels: Array) -> tuple[Array, Array]:
    """Each category's items of highest level, scored by place."""
    items = np.full((len(categories), _LEADERS), -1, np.int32)
    scores = np.zeros((len(categories), _LEADERS), np.float32)
    best = np.empty(_LEADERS)
    for row, term in enumerate(categories):
        best[:] = -np.inf
        for item in holders[item_starts[term] : item_starts[term + 1]]:
            if levels[item] > best[-1]:
                place = _LEADERS - 1
                while place and levels[item] > best[place - 1]:
                    best[place], items[row, place] = best[place - 1], items[row, place - 1]
                    place -= 1
                best[place], items[row, place] = levels[item], item
        scores[row] = 1 / (np.arange(_LEADERS) + 5.0)
    return items, scores
