"""The time that `als` takes to reach the loss that implicit reaches, on the same problem and threads."""

import time
from dataclasses import dataclass

import numba
import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.report import BenchmarkError, Figure
from benchmarks.rig import Rig
from recsys.training.als import fit_als
from recsys.training.keras_setup import usable_cores

FACTORS = 64
REGULARIZATION = 10.0
ALPHA = 10.0
ITERATIONS = 15  # implicit's default
MOST_ITERATIONS = 2 * ITERATIONS


@dataclass(frozen=True)
class Fit:
    seconds: float
    loss: float


def baseline(rig: Rig) -> Fit:
    extra = _extra_confidence(rig)
    _fit_implicit(extra, 1, rig.seed)  # both sides are timed warm
    return _fit_implicit(extra, ITERATIONS, rig.seed)


def measure(rig: Rig, baseline: Fit) -> list[Figure]:
    numba.set_num_threads(usable_cores())
    extra = _extra_confidence(rig)
    _fit(extra, 1, rig.seed)  # compiles the kernels

    # The loss falls with every iteration, so bisect for the fewest that are enough.
    reached, too_few, enough = None, 0, MOST_ITERATIONS + 1
    while enough - too_few > 1:
        iterations = (too_few + enough) // 2
        fit = _fit(extra, iterations, rig.seed)
        if fit.loss <= baseline.loss:
            reached, enough = fit, iterations
        else:
            too_few = iterations
    if reached is None:
        raise BenchmarkError(f"als stopped at a loss of {fit.loss:,.0f}, above {baseline.loss:,.0f}.")
    name = f"als to the same loss, {FACTORS} factors, {usable_cores()} threads, {enough} iterations"
    return [Figure(name, reached.seconds, "s", baseline.seconds, f"implicit, {ITERATIONS} iterations")]


def loss(extra: csr_matrix, users: np.ndarray, items: np.ndarray) -> float:
    """Σ c(p − x·y)² + λ(‖X‖² + ‖Y‖²) over every cell, where c = 1 + extra and p = 1 where extra is stored."""
    users, items = users.astype(np.float64), items.astype(np.float64)
    total = np.sum((users.T @ users) * (items.T @ items))  # as if every cell were empty
    cells = extra.tocoo()
    for start in range(0, cells.nnz, 20_000):
        part = slice(start, start + 20_000)
        scores = np.einsum("ij,ij->i", users[cells.row[part]], items[cells.col[part]])
        total += np.sum((1 + cells.data[part]) * (1 - scores) ** 2 - scores**2)
    return float(total + REGULARIZATION * (np.sum(users**2) + np.sum(items**2)))


def _extra_confidence(rig: Rig) -> csr_matrix:
    """c − 1 = α·f, where f counts a user's events on an item."""
    events = rig.history
    return csr_matrix((np.full(len(events), ALPHA, np.float32), (events.users, events.items)))


def _fit(extra: csr_matrix, iterations: int, seed: int) -> Fit:
    began = time.perf_counter()
    users, items = fit_als(
        extra, factors=FACTORS, regularization=REGULARIZATION, iterations=iterations, seed=seed
    )
    return Fit(time.perf_counter() - began, loss(extra, users, items))


def _fit_implicit(extra: csr_matrix, iterations: int, seed: int) -> Fit:
    confidence = extra.copy()
    confidence.data += 1  # implicit takes c itself
    with threadpool_limits(1, "blas"):  # as it asks; it runs its own threads
        model = AlternatingLeastSquares(
            factors=FACTORS,
            regularization=REGULARIZATION,
            iterations=iterations,
            num_threads=usable_cores(),
            random_state=seed,
        )
        began = time.perf_counter()
        model.fit(confidence, show_progress=False)
        seconds = time.perf_counter() - began
    return Fit(seconds, loss(extra, model.user_factors, model.item_factors))
