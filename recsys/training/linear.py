"""Fits the linear model in closed form: B = (XᵀX + λI)⁻¹ XᵀY, of which the largest weights are kept."""

from collections.abc import Mapping

import numpy as np
import scipy.linalg

from recsys.kernel import Array, kernel
from recsys.models.linear import LinearConfig
from recsys.state.state import State

_MAX_EVENTS = 3_000_000  # the latest
_TARGETS = np.array([1.0, 0.6, 0.4, 0.3, 0.2])  # the next few new items are all targets, the nearest most


def train_linear(
    state: State, config: LinearConfig, _previous: Mapping[str, Array] | None
) -> dict[str, Array]:
    levels = state.trends.overall["slow"][0, : len(state.items)] / 8 + np.log2(
        state.graph.diagonal[: len(state.items)] + 1e-9
    )
    chosen = np.argsort(-levels, kind="stable")[: min(config.items, np.count_nonzero(np.isfinite(levels)))]
    column_of = np.full(len(state.items), -1, np.int32)
    column_of[chosen] = np.arange(len(chosen))
    history, first = state.histories.of_user, len(state.log.events) - _MAX_EVENTS
    decays = (config.decay ** np.arange(config.history)).astype(np.float32)
    gram, moments = _accumulate(
        history.rows[: len(state.users)], history.values, first, column_of, len(chosen), decays
    )
    # Popular items are held back more, as dropout would do.
    diagonal = np.diag(gram)
    np.fill_diagonal(gram, diagonal * (1 + config.dropout) + config.regularization)
    factor = scipy.linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
    weights = scipy.linalg.cho_solve(factor, moments.T, overwrite_b=True, check_finite=False)
    weights = np.ascontiguousarray(weights)
    np.fill_diagonal(weights, 0)
    kept = min(config.neighbours, len(chosen))
    columns = np.argpartition(-np.abs(weights), kept - 1, axis=1)[:, :kept]
    values = np.take_along_axis(weights, columns, axis=1)
    order = np.argsort(values == 0, axis=1, kind="stable")
    values, columns = np.take_along_axis(values, order, axis=1), np.take_along_axis(columns, order, axis=1)
    return {
        "items": chosen,
        "neighbours": np.where(values != 0, chosen[columns], -1).astype(np.int32),
        "weights": values,
    }


@kernel
def _accumulate(
    rows: Array, steps: Array, first_event: int, column_of: Array, size: int, decays: Array
) -> tuple[Array, Array]:
    """XᵀX, and YᵀX, with a row of X and of Y for each place in each history."""
    gram, moments = np.zeros((size, size), np.float32), np.zeros((size, size), np.float32)
    recent = np.empty(len(decays), np.int32)  # distinct items, the latest first
    columns, values = np.empty(len(decays), np.uint32), np.empty(len(decays), np.float32)
    for row in rows:
        held = 0
        for place in range(row.start, row.start + row.size - 1):
            if steps[place].event < first_event:
                continue
            item, slot = steps[place].other, 0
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
                for k in range(found):
                    gram[columns[a], columns[k]] += values[a] * values[k]
            for ahead in range(min(len(_TARGETS), row.start + row.size - 1 - place)):
                target = column_of[steps[place + 1 + ahead].other]
                if target >= 0:
                    for k in range(found):
                        moments[target, columns[k]] += _TARGETS[ahead] * values[k]
    return gram, moments
