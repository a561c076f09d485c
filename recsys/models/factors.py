"""Scorers that take the dot product of a query's vector and each item's."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated

import numpy as np
from msgspec import Meta

from recsys.config import Config, Count, Positive
from recsys.kernel import Array, prefetch, vector_kernel
from recsys.models.exact import ExactIndex
from recsys.models.least_squares import solve_rows, whitening
from recsys.models.nearest import Index, build_index
from recsys.models.queries import Queries
from recsys.models.scorer import Signals
from recsys.models.selection import Sparse, Top, top_of_given, top_of_sparse
from recsys.state.arrays import grown
from recsys.state.state import State

_FOLD_IN_STEPS = 12
_AHEAD = 8
_SPARE = 4  # more are searched for than wanted, since rounding can swap near ties
INDEXES = {False: "index", True: "similarity_index"}  # by whether the queries are single items
UNIT_LENGTHS = np.zeros(0, np.float32)  # stands for lengths that are all 1
_SIGNALS = ("score", "last", "recent", "nearest")
_SAMPLE = 200  # queries by which an index is tuned


class FactorConfig(Config, frozen=True, kw_only=True):
    approximate_from: Count = 50_000  # items


class FactorScorer(ABC):
    """An item without a vector is never proposed, and scores 0. Nor is any proposed for a zero query."""

    def __init__(self, config: FactorConfig, arrays: Mapping[str, Array]) -> None:
        self._exact: dict[bool, ExactIndex] = {}  # made when first needed
        self._indexes = {
            single: Index(arrays, name)
            for single, name in INDEXES.items()
            if name in arrays and arrays[f"{name}.size"] >= config.approximate_from
        }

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
        index = self._indexes.get(queries.of_single_items)
        if index is None:
            if (exact := self._exact.get(queries.of_single_items)) is None:
                exact = self._exact[queries.of_single_items] = ExactIndex(items)
            near = exact.search(vectors, queries, n + _SPARE)
            return top_of_given(near, dots(vectors, np.arange(len(near), dtype=np.int32), items, near), n)
        wanted, allowed = n + np.diff(queries.blocked_starts), queries.allowed[: len(items)]
        if found := index.search(vectors, wanted, allowed, self.moved()):
            top = _best_found(vectors, items, *found, queries, n)
            if not vectors[top.items[:, -1] < 0].any():  # or a filter has shut out everything near a query
                return top
        return _best_found(
            vectors,
            items,
            np.zeros((len(vectors), 0), np.int32),
            np.flatnonzero(allowed).astype(np.int32),
            queries,
            n,
        )

    def score(self, state: State, queries: Queries, items: Array) -> Array:
        vectors, of_items = self._vectors(state, queries)
        rows = np.arange(len(vectors), dtype=np.int32)
        return queries.memo_of(self, items, lambda: dots(vectors, rows, of_items, items))

    def signals(self, state: State, queries: Queries, items: Array) -> Signals:
        if form := self.unit_form(state, self._vectors(state, queries)[0]):
            *likeness, products = _likeness(queries.starts, queries.items, *form, items)
            queries.memo_of(self, items, lambda: products)  # which spares `score` a pass over the vectors
        else:
            unit = self.similarity_vectors(state)
            unasked = UNIT_LENGTHS, np.zeros((len(queries), unit.shape[1]), np.float32)
            *likeness, _ = _likeness(queries.starts, queries.items, unit, *unasked, items)
        return dict(zip(_SIGNALS, (self.score(state, queries, items), *likeness), strict=True))

    def unit_form(self, state: State, vectors: Array) -> tuple[Array, Array, Array] | None:
        """The items' directions and lengths, and these queries' vectors, if those give the same products.

        The ranker then compares items by these directions, and otherwise by `similarity_vectors`.
        """
        return None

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
        _, self._inverse = whitening(arrays["items"], float(arrays["regularization"]))
        self._white = arrays["items"] @ self._inverse.T
        self._unit = unit_rows(arrays["items"])
        self._lengths = np.vecdot(self._unit, arrays["items"])

    def unit_form(self, state: State, vectors: Array) -> tuple[Array, Array, Array]:
        return self._unit, self._lengths, vectors @ self._inverse

    def similarity_vectors(self, state: State) -> Array:
        return self._unit

    def item_vectors(self, state: State) -> Array:
        return self._white[: len(self._unit)]

    def query_vectors(self, state: State, queries: Queries) -> Array:
        self._white = grown(self._white, len(state.items))  # a newer item's zeros change no solution
        extra = (state.confidences.confidence(queries.counts) - 1).astype(np.float32)
        vectors = np.zeros((len(queries), self._white.shape[1]), np.float32)
        width = (0,) * vectors.shape[1]
        solve_rows(queries.starts, queries.items, extra, self._white, vectors, _FOLD_IN_STEPS, 1.0, width)
        return vectors


def build_indexes(vectors: Array, queries: Array, similarity_vectors: Array) -> dict[str, Array]:
    """The arrays by which a FactorScorer searches a large catalogue. `queries` are typical users' vectors."""
    if not (np.isfinite(vectors).all() and np.isfinite(similarity_vectors).all()):
        return {}  # the run reports that it diverged
    arrays = build_index(INDEXES[False], vectors, _sample(queries))
    return arrays | build_index(INDEXES[True], similarity_vectors, _sample(similarity_vectors))


