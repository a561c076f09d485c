"""What the factor trainers share: their options, their unknowns, and the arrays that they export.

All minimise Σ error² + Σ over users and items of (λ + λ′·n)‖factors‖² + 5·bias², n being its ratings.
"""

from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from msgspec import Meta

from recsys.config import Count, NonNegative
from recsys.kernel import Array
from recsys.models.biased import lifted, searched_vectors
from recsys.models.factors import FactorConfig, build_indexes
from recsys.training.ratings.data import BIAS_REGULARIZATION, Ratings

Factors = Annotated[int, Meta(ge=0, le=512)]
Rate = Annotated[float, Meta(gt=0, le=1)]
_START = 0.03


class RatingFactorsConfig(FactorConfig, frozen=True, kw_only=True):
    predicts_ratings: ClassVar[bool] = True

    factors: Factors = 64
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0


class DescentConfig(RatingFactorsConfig, frozen=True, kw_only=True):
    regularization: NonNegative = 6.0  # λ
    regularization_per_rating: NonNegative = 0.035  # λ′
    epochs: Count = 30
    learning_rate: Rate = 0.035  # at first; it falls evenly to nothing

    def rates(self) -> list[np.float32]:
        return [np.float32(self.learning_rate * (1 - epoch / self.epochs)) for epoch in range(self.epochs)]


class Side(NamedTuple):
    """The unknowns of all users or all items, and the share of their penalties that one rating bears."""

    factors: Array
    biases: Array
    decay: Array
    bias_decay: Array

    @classmethod
    def start(cls, counts: Array, biases: Array, config: DescentConfig, rng: np.random.Generator) -> Side:
        factors = rng.standard_normal((len(counts), config.factors), np.float32) * np.float32(_START)
        factors[counts == 0] = 0
        share = (1 / np.maximum(counts, 1)).astype(np.float32)
        decay = config.regularization * share + config.regularization_per_rating
        return cls(factors, biases, decay, BIAS_REGULARIZATION * share)


def start(ratings: Ratings, config: DescentConfig, rng: np.random.Generator) -> tuple[Side, Side]:
    (user_counts, item_counts), (user_biases, item_biases) = ratings.counts(), ratings.biases()
    return Side.start(user_counts, user_biases, config, rng), Side.start(
        item_counts, item_biases, config, rng
    )


def export(
    ratings: Ratings, config: FactorConfig, users: tuple[Array, ...], items: tuple[Array, ...]
) -> dict[str, Array]:
    """The arrays of a BiasedFactors. Each side begins with its factors and its biases."""
    arrays = ratings.export() | {
        "users": np.column_stack([users[0], np.ones_like(users[1]), users[1]]).astype(np.float32),
        "items": np.column_stack([items[0], items[1], np.ones_like(items[1])]).astype(np.float32),
    }
    if len(arrays["items"]) > config.approximate_from and items[0].any():
        vectors, unit = searched_vectors(arrays["items"], arrays["learned"])
        arrays |= build_indexes(vectors, lifted(arrays["users"]), unit)
    return arrays
