"""Alternating least squares for implicit feedback."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numba
import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from recsys.kernel import Array
from recsys.models.factors import AlsConfig, als_indexes
from recsys.models.least_squares import solve_rows, whitening
from recsys.state.state import State

_STEPS = 2  # of conjugate gradient, for each row in each iteration
# Over-relaxation: overshooting each solution halves the iterations needed. Below 2, the loss still falls.
_STRIDE = 1.6
_BLOCK = 40_000  # rows plus interactions in one piece of work


def train_als(state: State, config: AlsConfig, previous: Mapping[str, Array] | None) -> dict[str, Array]:
    counts = state.confidences.of(pairs := state.log.pairs()).counts
    held = counts > 0
    extra = (state.confidences.confidence(counts[held]) - 1).astype(np.float32)
    shape = len(state.users), len(state.items)
    cells = tuple(state.log.events[side][pairs[held]] for side in ("user", "item"))
    matrix = csr_array((extra, cells), shape=shape)
    start = previous["items"] if previous and previous["items"].shape[1] == config.factors else None
    iterations = config.iterations if start is None else max(config.iterations // 3, 1)
    users, items = fit_als(matrix, config.factors, config.regularization, iterations, start=start)
    indexes = (
        als_indexes(users, items, config.regularization) if len(items) >= config.approximate_from else {}
    )
    return {"items": items, "regularization": np.array(config.regularization), **indexes}


def fit_als(
    extra: csr_array,
    factors: int,
    regularization: float,
    iterations: int,
    seed: int = 0,
    start: Array | None = None,
) -> tuple[Array, Array]:
    """User and item factors that minimise Σ c(p − x·y)² + λ(‖X‖² + ‖Y‖²), where `extra` holds c − 1.

    `start` gives factors to begin from, for the first items.
    """
    by_user, by_item = extra, extra.T.tocsr()
    users = np.zeros((extra.shape[0], factors), np.float32)
    items = np.random.default_rng(seed).standard_normal((extra.shape[1], factors), np.float32)
    items *= np.float32(0.01 if start is not None else np.sqrt(regularization / max(len(items), 1)))
    if start is not None:
        items[: len(start)] += start  # the noise lets a factor that had shrunk to nothing grow again
    room = np.empty((max(extra.shape), factors), np.float32)  # fresh pages would cost more than filling them
    # Threads of our own rather than Numba's, whose pool aborts when two callers enter it at once.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(numba.get_num_threads()) as pool:
        for iteration in range(iterations):
            stride = _STRIDE if 2 <= iteration < iterations - 1 else 1.0  # from a fair start to an exact end
            _solve_side(by_user, items, users, room, regularization, stride, pool)
            _solve_side(by_item, users, items, room, regularization, stride, pool)
    return users, items


def _solve_side(
    matrix: csr_array,
    fixed: Array,
    moving: Array,
    room: Array,
    regularization: float,
    stride: float,
    pool: ThreadPoolExecutor,
) -> None:
    lower, inverse = whitening(fixed, regularization)
    white = room[: len(fixed)]
    parts = [slice(first, first + _BLOCK) for first in range(0, len(fixed), _BLOCK)]
    list(pool.map(lambda part: np.matmul(fixed[part], inverse.T, out=white[part]), parts))
    starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)

    width = (0,) * len(lower)

    def solve(rows: tuple[int, int]) -> None:
        first, last = rows
        block = moving[first:last] @ lower
        solve_rows(starts[first : last + 1], columns, matrix.data, white, block, _STEPS, stride, width)
        np.matmul(block, inverse, out=moving[first:last])

    work = starts + np.arange(len(starts))
    cuts = np.unique(np.append(np.searchsorted(work, np.arange(0, work[-1], _BLOCK)), len(moving)))
    list(pool.map(solve, pairwise(cuts)))
