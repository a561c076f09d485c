"""Ratings in standard units, so that one set of defaults suits every scale."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from recsys.errors import FreshrecError
from recsys.kernel import Array
from recsys.state.state import State

BIAS_REGULARIZATION = 5.0


@dataclass(frozen=True)
class Ratings:
    """Each user's latest rating of each item. A rating is `mean` + `spread` × its value."""

    users: Array
    items: Array
    values: Array
    shape: tuple[int, int]  # with a last row and column that are empty, and stand for the unknown
    mean: float
    spread: float
    scale: tuple[float, float]
    serials: Array  # of the users

    @classmethod
    def of(cls, state: State) -> Ratings:
        sums = state.confidences.sums(pairs := state.log.pairs())
        rated = sums["rated"] >= 0
        if not rated.any():
            raise FreshrecError("a rating model needs events with a rating, and there are none yet")
        ratings = sums["rating"][rated].astype(np.float64)
        mean, spread = float(ratings.mean()), float(ratings.std())
        values = ((ratings - mean) / (spread or 1)).astype(np.float32)
        shape = len(state.users) + 1, len(state.items) + 1
        scale = state.confidences.rating_scale
        users, items = (state.log.events[side][pairs[rated]] for side in ("user", "item"))
        return cls(users, items, values, shape, mean, spread, scale, all_serials(state))

    def shuffled(self, rng: np.random.Generator) -> Ratings:
        order = rng.permutation(len(self.values))
        return replace(self, users=self.users[order], items=self.items[order], values=self.values[order])

    def counts(self) -> tuple[Array, Array]:
        """By user, and by item."""
        return np.bincount(self.users, minlength=self.shape[0]), np.bincount(
            self.items, minlength=self.shape[1]
        )

    def matrix(self) -> csr_array:
        return csr_array((self.values, (self.users, self.items)), shape=self.shape)

    def biases(self) -> tuple[Array, Array]:
        """b_u and b_i: how far each one's mean lies from μ, given the others', shrunk for few ratings."""
        user_counts, item_counts = self.counts()
        of_users = np.zeros(self.shape[0])
        for _ in range(3):
            totals = np.bincount(self.items, self.values - of_users[self.users], self.shape[1])
            of_items = totals / (item_counts + BIAS_REGULARIZATION)
            totals = np.bincount(self.users, self.values - of_items[self.items], self.shape[0])
            of_users = totals / (user_counts + BIAS_REGULARIZATION)
        return of_users.astype(np.float32), of_items.astype(np.float32)

    def export(self) -> dict[str, Array]:
        """What every scorer of ratings needs."""
        return {
            "units": np.array([self.mean, self.spread, *self.scale]),
            "learned": self.counts()[1][:-1] > 0,
            "serials": self.serials,
        }


def all_serials(state: State) -> Array:
    return state.users.serials(np.arange(len(state.users)))
