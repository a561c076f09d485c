"""Several readings of the same cached rows: by the last item, the visit, and three rates of decay."""

import numpy as np

from recsys.kernel import Array, kernel, prefetch
from recsys.lanes import larger, load, store, where
from recsys.models.packed import Packed
from recsys.models.queries import VISIT_GAP_SECONDS, Queries
from recsys.models.scorer import Signals
from recsys.records.values import SECOND

_NAMES = ("last", "fast", "medium", "slow", "visit", "visit squares", "most")
_SQUARES, _MOST = 5, 6


def row_signals(queries: Queries, history: int, rows: Packed, wanted: Array, item_count: int) -> Signals:
    query = queries.starts, queries.items, queries.likings, queries.times
    return dict(zip(_NAMES, _read_rows(*query, history, *rows, wanted, item_count), strict=True))


@kernel
def _read_rows(
    starts: Array,
    items: Array,
    likings: Array,
    times: Array,
    history: int,
    cells: Array,
    scales: Array,
    bits: int,
    wanted: Array,
    item_count: int,
) -> Array:
    (size, width), length, mask = wanted.shape, cells.shape[1], (1 << bits) - 1
    signals = np.empty((7, size, width), np.float32)
    places = np.zeros(item_count + 1, np.uint16)  # place 0 takes whatever is not wanted, which saves a branch
    sums = np.empty(8 * (width + 1), np.float32)
    hits, weights = np.empty(length + 1, np.int32), np.zeros(8, np.float32)
    lane = load(np.arange(8, dtype=np.int32), 0, 8)
    for b in range(size):
        for place in range(width):
            places[np.uint32(wanted[b, place] + 1)] = place + 1
        places[0] = 0
        sums[:] = 0
        fast = medium = slow = visit = 1.0
        for k in range(starts[b], min(starts[b + 1], starts[b] + history)):
            if k > starts[b] and times[k - 1] - times[k] > VISIT_GAP_SECONDS * SECOND:
                visit = 0.0
            weights[0], weights[1], weights[2] = k == starts[b], fast, medium
            weights[3] = weights[_MOST] = slow * likings[k]
            weights[4] = weights[_SQUARES] = visit
            fast, medium, slow = fast * 0.6 * (fast > 1e-20), medium * 0.88, slow * 0.99
            found, row, following = 0, np.uint32(items[k]), items[min(k + 2, len(items) - 1)]
            prefetch(scales, following)
            for column in range(0, length + 15, 16):
                prefetch(cells, following * length + column)
            for column in range(length):
                cell = hits[np.uint32(found)] = cells[row, column]
                found += places[np.uint32(cell & mask)] != 0
            scaled = load(weights, 0, 8) * scales[row]
            plain, squared = (
                where(lane == _SQUARES, 0, scaled),
                where(lane == _SQUARES, scaled * scales[row], 0),
            )
            for hit in range(found):
                at, value = (
                    8 * np.int64(places[np.uint32(hits[hit] & mask)]),
                    np.float32(np.int32(hits[hit] >> bits)),
                )
                held, term = load(sums, at, 8), (plain + squared * abs(value)) * value
                store(sums, at, where(lane == _MOST, larger(term, held), held + term))
        for place in range(width):
            places[np.uint32(wanted[b, place] + 1)] = 0
            for signal in range(7):
                signals[signal, b, place] = sums[8 * place + 8 + signal]
    return signals
