"""SVD++ (Koren, 2008): a user's vector also holds a vector for each item that they rated, high or low."""

import numpy as np
from scipy.sparse import csr_array

from recsys.config import NonNegative
from recsys.kernel import Array
from recsys.training.ratings.data import Ratings
from recsys.training.ratings.descent import descend_with_history
from recsys.training.ratings.factors import DescentConfig, export, start


class SvdppConfig(DescentConfig, frozen=True, kw_only=True):
    implicit_regularization: NonNegative = 0.008  # for each rating


def fit_svdpp(ratings: Ratings, config: SvdppConfig) -> dict[str, Array]:
    rng = np.random.default_rng(config.seed)
    users, items = start(ratings, config, rng)
    counts, implicit = ratings.counts()[0], np.zeros_like(items.factors)
    order = np.argsort(ratings.users + rng.random(len(ratings.users)))  # by user, and shuffled within each
    starts, columns, values = np.append(0, counts.cumsum()), ratings.items[order], ratings.values[order]
    decay = np.float32(config.implicit_regularization)
    for rate in config.rates():
        turns = rng.permutation(len(counts))
        descend_with_history(turns, starts, columns, values, users, items, implicit, rate, decay)
    histories = csr_array((np.repeat(np.maximum(counts, 1) ** -0.5, counts), columns, starts), ratings.shape)
    return export(ratings, config, (users.factors + histories @ implicit, users.biases), items)
