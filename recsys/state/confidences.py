"""Weighted interaction counts f, and confidences c = 1 + α·f.

A pair keeps sums that do not depend on the order of its events, and f follows from them at once:
f = (other weights + purchases not refunded · their weight + the weight of a rating, once) · liking.
"""

import numpy as np

from recsys.config import EngineConfig
from recsys.kernel import Array, kernel
from recsys.records.types import EFFECTS, IMPRESSIONS, Effect, type_weights
from recsys.state.arrays import grown
from recsys.state.ids import Ids
from recsys.state.log import EventLog

LOWEST_LIKING = 0.1
_NO_RATINGS = [[np.inf, 0], [np.inf, 0]]  # the lowest rating and the negated highest, each with its count
_TYPE = np.dtype([("weight", "f8"), ("effect", "i8"), ("events", "i8")])


class Confidences:
    def __init__(self, config: EngineConfig, log: EventLog) -> None:
        self._config = config
        self._log = log
        self._weights = type_weights(config.weights)
        self._types = np.zeros(0, _TYPE)
        self._ratings_held = np.array(_NO_RATINGS)
        self.type_ids = Ids()
        self.item_ratings = np.zeros((0, 2))  # by item: the sum of all ratings given, and their number

    def reserve(self, items: int) -> None:
        self.item_ratings = grown(self.item_ratings, items)

    @property
    def rating_scale(self) -> tuple[float, float]:
        lowest, highest = self._config.rating_scale or (self._ratings_held[0, 0], -self._ratings_held[1, 0])
        return float(lowest), float(highest)

    def add(self, first: int) -> None:
        """Counts the events from number `first` on."""
        if names := self.type_ids.names[len(self._types) :]:
            rows = [(self._weights.get(name, 0.0), EFFECTS.get(name, Effect.ADD), 0) for name in names]
            self._types = np.concatenate([self._types, np.array(rows, _TYPE)])
        log = self._log
        _count(log.events, first, log.pairs, self._types, self._ratings_held, self.item_ratings)

    def remove(self, events: Array, pairs: Array) -> None:
        """Takes out all the events of those pairs, which the log has marked as removed."""
        log = self._log
        log.pairs[["added", "purchases", "rated", "latest", "disliked"]][pairs] = (0, 0, -1, -1, False)
        np.subtract.at(self._types["events"], events["type"], 1)
        rated = events[~np.isnan(events["rating"])]
        np.subtract.at(
            self.item_ratings, rated["item"], np.column_stack([rated["rating"], np.ones(len(rated))])
        )
        for end, sign in zip(self._ratings_held, (1, -1), strict=True):
            end[1] -= np.count_nonzero(sign * rated["rating"] == end[0])
            if len(rated) and not end[1]:  # the scale has narrowed
                left = sign * log.events["rating"][~log.dead()]
                end[0] = np.nanmin(left, initial=np.inf)
                end[1] = np.count_nonzero(left == end[0])

    def weights_of(self, events: Array) -> Array:
        """The weight of each event. Those above 0 are choices, as any with a rating is."""
        weights = self._types["weight"][events["type"]]
        return np.maximum(weights, self._weights["rate"] * ~np.isnan(events["rating"]))

    def are_purchases(self, events: Array) -> Array:
        return self._types["effect"][events["type"]] == Effect.PURCHASE

    def are_impressions(self, events: Array) -> Array:
        return self.impression_types()[events["type"]]

    def impression_types(self) -> Array:
        shown = np.zeros(len(self.type_ids), np.bool_)
        shown[self.type_ids.known(IMPRESSIONS)] = True
        return shown

    def of(self, pairs: Array) -> tuple[Array, Array]:
        """The f and the liking, from LOWEST_LIKING to 1, of each numbered pair."""
        weights = self._weights
        return _weigh(self._log.pairs, pairs, weights["purchase"], weights["rate"], *self.rating_scale)

    def confidence(self, f: Array) -> Array:
        return 1 + self._config.alpha * f

    def unknown_types(self) -> dict[str, int]:
        """The events held of each type that has no weight."""
        counts = zip(self.type_ids.names, self._types["events"].tolist(), strict=False)
        return {name: count for name, count in counts if count and name not in self._weights}


@kernel
def _hold(held: Array, rating: float) -> None:
    for end, value in enumerate((rating, -rating)):
        if value < held[end, 0]:
            held[end, 0], held[end, 1] = value, 0
        held[end, 1] += value == held[end, 0]


@kernel
def _count(events: Array, first: int, pairs: Array, types: Array, held: Array, ratings: Array) -> None:
    for number in range(first, len(events)):
        event = events[number]
        pair, kind = pairs[event.pair], types[event.type]
        kind.events += 1
        weight, rated = kind.weight, not np.isnan(event.rating)
        if kind.effect == Effect.DISLIKE.value:
            pair.disliked = True
        elif kind.effect == Effect.PURCHASE.value:
            pair.purchases += 1
        elif kind.effect == Effect.REFUND.value:
            pair.purchases -= 1
        elif not (rated and kind.effect == Effect.RATE.value):
            pair.added += weight
        if rated:
            ratings[event.item, 0] += event.rating
            ratings[event.item, 1] += 1
            _hold(held, event.rating)
            # The latest rating stands, and the higher of two at one instant, whichever came first.
            if pair.rated < 0 or (event.time, event.rating) > (events[pair.rated].time, pair.rating):
                pair.rated, pair.rating = number, event.rating
        if (rated or weight > 0) and (pair.latest < 0 or event.time >= events[pair.latest].time):
            pair.latest = number


@kernel
def _weigh(
    pairs: Array, numbers: Array, purchase_weight: float, rate_weight: float, lowest: float, highest: float
) -> tuple[Array, Array]:
    counts, likings = np.zeros(len(numbers)), np.ones(len(numbers))
    for k in range(len(numbers)):
        pair = pairs[numbers[k]]
        count = pair.added + max(pair.purchases, 0) * purchase_weight
        if pair.rated >= 0:
            count += rate_weight
            if highest > lowest:
                place = min(max((pair.rating - lowest) / (highest - lowest), 0.0), 1.0)
                likings[k] = LOWEST_LIKING + (1 - LOWEST_LIKING) * place
        if not pair.disliked:
            counts[k] = count * likings[k]
    return counts, likings
