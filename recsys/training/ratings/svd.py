"""Truncated SVD of what the means leave unexplained, with 0 where there is no rating."""

from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import svds

from recsys.kernel import Array
from recsys.training.ratings.data import Ratings
from recsys.training.ratings.factors import Factors, RatingFactorsConfig, export


class SvdConfig(RatingFactorsConfig, frozen=True, kw_only=True):
    factors: Factors = 12


def fit_svd(ratings: Ratings, config: SvdConfig) -> dict[str, Array]:
    of_users, of_items = ratings.biases()
    residuals = ratings.values.astype(np.float64) - of_users[ratings.users] - of_items[ratings.items]
    users, items = np.zeros((len(of_users), 0)), np.zeros((len(of_items), 0))
    if config.factors and residuals.any():
        matrix, rank = (
            replace(ratings, values=residuals).matrix(),
            min(config.factors, min(ratings.shape) - 1),
        )
        first = np.random.default_rng(config.seed).standard_normal(min(ratings.shape))
        left, singular, right = svds(matrix, rank, v0=first)
        users, items = left * np.sqrt(singular), right.T * np.sqrt(singular)
    return export(ratings, config, (users, of_users), (items, of_items))
