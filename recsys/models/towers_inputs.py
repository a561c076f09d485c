"""What the towers read: weighted sums of embeddings. Training and serving both form them here."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from recsys.kernel import Array, kernel, vector_kernel
from recsys.lanes import filled, load, load_before, root, store, where
from recsys.records.values import HOUR

HISTORY = 64  # distinct items that the user tower reads
# A history is pooled once for each of these decays per item, and once more by time, for the current visit.
_DECAYS = (0.0, 0.7, 0.9, 0.99)
_VISIT = HOUR / 2
POOLS = len(_DECAYS) + 1
_DECAY_LANES = np.array([*_DECAYS, *[0] * (8 - len(_DECAYS))], np.float32)
FAINT = 1e-3  # a weight that is not worth adding
SPAN = 32  # of an embedding's values are summed at once


class Bags(NamedTuple):
    """Bag b holds `rows[starts[b] : starts[b + 1]]`. `weights` is (rows, pools)."""

    starts: Array
    rows: Array
    weights: Array

    def pool(self, table: Array) -> Array:
        """(bags, pools × the table's width)."""
        return _pool(*self, table)


def term_bags(found: Iterable[list[int]]) -> Bags:
    lists = list(found)
    sizes = np.array([0, *map(len, lists)])
    weights = np.repeat(np.maximum(sizes, 1) ** -0.5, sizes).astype(np.float32)
    return Bags(sizes.cumsum(), np.fromiter(chain.from_iterable(lists), np.int32), weights[:, None])


def history_bags(starts: Array, items: Array, likings: Array, times: Array) -> Bags:
    """From histories as `Queries` holds them. Each pool's weights have unit length."""
    return Bags(*_weigh_histories(starts, items, likings, times))


@kernel
def _weigh_histories(starts: Array, items: Array, likings: Array, times: Array) -> tuple[Array, Array, Array]:
    kept = np.zeros(len(starts), np.int64)
    for b in range(len(starts) - 1):
        kept[b + 1] = kept[b] + min(starts[b + 1] - starts[b], HISTORY)
    # A place's weights are one vector, whose spare lanes the next place's overwrite.
    rows, weights = np.empty(kept[-1], np.int32), np.empty(kept[-1] * POOLS + 8, np.float32)
    unscaled, decays = np.empty(HISTORY * 8, np.float32), load(_DECAY_LANES, 0, 8)
    is_visit = load(np.arange(8, dtype=np.int32), 0, 8) == POOLS - 1
    for b in range(len(starts) - 1):
        fading, squares, first = filled(1, 8), filled(0, 8), starts[b]
        for age in range(kept[b + 1] - kept[b]):
            rows[kept[b] + age] = items[first + age]
            by_time = np.float32(_VISIT) / np.float32(_VISIT + abs(times[first] - times[first + age]))
            weight = where(is_visit, by_time, fading) * (1 + likings[first + age])
            store(unscaled, age * 8, weight)
            fading, squares = fading * decays, squares + weight * weight
        scales = 1 / root(squares)
        for age in range(kept[b + 1] - kept[b]):
            store(weights, (kept[b] + age) * POOLS, load(unscaled, age * 8, 8) * scales)
    return kept, rows, weights[:-8].reshape(kept[-1], POOLS)


@vector_kernel
def _pool(starts: Array, rows: Array, weights: Array, table: Array) -> Array:
    size, pools = table.shape[1], weights.shape[1]
    pooled = np.empty((len(starts) - 1) * pools * size + SPAN, np.float32)  # a last span may run over
    for b in range(len(starts) - 1):
        for pool in range(pools):
            for first in range(0, size, SPAN):
                total = zero = filled(0, SPAN)
                for place in range(starts[b], starts[b + 1]):
                    if weights[place, pool] > FAINT:
                        row = np.int64(rows[place]) * size
                        total = (
                            total + load_before(table, row + first, row + size, zero) * weights[place, pool]
                        )
                store(pooled, (b * pools + pool) * size + first, total)
    return pooled[:-SPAN].reshape(len(starts) - 1, pools * size)
