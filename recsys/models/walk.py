"""A random walk over the co-occurrence probabilities, which keeps returning to the query."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from recsys.config import Config
from recsys.kernel import Array, kernel
from recsys.models.counts import distribution
from recsys.models.queries import Queries
from recsys.models.scorer import DenseScorer
from recsys.state.state import State


class WalkConfig(Config, frozen=True, kw_only=True):
    steps: Annotated[int, Meta(ge=1, le=1_000)] = 3
    restart: Annotated[float, Meta(ge=0, lt=1)] = 0.7


class Walk(DenseScorer):
    """x ← (1 − restart)·Px + restart·q, from x = q. With no restart it tends to popularity, s / σ."""

    def __init__(self, config: WalkConfig) -> None:
        self._config = config

    def table(self, state: State, queries: Queries) -> Array:
        by_item, by_user = state.graph.users_of, state.graph.items_of
        return _walk(
            queries.starts,
            queries.items,
            distribution(queries),
            by_item.rows,
            by_item.values,
            by_user.rows,
            by_user.values,
            state.graph.row_sums[: len(state.items)],
            self._config.steps,
            float(self._config.restart),
        )


@kernel
def _walk(
    starts: Array,
    items: Array,
    shares: Array,
    item_rows: Array,
    users_of: Array,
    user_rows: Array,
    items_of: Array,
    row_sums: Array,
    steps: int,
    restart: float,
) -> Array:
    """A step goes to the users and back, so it reads each pair at most twice however wide x has grown."""
    table = np.zeros((len(starts) - 1, len(row_sums)), np.float32)
    by_user = np.zeros(len(user_rows))
    for b in range(len(table)):
        own, q = items[starts[b] : starts[b + 1]], shares[starts[b] : starts[b + 1]]
        x = np.zeros(len(row_sums))
        x[own] = q
        for _ in range(steps):
            for item in np.flatnonzero(x):
                y, row = (1 - restart) * x[item] / max(row_sums[item], 1), item_rows[item]
                for user in users_of[row.start : row.start + row.size]:
                    by_user[user] += y
                x[item] = -y * row.size  # less the diagonal
            for user in np.flatnonzero(by_user):
                row, weight = user_rows[user], by_user[user]
                for item in items_of[row.start : row.start + row.size]:
                    x[item] += weight
                by_user[user] = 0
            x[own] += restart * q
            x *= x > 1e-14  # what rounding left of the diagonal
        table[b] = x
    return table
