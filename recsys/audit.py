"""Checks the live counts against a recomputation by SciPy from the stored events alone.

The recomputation shares no kernel with the engine, on purpose.
"""

from copy import deepcopy
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from recsys.kernel import Array
from recsys.models.products import through_users
from recsys.records.types import EFFECTS, Effect, type_weights
from recsys.state.confidences import LOWEST_LIKING
from recsys.state.state import State

_CELLS_AT_ONCE = 20_000_000


class Audit:
    """Copies what it needs when made, so that `run` may take its time on another thread."""

    def __init__(self, state: State) -> None:
        self._config = state.config
        self._events = state.log.events.take(~state.log.dead()) if state.log.removed else state.log.events
        self._shape = len(state.users), len(state.items)
        self._types = state.confidences.type_ids.names.copy()
        self._item_hashes = state.items.hashes()
        self._graph = deepcopy(state.graph, {id(state): state, id(state.log): state.log})
        pairs, events = state.log.pairs(), state.log.events
        counts = state.confidences.of(pairs).counts
        self._live = state.confidences.confidence(counts) - 1, (events["user"][pairs], events["item"][pairs])

    def run(self) -> dict[str, Any]:
        users, items, counts, latest = self._recount()
        extra = csr_array((self._config.alpha * counts, (users, items)), shape=self._shape)
        wrong_confidences = abs(csr_array(self._live, shape=self._shape) - extra) > 1e-9 * extra
        matrix = self._binary(*(column[counts > 0] for column in (users, items, latest)))
        diagonal = matrix.sum(axis=0)
        row_sums = matrix.T @ matrix.sum(axis=1) - diagonal
        cells, wrong_cells = self._compare_rows(matrix, diagonal)
        size = self._shape[1]
        checks = {
            "confidences": (len(counts), wrong_confidences.nnz),
            "diagonal": (size, np.count_nonzero(self._graph.diagonal[:size] != diagonal)),
            "row sums": (size, np.count_nonzero(self._graph.row_sums[:size] != row_sums)),
            "co-occurrence counts": (cells, wrong_cells),
        }
        return {
            "equal": not any(wrong for _, wrong in checks.values()),
            "events": len(self._events),
            "checks": {
                name: {"compared": int(n), "different": int(bad)} for name, (n, bad) in checks.items()
            },
        }

    def _recount(self) -> tuple[Array, Array, Array, Array]:
        """Each pair's user, item, f and time of last choice."""
        events, known = self._events, type_weights(self._config.weights)
        keys, pair = np.unique(events["user"].astype(np.int64) << 32 | events["item"], return_inverse=True)
        weight = np.array([known.get(name, 0.0) for name in self._types])[events["type"]]
        effect = np.array([EFFECTS.get(name, Effect.ADD) for name in self._types])[events["type"]]
        rated = ~np.isnan(events["rating"])

        def total(values: Array) -> Array:
            return np.bincount(pair, values, len(keys)).astype(float)

        counts = total(weight * ((effect == Effect.ADD) | ((effect == Effect.RATE) & ~rated)))
        purchases = total(effect == Effect.PURCHASE) - total(effect == Effect.REFUND)
        counts += np.maximum(purchases, 0) * known["purchase"] + (total(rated) > 0) * known["rate"]
        if rated.any():
            ratings = events["rating"][rated].astype(float)
            lowest, highest = self._config.rating_scale or (ratings.min(), ratings.max())
            if highest > lowest:
                order = np.lexsort((ratings, events["time"][rated]))[::-1]
                owners, last = np.unique(pair[rated][order], return_index=True)
                counts[owners] *= np.interp(ratings[order][last], (lowest, highest), (LOWEST_LIKING, 1))
        counts[total(effect == Effect.DISLIKE) > 0] = 0
        latest = np.zeros(len(keys), np.int64)
        np.maximum.at(latest, pair, events["time"] * (rated | (weight > 0)))
        return keys >> 32, keys & 0xFFFFFFFF, counts, latest

    def _binary(self, users: Array, items: Array, latest: Array) -> csr_array:
        """U: each user's most recent items, up to the cap. `users` is sorted."""
        if len(users) and np.bincount(users).max() > self._config.max_items_per_user:
            items = items[np.lexsort((self._item_hashes[items], -latest, users))]
            kept = np.arange(len(users)) - np.searchsorted(users, users) < self._config.max_items_per_user
            users, items = users[kept], items[kept]
        return csr_array((np.ones(len(users)), (users, items)), shape=self._shape)

    def _compare_rows(self, matrix: csr_array, diagonal: Array) -> tuple[int, int]:
        size, by_item = self._shape[1], matrix.T.tocsr()
        cells = wrong = 0
        step = max(_CELLS_AT_ONCE // max(size, 1), 1)
        for first in range(0, size, step):
            items = np.arange(first, min(first + step, size), dtype=np.int32)
            shape = len(items), size
            expected = by_item[first : first + step] @ matrix
            expected -= diags_array(diagonal[items], offsets=first, shape=shape)
            rows = through_users(self._graph, np.arange(len(items) + 1), items, np.ones(len(items)), size)
            cells += expected.nnz
            wrong += (csr_array((rows.values, rows.items, rows.starts), shape=shape) - expected).nnz
        return cells, wrong
