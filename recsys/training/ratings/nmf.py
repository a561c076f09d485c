"""Non-negative factorisation: the lowest rating + x·y, with no biases and no negative factor."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from recsys.config import NonNegative
from recsys.kernel import Array
from recsys.training.ratings.data import Ratings
from recsys.training.ratings.descent import NON_NEGATIVE, descend
from recsys.training.ratings.factors import DescentConfig, Rate, Side, export


class NmfConfig(DescentConfig, frozen=True, kw_only=True):
    factors: Annotated[int, Meta(ge=1, le=512)] = 32
    regularization: NonNegative = 0.0  # it would pull those with few ratings toward the lowest
    regularization_per_rating: NonNegative = 0.05
    learning_rate: Rate = 0.02


def fit_nmf(ratings: Ratings, config: NmfConfig) -> dict[str, Array]:
    rng, lowest = np.random.default_rng(config.seed), float(ratings.values.min())
    ratings = replace(ratings, values=ratings.values - lowest, mean=ratings.mean + ratings.spread * lowest)
    users, items = (
        Side.start(each, np.zeros(len(each), np.float32), config, rng) for each in ratings.counts()
    )
    for side in (users, items):
        np.abs(side.factors + np.sqrt(-lowest / config.factors), out=side.factors)  # x·y starts at the mean
    shuffled = ratings.shuffled(rng)
    for rate in config.rates():
        descend(shuffled.users, shuffled.items, shuffled.values, users, items, rate, NON_NEGATIVE)
    for side, counts in zip((users, items), ratings.counts(), strict=True):
        side.factors[counts == 0] = side.factors[counts > 0].mean(axis=0)
    return export(ratings, config, users, items)
