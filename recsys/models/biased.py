"""The one scorer of `mf`, `svdpp`, `nmf`, `svd` and `logistic-mf`."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from recsys.kernel import Array
from recsys.models.factors import FactorConfig, FactorScorer, dots, unit_rows
from recsys.models.queries import Queries
from recsys.models.selection import Top
from recsys.state.state import State

_LIFT = 16  # keeps every searched product above 0, which would mean no opinion


class BiasedFactors(FactorScorer):
    """μ + b_u + b_i + x·y, as the product of (x, 1, b_u) and (y, b_i, 1), clipped to the rating scale.

    The last row of each table stands for any user or item that the model has not learned. Such an item is
    scored, and never proposed.
    """

    def __init__(self, config: FactorConfig, arrays: Mapping[str, Array]) -> None:
        super().__init__(config, arrays)
        self._users, self._items, self._serials = arrays["users"], arrays["items"], arrays["serials"]
        self._mean, self._spread, *self._scale = arrays["units"].tolist()
        self._proposed, self._unit = searched_vectors(self._items, arrays["learned"])

    def item_vectors(self, state: State) -> Array:
        return self._proposed

    def similarity_vectors(self, state: State) -> Array:
        return self._unit

    def query_vectors(self, state: State, queries: Queries) -> Array:
        return lifted(self._users[user_rows(state, queries.users, self._serials)])

    def candidates(self, state: State, queries: Queries, n: int) -> Top:
        items = super().candidates(state, queries, n).items
        return Top(items, self.score(state, queries, items))

    def score(self, state: State, queries: Queries, items: Array) -> Array:
        if queries.of_single_items:
            return super().score(state, queries, items)
        return self.predict(state, np.repeat(queries.users, items.shape[1]), items.ravel()).reshape(
            items.shape
        )

    def predict(self, state: State, users: Array, items: Array) -> Array:
        rows, columns = user_rows(state, users, self._serials), known_or_last(items, len(self._items))
        products = dots(self._users, rows, self._items, columns[:, None])[:, 0]
        return self._link(self._mean + self._spread * products)

    def _link(self, values: Array) -> Array:
        return values.clip(*self._scale)


class LogisticFactors(BiasedFactors):
    """σ of the same sum: the probability that the user chooses the item."""

    def _link(self, values: Array) -> Array:
        return expit(values)


def known_or_last(numbers: Array, rows: int) -> Array:
    return np.where((numbers < 0) | (numbers >= rows), rows - 1, numbers).astype(np.int32)


def user_rows(state: State, users: Array, serials: Array) -> Array:
    """Each user's place among the model's `serials`, or one past them for a user whom it has not met."""
    wanted = state.users.serials(users)
    if len(serials) and serials[-1] == len(serials) - 1:  # none is missing
        return known_or_last(wanted, len(serials) + 1)
    rows = np.searchsorted(serials, wanted)
    return np.where(np.append(serials, -2)[rows] == wanted, rows, len(serials)).astype(np.int32)


def searched_vectors(items: Array, learned: Array) -> tuple[Array, Array]:
    """The vectors that are searched for a user, and for an item."""
    proposed = items[:-1] * learned[:, None]
    return proposed, unit_rows(proposed[:, :-2])


def lifted(users: Array) -> Array:
    """A user's bias moves all items alike, so a search can put a constant in its place."""
    return np.column_stack([users[:, :-1], np.full(len(users), _LIFT, np.float32)])
