"""Exhaustive search for the largest dot products, which it gets right to about five digits."""

import numpy as np

from recsys.kernel import Array, kernel, nth_largest, prefetch, trailing_zeros, vector_kernel
from recsys.lanes import as_mask, floated, load, store
from recsys.models.queries import Queries
from recsys.state.arrays import grown
from recsys.tiles import ROWS, multiply

_RUN = 64  # vectors in a block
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
        self._items = np.argsort(-np.vecdot(vectors, vectors), kind="stable").astype(np.int32)
        self._places = np.argsort(self._items).astype(np.int32)
        padded = np.pad(vectors[self._items], ((0, -self.size % _RUN), (0, 0)))
        directions, self._steps = _whole(padded.astype(np.float32, copy=False))
        self._blocks = directions.reshape(-1, _RUN, directions.shape[1]).transpose(0, 2, 1).copy()
        self._bound()

    def update(self, items: Array, vectors: Array) -> None:
        places = self._places[items]
        self._blocks[places // _RUN, :, places % _RUN], self._steps[places] = _whole(vectors)
        self._bound()

    def search(self, vectors: Array, queries: Queries, n: int) -> Array:
        """Each query's best n items in no order, padded with -1. None has a product of 0."""
        index = self._blocks, self._steps, self._bounds, self._items
        allowed = grown(queries.allowed, self.size)  # the kernel checks no bounds
        return _search(vectors, *index, queries.blocked_starts, queries.blocked, allowed, n)

    def _bound(self) -> None:
        """No score from each block on can be larger."""
        longest = self._steps.reshape(-1, _RUN).max(axis=1) * np.float32(_UNIT**2 * _ROUNDING)
        self._bounds = np.maximum.accumulate(longest[::-1])[::-1].copy()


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
def _search(
    vectors: Array,
    blocks: Array,
    steps: Array,
    bounds: Array,
    items: Array,
    blocked_starts: Array,
    blocked: Array,
    allowed: Array,
    n: int,
) -> Array:
    """Each query collects what beats its floor, and raises the floor whenever it holds twice its need."""
    count = len(vectors)
    padded = np.zeros((count + -count % ROWS, vectors.shape[1]), np.float32)
    padded[:count] = vectors
    directions, lengths = _whole(padded)
    tiles = directions.reshape(-1, ROWS, directions.shape[1])
    floors = np.where(lengths > 0, np.float32(-np.inf), np.float32(np.inf))
    needs = n + np.diff(blocked_starts)  # the blocked are dropped only at the end
    starts = (2 * needs + _RUN).cumsum() - (2 * needs + _RUN)
    ends, room = starts.copy(), 2 * needs.sum() + count * _RUN
    found, scores = np.empty(room, np.int32), np.empty(room, np.float32)
    sums, run = np.empty((ROWS, _RUN), np.int32), np.empty(_RUN, np.float32)
    cells = blocks.shape[1] * _RUN
    share = -(-cells // (16 * max(count, 1))) * 16  # of the next block, which each query fetches ahead
    for block in range(len(blocks)):
        for tile in range(len(tiles)):
            is_open = False
            for row in range(ROWS):
                is_open |= floors[tile * ROWS + row] < bounds[block]
            if not is_open:
                continue
            multiply(tiles[tile], blocks[block], sums)
            for row in range(min(ROWS, count - tile * ROWS)):
                b = tile * ROWS + row
                for cell in range(b * share, (b + 1) * share, 16):
                    prefetch(blocks, (block + 1) * cells + cell)
                products = floated(load(sums, row * _RUN, _RUN)) * load(steps, block * _RUN, _RUN)
                store(run, 0, products)
                high, end = as_mask((products > floors[b]) & (products != 0)), ends[b]
                while high:
                    place = np.uint64(block * _RUN) + trailing_zeros(high)
                    found[np.uint64(end)] = items[place]
                    scores[np.uint64(end)] = run[trailing_zeros(high)]
                    end, high = end + allowed[np.uint32(items[place])], high & (high - np.uint64(1))
                if end - starts[b] >= 2 * needs[b]:
                    floors[b] = _keep_best(found[starts[b] : end], scores[starts[b] : end], needs[b])
                    end = starts[b] + needs[b]
                ends[b] = end
    best, is_blocked = np.full((count, n), -1, np.int32), np.zeros(len(allowed), np.bool_)
    for b in range(count):
        own, end = blocked[blocked_starts[b] : blocked_starts[b + 1]], starts[b]
        is_blocked[own] = True
        for k in range(starts[b], ends[b]):
            found[end], scores[end] = found[k], scores[k]
            end += not is_blocked[found[k]]
        is_blocked[own] = False
        if end - starts[b] > n:
            _keep_best(found[starts[b] : end], scores[starts[b] : end], n)
        for k in range(min(end - starts[b], n)):
            best[b, k] = found[starts[b] + k]
    return best


@kernel
def _keep_best(items: Array, scores: Array, n: int) -> np.float32:
    """Moves the best n to the front, and returns the least of their scores. Ties go to the earlier."""
    floor, ties, kept = nth_largest(scores, n), n, 0
    for k in range(len(scores)):
        ties -= scores[k] > floor
    for k in range(len(scores)):
        score = scores[k]
        items[np.uint32(kept)], scores[np.uint32(kept)] = items[k], score
        ties -= score == floor
        kept += (score > floor) | ((score == floor) & (ties >= 0))
    return floor
