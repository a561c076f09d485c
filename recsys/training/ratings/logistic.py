"""`logistic-mf`: σ(μ + b_u + b_i + x·y) under binary cross-entropy."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from recsys.config import Count, NonNegative
from recsys.kernel import Array
from recsys.state.state import State
from recsys.training.labels import pair_labels
from recsys.training.ratings.data import Ratings, all_serials
from recsys.training.ratings.descent import LOGISTIC, descend
from recsys.training.ratings.factors import DescentConfig, Factors, Rate, Side, export


class LogisticConfig(DescentConfig, frozen=True, kw_only=True):
    predicts_ratings: ClassVar[bool] = False

    factors: Factors = 32
    regularization: NonNegative = 0.3
    regularization_per_rating: NonNegative = 0.002
    epochs: Count = 20
    learning_rate: Rate = 0.15
    negatives: Annotated[int, Meta(ge=1, le=100)] = 4  # drawn for each choice of a user who has refused none


def train_logistic(
    state: State, config: LogisticConfig, _previous: Mapping[str, Array] | None
) -> dict[str, Array]:
    rng, shape = np.random.default_rng(config.seed), (len(state.users), len(state.items))
    events, pairs = state.log.events, state.log.pairs()
    chosen, refused, unopposed = pair_labels(state)
    labelled = pairs[(chosen | refused)[pairs]]
    drawers = np.repeat(events["user"][pairs[unopposed[pairs]]], config.negatives)

    def examples() -> Ratings:
        drawn = rng.integers(shape[1], size=len(drawers), dtype=np.int32)
        found = state.log.find_pairs(drawers, drawn)
        kept = (found < 0) | ~chosen[found]
        users, items = (
            np.append(events["user"][labelled], drawers[kept]),
            np.append(events["item"][labelled], drawn[kept]),
        )
        labels = np.append(chosen[labelled], np.zeros(kept.sum(), np.bool_)).astype(np.float32)
        return Ratings(
            users, items, labels, (shape[0] + 1, shape[1] + 1), 0.0, 1.0, (0.0, 1.0), all_serials(state)
        )

    first = examples()
    users, items = (Side.start(each, np.zeros(len(each), np.float32), config, rng) for each in first.counts())
    positives = chosen[pairs].sum()
    log_odds = float(np.log((positives + 1) / (len(first.values) - positives + 1)))  # μ
    for rate in config.rates():
        epoch = examples().shuffled(rng)
        descend(epoch.users, epoch.items, epoch.values, users, items, rate, LOGISTIC, np.float32(log_odds))
    return export(first, config, users, items) | {"units": np.array([log_odds, 1, 0, 1])}
