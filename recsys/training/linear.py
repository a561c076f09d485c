"""Fits the linear model in closed form: B = (XᵀX + λI)⁻¹ XᵀY, of which the largest weights are kept."""

import ctypes
from collections.abc import Mapping

import numpy as np
from numba.extending import get_cython_function_address

from recsys.errors import FreshrecError
from recsys.kernel import Array, kernel
from recsys.models.linear import LinearConfig
from recsys.state.state import State

_MAX_EVENTS = 3_000_000  # the latest
_TARGETS = np.array([1.0, 0.6, 0.4, 0.3, 0.2])  # the next few items are all targets, the nearest most
_ROWS_AT_ONCE = 128


def train_linear(
    state: State, config: LinearConfig, _previous: Mapping[str, Array] | None
) -> dict[str, Array]:
    chosen = _most_chosen(state, config.items)
    column_of = np.full(len(state.items), -1, np.int32)
    column_of[chosen] = np.arange(len(chosen))
    history, first = state.histories.of_user, len(state.log.events) - _MAX_EVENTS
    decays = (config.decay ** np.arange(config.history)).astype(np.float32)
    rows = history.rows[: len(state.users)]
    gram, moments = _accumulate(rows, history.values, first, column_of, len(chosen), decays)
    # Popular items are held back more, as dropout would do.
    np.fill_diagonal(gram, np.diag(gram) * (1 + config.dropout) + config.regularization)
    weights = _solve(gram, moments)
    np.fill_diagonal(weights, 0)
    kept = min(config.neighbours, len(chosen))
    blocks = [_largest(weights[k : k + _ROWS_AT_ONCE], kept) for k in range(0, len(chosen), _ROWS_AT_ONCE)]
    columns, values = map(np.concatenate, zip(*blocks, strict=True))
    neighbours = np.where(values != 0, chosen[columns], -1).astype(np.int32)
    return {"items": chosen, "neighbours": neighbours, "weights": values}


def _solve(gram: Array, moments: Array) -> Array:
    """In place, by LAPACK, which reads both transposed. `cho_solve` would hold the GIL for seconds."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", "sposv")
    posv = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 8)(address)
    size, failure = ctypes.byref(ctypes.c_int64(len(gram))), ctypes.c_int64()
    posv(b"U", size, size, gram.ctypes.data, size, moments.ctypes.data, size, ctypes.byref(failure))
    if failure.value:
        raise FreshrecError("linear diverged")
    return moments.T


def _most_chosen(state: State, most: int) -> Array:
    """By their number of users, with a lean toward those chosen lately."""
    size = len(state.items)
    levels = state.trends.overall["slow"][0, :size] / 8 + np.log2(state.graph.diagonal[:size] + 1e-9)
    return np.argsort(-levels, kind="stable")[: min(most, np.count_nonzero(np.isfinite(levels)))]


def _largest(weights: Array, kept: int) -> tuple[Array, Array]:
    """The columns and values of each row's largest, with any zeros last."""
    weights = np.ascontiguousarray(weights)
    columns = np.argpartition(-np.abs(weights), kept - 1, axis=1)[:, :kept]
    order = np.argsort(np.take_along_axis(weights, columns, axis=1) == 0, axis=1, kind="stable")
    columns = np.take_along_axis(columns, order, axis=1)
    return columns, np.take_along_axis(weights, columns, axis=1)


@kernel
def _accumulate(
    rows: Array, steps: Array, first_event: int, column_of: Array, size: int, decays: Array
) -> tuple[Array, Array]:
    """The lower triangle of XᵀX, and YᵀX, with a row of X and of Y for each place in each history."""
    gram, moments = np.zeros((size, size), np.float32), np.zeros((size, size), np.float32)
    recent = np.empty(len(decays), np.int32)  # distinct items, the latest first
    columns, values = np.empty(len(decays), np.uint32), np.empty(len(decays), np.float32)
    for row in rows:
        held = 0
        for place in range(row.start, row.start + row.size - 1):
            if steps[place].event < first_event:
                continue
            item, slot = steps[place].item, 0
            while slot < held and recent[slot] != item:
                slot += 1
            held = max(held, min(slot + 1, len(recent)))
            for k in range(min(slot, len(recent) - 1), 0, -1):
                recent[k] = recent[k - 1]
            recent[0] = item
            found = 0
            for k in range(held):
                if column_of[recent[k]] >= 0:
                    columns[found], values[found] = column_of[recent[k]], decays[k]
                    found += 1
            for a in range(found):
                for k in range(a + 1):
                    gram[max(columns[a], columns[k]), min(columns[a], columns[k])] += values[a] * values[k]
            for ahead in range(min(len(_TARGETS), row.start + row.size - 1 - place)):
                target = column_of[steps[place + 1 + ahead].item]
                if target >= 0:
                    for k in range(found):
                        moments[target, columns[k]] += _TARGETS[ahead] * values[k]
    return gram, moments
