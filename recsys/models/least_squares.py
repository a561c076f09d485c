"""The solver behind `als`, for training and for folding a user in.

Each row x solves (YᵀY + λI + Σ (c − 1) y yᵀ) x = Σ c y, summing over its own interactions. With Y
whitened so that YᵀY + λI = I, a conjugate-gradient step costs only those interactions, and few are needed.
"""

import numpy as np
import scipy.linalg

from recsys.kernel import Array, prefetch, vector_kernel

_CONVERGED = 1e-10  # the squared residual, relative to the first
_AHEAD, _LINE = 8, 16  # interactions, and the floats in a cache line
_CACHED = 1_000  # vectors that stay near the processor from one pass over a row to the next


def whitening(factors: Array, regularization: float) -> tuple[Array, Array]:
    """L with LLᵀ = YᵀY + λI, and its inverse. Y·L⁻ᵀ is white, and X·L gives the same scores with it."""
    gram = (factors.T @ factors).astype(np.float64) + regularization * np.eye(factors.shape[1])
    lower = np.linalg.cholesky(gram)
    inverse = scipy.linalg.solve_triangular(lower, np.eye(len(lower)), lower=True)
    return lower.astype(np.float32), inverse.astype(np.float32)


@vector_kernel
def _dot(left: Array, right: Array) -> np.float32:
    total = np.float32(0)
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@vector_kernel
def _fetch_ahead(white: Array, columns: Array, place: int, size: int) -> None:
    first = np.int64(columns[min(place + _AHEAD, len(columns) - 1)]) * size
    for k in range(0, size + _LINE - 1, _LINE):
        prefetch(white, first + k)


@vector_kernel
def solve_rows(
    starts: Array,
    columns: Array,
    extra: Array,
    white: Array,
    solutions: Array,
    steps: int,
    stride: float,
    width: tuple[int, ...],
) -> None:
    """Improves `solutions` in place. `extra` is c − 1. A `stride` above 1 goes beyond the best point found.

    `width` is a tuple as long as a vector: its length is part of its type, so the loops are unrolled.
    """
    size = len(width)
    residual, direction, product = (
        np.empty(size, np.float32),
        np.empty(size, np.float32),
        np.empty(size, np.float32),
    )
    for row in range(len(solutions)):
        x = solutions[row]
        for k in range(size):
            residual[k] = -x[k]
        for place in range(starts[row], starts[row + 1]):
            _fetch_ahead(white, columns, place, size)
            column, dot = np.uint32(columns[place]), np.float32(0)
            for k in range(size):
                dot += white[column, k] * x[k]
            scale = np.float32(1) + extra[place] * (np.float32(1) - dot)
            for k in range(size):
                residual[k] += scale * white[column, k]
        norm = _dot(residual, residual)
        enough = _CONVERGED * norm
        for k in range(size):
            direction[k] = residual[k]
        for _ in range(steps):
            if norm <= enough or norm < 1e-30:
                break
            for k in range(size):
                product[k] = direction[k]
            for place in range(starts[row], starts[row + 1]):
                if starts[row + 1] - starts[row] > _CACHED:
                    _fetch_ahead(white, columns, place, size)
                column, dot = np.uint32(columns[place]), np.float32(0)
                for k in range(size):
                    dot += white[column, k] * direction[k]
                scale = extra[place] * dot
                for k in range(size):
                    product[k] += scale * white[column, k]
            length = norm / _dot(direction, product)
            for k in range(size):
                x[k] += np.float32(stride) * length * direction[k]
                residual[k] -= length * product[k]
            norm, previous = _dot(residual, residual), norm
            for k in range(size):
                direction[k] = residual[k] + norm / previous * direction[k]
