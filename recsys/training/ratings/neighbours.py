"""The one similarity kernel of `user-knn` and `item-knn`. It holds a block of rows at a time."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from scipy.sparse import csr_array

from recsys.kernel import Array, kernel
from recsys.models.neighbours import KnnConfig
from recsys.training.ratings.data import Ratings

_BLOCK_CELLS = 250_000
_PEARSON, _COSINE, _MSD = range(3)
_MEASURES = {"pearson": _PEARSON, "cosine": _COSINE, "msd": _MSD}
_ROUNDING = 1e-6  # a similarity below this is 0


def fit_knn(ratings: Ratings, config: KnnConfig) -> dict[str, Array]:
    rows = ratings.matrix().T.tocsr() if config.by_item else ratings.matrix()
    sizes, columns = np.diff(rows.indptr), rows.T.tocsr()
    means = rows.astype(np.float64).sum(axis=1) / np.maximum(sizes, 1)
    if config.measure == "pearson":
        compared = rows.data - np.repeat(means, sizes)
        compared[np.abs(compared) < _ROUNDING] = 0
    elif config.measure == "cosine":
        compared = ratings.mean / (ratings.spread or 1) + rows.data.astype(
            np.float64
        )  # about the scale's own 0
    else:
        compared = rows.data
    most = max(config.kept // int(np.count_nonzero(sizes)), config.k)
    counts, neighbours, similarities = most_similar(
        csr_array((compared.astype(np.float32), rows.indices, rows.indptr), rows.shape), config, most
    )
    user_biases, item_biases = ratings.biases()
    return ratings.export() | {
        "user_biases": user_biases,
        "item_biases": item_biases,
        "means": means.astype(np.float32),
        "neighbour_starts": np.append(0, counts.cumsum()),
        "neighbours": neighbours,
        "similarities": similarities,
        "column_starts": columns.indptr.astype(np.int64),
        "raters": columns.indices.astype(np.int32),
        "ratings": columns.data,
    }


def most_similar(rows: csr_array, config: KnnConfig, most: int) -> tuple[Array, ...]:
    """How many positively similar rows each row keeps; then those rows and similarities, the best first."""
    size, columns = rows.shape[0], rows.T.tocsr()
    lengths = np.sqrt((rows * rows).sum(axis=1))
    sides = [
        (each.indptr.astype(np.int64), each.indices.astype(np.int32), each.data) for each in (rows, columns)
    ]
    step, options = max(_BLOCK_CELLS // size, 1), (_MEASURES[config.measure], config.overlap)

    def block(first: int) -> tuple[Array, Array, Array]:
        keys = _compare(first, min(first + step, size), *sides[0], *sides[1], lengths, *options)
        if keys.shape[1] > most:
            keys = np.partition(keys, -most, axis=1)[:, -most:]
        keys = np.sort(keys, axis=1)[:, ::-1]
        kept = keys[keys > 0]
        return (keys > 0).sum(axis=1), ~kept.astype(np.int32), (kept >> 32).astype(np.int32).view(np.float32)

    with ThreadPoolExecutor(numba.get_num_threads()) as pool:
        return tuple(map(np.concatenate, zip(*pool.map(block, range(0, size, step)), strict=True)))


@kernel
def _compare(
    first: int,
    last: int,
    row_starts: Array,
    row_columns: Array,
    row_values: Array,
    column_starts: Array,
    column_rows: Array,
    column_values: Array,
    lengths: Array,
    measure: int,
    shrinkage: float,
) -> Array:
    """For each row, keys that sort as (similarity, −other row), padded with 0."""
    keys, width = np.zeros((last - first, len(lengths)), np.int64), 0
    sums = np.zeros((len(lengths), 4), np.float32)  # over shared columns: Σab, Σa², Σb² and their number
    for row in range(first, last):
        for place in range(row_starts[row], row_starts[row + 1]):
            column, a = row_columns[place], row_values[place]
            for at in range(column_starts[column], column_starts[column + 1]):
                cell, b = np.uint32(column_rows[np.uint64(at)]), column_values[np.uint64(at)]
                sums[cell, 0] += a * b
                sums[cell, 1] += a * a
                sums[cell, 2] += b * b
                sums[cell, 3] += np.float32(1)
        found = 0
        for other in range(len(lengths)):
            product, own, theirs, shared = sums[other]
            if (shared if measure == _MSD else product) > 0 and other != row:
                if measure == _COSINE:
                    similarity = product / (lengths[row] * lengths[other])
                elif measure == _PEARSON:
                    similarity = product / np.sqrt(own * theirs) * shared / (shared + shrinkage)
                else:
                    similarity = (
                        shared / (shared + own + theirs - 2 * product) * shared / (shared + shrinkage)
                    )
                bits = np.float32(min(similarity, 1.0)).view(np.int32)
                keys[row - first, found] = (np.int64(bits) << 32) | (0xFFFFFFFF - other)
                found += similarity > _ROUNDING
        keys[row - first, found] = 0
        sums[:], width = 0, max(width, found)
    return keys[:, :width]
