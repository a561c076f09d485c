"""Several readings of the same cached rows: by the last item, the visit, and three rates of decay."""

import numpy as np

from recsys.kernel import Array, kernel, prefetch
from recsys.models.packed import Packed
from recsys.models.queries import VISIT_GAP_SECONDS, Queries
from recsys.models.scorer import Signals
from recsys.records.values import SECOND

_NAMES = ("last", "fast", "medium", "slow", "visit", "visit squares", "most")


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
    values = np.empty(length + 1, np.int32)
    for b in range(size):
        for place in range(width):
            places[wanted[b, place] + 1] = place + 1
        places[0] = 0
        sums[:] = 0
        visit = 1.0
        for age in range(min(starts[b + 1] - starts[b], history)):
            k = starts[b] + age
            if age and times[k - 1] - times[k] > VISIT_GAP_SECONDS * SECOND:
                visit = 0.0
            last, fast, medium = np.float32(age == 0), np.float32(0.6**age), np.float32(0.88**age)
            slow, now = np.float32(0.99**age * likings[k]), np.float32(visit)
            found, row, following = 0, np.uint32(items[k]), items[min(k + 2, len(items) - 1)]
            for column in range(0, length, 16):
                prefetch(cells, following * length + column)
            for column in range(length):
                cell = cells[row, column]
                values[np.uint32(found)] = cell
                found += places[np.uint32(cell & mask)] != 0
            scale = scales[row]
            for hit in range(found):
                at, value = (
                    8 * np.int64(places[np.uint32(values[hit] & mask)]),
                    np.float32(values[hit] >> bits) * scale,
                )
                sums[at] += last * value
                sums[at + 1] += fast * value
                sums[at + 2] += medium * value
                sums[at + 3] += slow * value
                sums[at + 4] += now * value
                sums[at + 5] += now * value * abs(value)
                sums[at + 6] = max(sums[at + 6], slow * value)
        for place in range(width):
            places[wanted[b, place] + 1] = 0
            for signal in range(7):
                signals[signal, b, place] = sums[8 * (place + 1) + signal]
    return signals
