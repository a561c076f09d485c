"""Exact search for the largest dot products."""

import numpy as np

from recsys.kernel import Array
from recsys.models.queries import Queries
from recsys.models.selection import RUN, Top, top_of_blocks

_HEAD_BLOCKS = 16
_MANY = 8_000  # fewer vectors do not repay a second pass
_ROUNDING = 1.001


class ExactIndex:
    """Holds the vectors in small transposed blocks. BLAS multiplies those as they lie, and would repack
    one large matrix for every batch, which for a few queries takes longer than the product.

    The longest come first, since factors grow with popularity: a search stops at the block from which on
    every vector is too short to beat what it has found.
    """

    def __init__(self, vectors: Array) -> None:
        self.size, width = vectors.shape
        lengths = _lengths(vectors)
        is_skewed = self.size >= _MANY and 2 * np.median(lengths) < lengths.max()
        self._head = _HEAD_BLOCKS if is_skewed else self.size
        self._items = np.arange(self.size, dtype=np.int32)
        if is_skewed:
            self._items = np.argsort(-lengths, kind="stable").astype(np.int32)
        self._places = np.argsort(self._items).astype(np.int32)
        padded = np.pad(vectors[self._items], ((0, -self.size % RUN), (0, 0)))
        self._blocks = np.ascontiguousarray(padded.reshape(-1, RUN, width).transpose(0, 2, 1))
        self._bounds = lengths[self._items[::RUN]]  # if skewed: no vector from each block on is longer

    def update(self, items: Array, vectors: Array) -> None:
        places = self._places[items]
        self._blocks[places // RUN, :, places % RUN] = vectors
        np.maximum.at(self._bounds, places // RUN, _lengths(vectors))
        self._bounds = np.maximum.accumulate(self._bounds[::-1])[::-1]

    def search(self, vectors: Array, queries: Queries, n: int) -> Top:
        if self._head >= len(self._blocks):
            top = top_of_blocks(vectors @ self._blocks, self.size, queries, n)
        else:
            top = self._search_longest(vectors, queries, n)
        top.items[top.scores == 0] = -1
        return top

    def _search_longest(self, vectors: Array, queries: Queries, n: int) -> Top:
        blocked, is_held = queries.blocked, queries.blocked < self.size
        by_place = queries.changed(
            blocked=np.where(is_held, self._places.take(blocked, mode="clip"), blocked),
            allowed=np.append(queries.allowed.take(self._items), queries.allowed[self.size :]),
        )
        top = top_of_blocks(vectors @ self._blocks[: self._head], self._head * RUN, by_place, n)
        to_beat = np.where(top.items[:, -1] < 0, -np.inf, top.scores[:, -1])
        lengths = _lengths(vectors) * _ROUNDING
        least = (to_beat[lengths > 0] / lengths[lengths > 0]).min(initial=np.inf)
        if (reach := int(np.count_nonzero(self._bounds >= least))) > self._head:
            top = top_of_blocks(vectors @ self._blocks[:reach], min(reach * RUN, self.size), by_place, n)
        return Top(np.where(top.items < 0, -1, self._items.take(top.items)), top.scores)


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.vecdot(vectors, vectors))
