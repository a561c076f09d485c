"""What the towers read: weighted sums of embeddings. Training and serving both form them here."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from recsys.kernel import Array, kernel, vector_kernel
from recsys.lanes import filled, load_before, store
from recsys.records.values import HOUR

HISTORY = 64  # distinct items that the user tower reads
# A history is pooled once for each of these decays per item, and once more by time, for the current visit.
_DECAYS = (0.0, 0.7, 0.9, 0.99)
_VISIT = HOUR / 2
POOLS = len(_DECAYS) + 1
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
    rows, weights = np.empty(kept[-1], np.int32), np.empty((kept[-1], POOLS), np.float32)
    fading, squares = np.empty(POOLS), np.empty(POOLS)
    for b in range(len(starts) - 1):
        fading[:], squares[:] = 1, 0
        for place in range(kept[b], kept[b + 1]):
            source = starts[b] + place - kept[b]
            rows[place] = items[source]
            fading[-1] = 1 / (1 + abs(times[starts[b]] - times[source]) / _VISIT)
            for pool in range(POOLS):
                weights[place, pool] = fading[pool] * (1 + likings[source])
                squares[pool] += weights[place, pool] ** 2
            for pool in range(len(_DECAYS)):
                fading[pool] *= _DECAYS[pool]
        for pool in range(POOLS):
            squares[pool] **= -0.5
        for place in range(kept[b], kept[b + 1]):
            for pool in range(POOLS):
                weights[place, pool] *= squares[pool]
    return kept, rows, weights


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
