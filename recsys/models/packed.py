"""Short lists of scored items, one for each row, in four bytes an entry."""

from typing import NamedTuple

import numpy as np

from recsys.kernel import Array, kernel


class Packed(NamedTuple):
    """A cell's low `bits` hold its item plus one, or 0 past the row's end. The rest, times the row's scale,
    are its score: to within 1 / 16,000 of the row's largest with 200,000 items, and closer with fewer."""

    cells: Array
    scales: Array
    bits: int

    def store(self, rows: Array, items: Array, scores: Array) -> None:
        """`items` is (rows, width), padded with -1."""
        _pack(rows, items, scores, *self)


def item_bits(item_count: int) -> int:
    return item_count.bit_length()


def packed(items: Array, scores: Array, item_count: int) -> Packed:
    whole = Packed(np.zeros(items.shape, np.int32), np.zeros(len(items), np.float32), item_bits(item_count))
    whole.store(np.arange(len(items), dtype=np.int32), items, scores)
    return whole


@kernel
def _pack(rows: Array, items: Array, scores: Array, cells: Array, scales: Array, bits: int) -> None:
    most = min((1 << 31 - bits) - 1, 1 << 23)  # which a 32-bit float holds exactly
    for row, target in enumerate(rows):
        size, peak = 0, 1e-30
        while size < items.shape[1] and items[row, size] >= 0:
            peak = max(peak, abs(scores[row, size]))
            size += 1
        scales[target], cells[target, size:] = peak / most, 0
        for place in range(size):
            score = scores[row, place]
            steps = max(np.int64(abs(score) / peak * most + 0.5), np.int64(score != 0))
            cells[target, place] = (steps if score > 0 else -steps) << bits | items[row, place] + 1