def als_indexes(users: Array, items: Array, regularization: float) -> dict[str, Array]:
    lower, inverse = whitening(items, regularization)
    return build_indexes(items @ inverse.T, _sample(users) @ lower, unit_rows(items))


def _sample(vectors: Array) -> Array:
    present = np.flatnonzero(vectors.any(axis=1))
    return vectors[present[:: len(present) // _SAMPLE + 1]]


def _best_found(vectors: Array, items: Array, found: Array, always: Array, queries: Queries, n: int) -> Top:
    """Exact scores decide among each query's `found` items and those that are `always` in the running."""
    rows = np.arange(len(vectors), dtype=np.int32)
    scores = np.hstack([dots(vectors, rows, items, found), _products(vectors, items, always)])
    numbers = np.hstack([found, np.broadcast_to(always, (len(found), len(always)))])
    kept = scores != 0
    starts = np.append(0, np.count_nonzero(kept, axis=1).cumsum())
    return top_of_sparse(Sparse(starts, numbers[kept], scores[kept]), queries, n)


def _products(vectors: Array, items: Array, chosen: Array) -> Array:
    """Picks out before multiplying or after, whichever moves less."""
    return vectors @ items[chosen].T if 3 * len(chosen) < len(items) else (items @ vectors.T)[chosen].T


def unit_rows(vectors: Array) -> Array:
    """The factors of an item that nobody chose are noise shrinking to nothing, and become zero."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))[:, None]
    return vectors / np.where(lengths > 1e-6 * lengths.max(initial=0), lengths, np.inf)


@vector_kernel
def _fetch_ahead(vectors: Array, items: Array, place: int) -> int:
    item = items[min(place + _AHEAD, len(items) - 1)]
    for k in range(0, vectors.shape[1] + 15, 16):
        prefetch(vectors, item * vectors.shape[1] + k)
    return item


@vector_kernel
def dots(queries: Array, rows: Array, vectors: Array, items: Array) -> Array:
    """The products of `queries[rows[b]]` and the vectors of `items[b]`."""
    scores = np.zeros(items.shape, np.float32)
    for b in range(len(items)):
        for place in range(items.shape[1]):
            item = items[b, place]
            _fetch_ahead(vectors, items[b], place)
            if 0 <= item < len(vectors):
                total = np.float32(0)
                for k in range(vectors.shape[1]):
                    total += queries[rows[b], k] * vectors[item, k]
                scores[b, place] = total
    return scores


@vector_kernel
def _likeness(
    starts: Array, history: Array, vectors: Array, lengths: Array, queries: Array, items: Array
) -> Array:
    """Each item's cosine with the last of the history, its mean and its largest over the latest four, and
    its product with the query."""
    out = np.zeros((4, *items.shape), np.float32)
    latest = np.empty((4, vectors.shape[1]), np.float32)
    for b in range(len(items)):
        latest[:] = 0
        for age in range(min(starts[b + 1] - starts[b], 4)):
            if history[starts[b] + age] < len(vectors):
                latest[age] = vectors[history[starts[b] + age]]
        for place in range(items.shape[1]):
            item = items[b, place]
            prefetch(lengths, _fetch_ahead(vectors, items[b], place))
            if 0 <= item < len(vectors):
                first = second = third = fourth = product = np.float32(0)
                for k in range(vectors.shape[1]):
                    value = vectors[item, k]
                    first += value * latest[0, k]
                    second += value * latest[1, k]
                    third += value * latest[2, k]
                    fourth += value * latest[3, k]
                    product += value * queries[b, k]
                out[0, b, place], out[1, b, place] = first, (first + second + third + fourth) / 4
                out[2, b, place] = max(first, second, third, fourth)
                out[3, b, place] = product * lengths[item] if len(lengths) else product
    return out
