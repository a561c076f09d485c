"""Predicts a rating from the most similar users who rated the item, or items that the user rated.

Both are one model over *rows*, which are compared, and *columns*: users and items, or items and users.
"""

from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np

from recsys.config import Config, Count, NonNegative
from recsys.kernel import Array, kernel
from recsys.models.biased import known_or_last, user_rows
from recsys.models.queries import Queries
from recsys.models.selection import Top, top_of_dense
from recsys.state.state import State


class KnnConfig(Config, frozen=True, kw_only=True):
    predicts_ratings: ClassVar[bool] = True
    by_item: ClassVar[bool] = False

    k: Count = 40
    centred: bool = True
    similarity: Literal["pearson", "cosine", "msd"] | None = None
    shrinkage: NonNegative | None = None  # pearson or msd over n shared ratings is times n / (n + this)
    kept: Count = 8_000_000  # similarities in all: each row keeps its share of them, and at least k

    @property
    def measure(self) -> str:
        """Pearson ignores how generously each rates, which only centring puts back."""
        return self.similarity or ("pearson" if self.centred else "msd")

    @property
    def overlap(self) -> float:
        return (
            (100.0 if self.measure == "pearson" else 5.0) if self.shrinkage is None else float(self.shrinkage)
        )


class ItemKnnConfig(KnnConfig, frozen=True, kw_only=True):
    by_item: ClassVar[bool] = True

    k: Count = 25


class Knn:
    """The row's mean + Σ sim·(r − the neighbour's mean) / Σ sim; or, if not centred, Σ sim·r / Σ sim.

    With no neighbour it is μ + b_u + b_i. Only items that have a rating are proposed.
    """

    def __init__(self, config: KnnConfig, arrays: Mapping[str, Array]) -> None:
        self._config, self._arrays = config, arrays
        self._mean, self._spread, *self._scale = arrays["units"].tolist()
        self._means = arrays["means"] * config.centred
        self._rated = np.flatnonzero(arrays["learned"]).astype(np.int32)

    def candidates(self, state: State, queries: Queries, n: int) -> Top:
        table = np.full((len(queries), len(self._arrays["learned"])), -np.inf, np.float32)
        # Not yet clipped, so that items beyond the top of the scale keep their order.
        table[:, self._rated] = self._unclipped(
            state, np.repeat(queries.users, len(self._rated)), np.tile(self._rated, len(queries))
        ).reshape(len(queries), -1)
        items, scores = top_of_dense(table, queries, n)
        return Top(items, scores.clip(*self._scale))

    def score(self, state: State, queries: Queries, items: Array) -> Array:
        return self.predict(state, np.repeat(queries.users, items.shape[1]), items.ravel()).reshape(
            items.shape
        )

    def predict(self, state: State, users: Array, items: Array) -> Array:
        return self._unclipped(state, users, items).clip(*self._scale)

    def _unclipped(self, state: State, users: Array, items: Array) -> Array:
        arrays = self._arrays
        users = user_rows(state, users, arrays["serials"])
        items = known_or_last(items, len(arrays["item_biases"]))
        values = arrays["user_biases"][users] + arrays["item_biases"][items]
        rows, columns = (items, users) if self._config.by_item else (users, items)
        neighbours = arrays["neighbour_starts"], arrays["neighbours"], arrays["similarities"]
        ratings = arrays["column_starts"], arrays["raters"], arrays["ratings"]
        _average(
            np.argsort(columns), rows, columns, *neighbours, *ratings, self._means, self._config.k, values
        )
        return self._mean + self._spread * values


@kernel
def _average(
    order: Array,
    rows: Array,
    columns: Array,
    neighbour_starts: Array,
    neighbours: Array,
    similarities: Array,
    column_starts: Array,
    raters: Array,
    ratings: Array,
    means: Array,
    k: int,
    values: Array,
) -> None:
    """Overwrites each value that has a neighbour. `order` groups the pairs by column."""
    deviations, present = np.zeros(len(means), np.float32), np.zeros(len(means), np.uint8)
    column = first = last = 0
    for place, pair in enumerate(order):
        if place == 0 or columns[pair] != column:
            for rater in raters[first:last]:
                deviations[rater] = present[rater] = 0
            column = columns[pair]
            first, last = column_starts[column], column_starts[column + 1]
            for at in range(first, last):
                deviations[raters[at]], present[raters[at]] = ratings[at] - means[raters[at]], 1
        row, missing = rows[pair], min(k, last - first)
        total = weight = np.float32(0)
        for at in range(neighbour_starts[row], neighbour_starts[row + 1]):
            if not missing:
                break
            other = np.uint32(neighbours[np.uint64(at)])
            total += similarities[np.uint64(at)] * deviations[other]
            weight += similarities[np.uint64(at)] * np.float32(present[other])
            missing -= present[other]
        if weight > 0:
            values[pair] = means[row] + total / weight
