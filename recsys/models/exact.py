"""Exhaustive search for the largest dot products, which it gets right to about five digits."""

import numpy as np

from recsys.kernel import Array, kernel, vector_kernel
from recsys.models.queries import Queries
from recsys.models.selection import RUN, Top, top_of_blocks
from recsys.tiles import ROWS, multiply

_HEAD_BLOCKS = 16
_MANY = 8_000  # fewer vectors do not repay a second pass
_ROUNDING = 1.001
_UNIT = 32_000  # the length of a direction held as 16-bit integers, so that products fit in 32 bits


class ExactIndex:
    """Holds the vectors in small transposed blocks, so that a search reads them once and in order.
    Each is a length and a direction in 16-bit integers, which halves what there is to read.

    The longest come first, since factors grow with popularity: a search stops at the block from which on
    every vector is too short to beat what it has found.
    """

    def __init__(self, vectors: Array) -> None:
        self.size = len(vectors)
        lengths = _lengths(vectors)
        is_skewed = self.size >= _MANY and 2 * np.median(lengths) < lengths.max()
        self._head = _HEAD_BLOCKS if is_skewed else self.size
        self._items = np.arange(self.size, dtype=np.int32)
        if is_skewed:
            self._items = np.argsort(-lengths, kind="stable").astype(np.int32)
        self._places = np.argsort(self._items).astype(np.int32)
        padded = np.pad(vectors[self._items], ((0, -self.size % RUN), (0, 0)))
        directions, self._steps = _whole(padded.astype(np.float32, copy=False))
        self._blocks = directions.reshape(-1, RUN, directions.shape[1]).transpose(0, 2, 1).copy()
        self._bounds = lengths[self._items[::RUN]]  # if skewed: no vector from each block on is longer

    def update(self, items: Array, vectors: Array) -> None:
        places = self._places[items]
        self._blocks[places // RUN, :, places % RUN], self._steps[places] = _whole(vectors)
        np.maximum.at(self._bounds, places // RUN, _lengths(vectors))
        self._bounds = np.maximum.accumulate(self._bounds[::-1])[::-1]

    def search(self, vectors: Array, queries: Queries, n: int) -> Top:
        if self._head >= len(self._blocks):
            top = top_of_blocks(self._products(vectors, len(self._blocks)), self.size, queries, n)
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
        top = top_of_blocks(self._products(vectors, self._head), self._head * RUN, by_place, n)
        to_beat = np.where(top.items[:, -1] < 0, -np.inf, top.scores[:, -1])
        lengths = _lengths(vectors) * _ROUNDING
        least = (to_beat[lengths > 0] / lengths[lengths > 0]).min(initial=np.inf)
        if (reach := int(np.count_nonzero(self._bounds >= least))) > self._head:
            top = top_of_blocks(self._products(vectors, reach), min(reach * RUN, self.size), by_place, n)
        return Top(np.where(top.items < 0, -1, self._items.take(top.items)), top.scores)

    def _products(self, vectors: Array, blocks: int) -> Array:
        return _products(vectors, self._blocks[:blocks], self._steps)


@vector_kernel
def _whole(vectors: Array) -> tuple[Array, Array]:
    """Each as pairs of integers, and what 1 stands for in them."""
    count, width = vectors.shape
    halves, steps = np.zeros((count, width + width % 2), np.int16), np.zeros(count, np.float32)
    for row in range(count):
        squares = 0.0
        for k in range(width):
            squares += np.float64(vectors[row, k]) ** 2
        if squares > 0:
            steps[row], per_step = np.sqrt(squares) / _UNIT, _UNIT / np.sqrt(squares)
            for k in range(width):
                halves[row, k] = np.rint(vectors[row, k] * per_step)
    return halves.view(np.int32), steps


@kernel
def _products(vectors: Array, blocks: Array, steps: Array) -> Array:
    """(blocks, queries, items of a block)."""
    padded = np.zeros((len(vectors) + -len(vectors) % ROWS, vectors.shape[1]), np.float32)
    padded[: len(vectors)] = vectors
    directions, own_steps = _whole(padded)
    sums, scores = (
        np.empty((len(padded), RUN), np.int32),
        np.empty((len(blocks), len(vectors), RUN), np.float32),
    )
    for block in range(len(blocks)):
        multiply(directions, blocks[block], sums)
        for b in range(len(vectors)):
            step = own_steps[b]
            for k in range(RUN):
                scores[block, b, k] = np.float32(sums[b, k]) * steps[np.uint64(block * RUN + k)] * step
    return scores


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.vecdot(vectors, vectors))
