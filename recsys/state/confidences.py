"""Weighted interaction counts f, and confidences c = 1 + α·f.

A pair keeps sums that do not depend on the order of its events, and f follows from them at once:
f = (other weights + purchases not refunded · their weight + the weight of a rating, once) · liking.
The sums of a pair with one event are not stored, but read off that event.
"""

from typing import NamedTuple

import numpy as np

from recsys.config import EngineConfig
from recsys.kernel import Array, kernel, prefetch
from recsys.records.types import EFFECTS, IMPRESSIONS, Effect, type_weights
from recsys.state.arrays import grown
from recsys.state.events import EventTable
from recsys.state.ids import Ids
from recsys.state.log import EventLog

LOWEST_LIKING = 0.1
_NO_RATINGS = [[np.inf, 0], [np.inf, 0]]  # the lowest rating and the negated highest, each with its count
_TYPE = np.dtype([("weight", "f8"), ("effect", "i8"), ("events", "i8")])
_SUMS = np.dtype(
    [
        ("added", "f8"),  # the weights of all but purchases and ratings
        ("purchases", "i4"),  # less refunds
        ("rating", "f4"),
        ("rated", "i4"),  # the event that gave the rating, or -1
        ("latest", "i4"),  # the latest event that chose the item, or -1
        ("disliked", "?"),
    ]
)
_AT_ONCE = 1_024
_Source = tuple[Array, Array, Array, Array, Array]  # the links, types and ratings of events; _TYPEs; _SUMS


class Standing(NamedTuple):
    """Of each of some pairs."""

    counts: Array  # f
    likings: Array  # from LOWEST_LIKING to 1
    disliked: Array
    bought: Array  # more often than refunded


class Confidences:
    def __init__(self, config: EngineConfig, log: EventLog) -> None:
        self._config = config
        self._log = log
        self._weights = type_weights(config.weights)
        self._types = np.zeros(0, _TYPE)
        self._ratings_held = np.array(_NO_RATINGS)
        self._sums = np.zeros(1, _SUMS)  # the link of a pair's first event is its place here, or 0 for none
        self._summed = 1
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
        events = self._log.events
        self._sums = grown(self._sums, self._summed + len(events) - first)
        totals = self._ratings_held, self.item_ratings
        self._summed = _count(events.core, first, self._source(), self._summed, *totals)

    def remove(self, events: Array) -> None:
        """Takes out a user's events, which the log has marked as removed."""
        log = self._log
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

    def weights_of(self, events: Array | EventTable) -> Array:
        """The weight of each event. Those above 0 are choices, as any with a rating is."""
        weights = self._types["weight"][events["type"]]
        return np.maximum(weights, self._weights["rate"] * ~np.isnan(events["rating"]))

    def are_purchases(self, events: Array | EventTable) -> Array:
        return self._types["effect"][events["type"]] == Effect.PURCHASE

    def are_impressions(self, events: Array | EventTable) -> Array:
        return self.impression_types()[events["type"]]

    def impression_types(self) -> Array:
        shown = np.zeros(len(self.type_ids), np.bool_)
        shown[self.type_ids.known(IMPRESSIONS)] = True
        return shown

    def of(self, numbers: Array) -> Standing:
        """That of each numbered event's pair."""
        weights = self._weights["purchase"], self._weights["rate"], *self.rating_scale
        return Standing(*_weigh(numbers.astype(np.int32, copy=False), self._source(), *weights))

    def sums(self, numbers: Array) -> Array:
        """Those of each numbered event's pair."""
        return _read(numbers.astype(np.int32, copy=False), self._source())

    def confidence(self, f: Array) -> Array:
        return 1 + self._config.alpha * f

    def unknown_types(self) -> dict[str, int]:
        """The events held of each type that has no weight."""
        counts = zip(self.type_ids.names, self._types["events"].tolist(), strict=False)
        return {name: count for name, count in counts if count and name not in self._weights}

    def _source(self) -> _Source:
        columns = self._log.events.columns
        return self._log.links, columns["type"], columns["rating"], self._types, self._sums


@kernel
def _hold(held: Array, rating: float) -> None:
    for end, value in enumerate((rating, -rating)):
        if value < held[end, 0]:
            held[end, 0], held[end, 1] = value, 0
        held[end, 1] += value == held[end, 0]


@kernel
def _tally(pair: np.record, kind: np.record, rated: bool) -> None:
    if kind.effect == Effect.DISLIKE.value:
        pair.disliked = True
    elif kind.effect == Effect.PURCHASE.value:
        pair.purchases += 1
    elif kind.effect == Effect.REFUND.value:
        pair.purchases -= 1
    elif not (rated and kind.effect == Effect.RATE.value):
        pair.added += kind.weight


@kernel
def _begin(pair: np.record, number: int, kind: np.record, rating: float) -> None:
    """Makes them the sums of one event."""
    rated = not np.isnan(rating)
    pair.added, pair.purchases, pair.disliked, pair.rating = 0, 0, False, rating
    pair.rated, pair.latest = number if rated else -1, number if rated or kind.weight > 0 else -1
    _tally(pair, kind, rated)


@kernel
def _count(events: Array, first: int, source: _Source, summed: int, held: Array, totals: Array) -> int:
    """Returns how many sums are stored."""
    links, types, ratings, kinds, sums = source
    for number in range(first, len(events)):
        prefetch(links, ~links[min(number + 16, len(events) - 1)])
        event, kind = events[number], kinds[types[number]]
        kind.events += 1
        rating = ratings[number] if len(ratings) else np.nan
        rated = not np.isnan(rating)
        if rated:
            totals[event.item, 0] += rating
            totals[event.item, 1] += 1
            _hold(held, rating)
        if links[number] >= 0:
            continue
        head = ~links[number]
        if not links[head]:
            _begin(sums[summed], head, kinds[types[head]], ratings[head] if len(ratings) else np.nan)
            links[head] = summed
            summed += 1
        pair = sums[links[head]]
        _tally(pair, kind, rated)
        # The latest rating stands, and the higher of two at one instant, whichever came first.
        if rated and (pair.rated < 0 or (event.time, rating) > (events[pair.rated].time, pair.rating)):
            pair.rated, pair.rating = number, rating
        if (rated or kind.weight > 0) and (pair.latest < 0 or event.time >= events[pair.latest].time):
            pair.latest = number
    return summed


@kernel
def _read(numbers: Array, source: _Source) -> Array:
    """In two passes, so that the cache misses overlap."""
    links, types, ratings, kinds, sums = source
    places, found = np.empty(len(numbers), np.int32), np.empty(len(numbers), sums.dtype)
    for k, number in enumerate(numbers):
        prefetch(links, numbers[min(k + 16, len(numbers) - 1)])
        prefetch(types, number)
        places[k] = links[number if links[number] >= 0 else ~links[number]]
        prefetch(sums, places[k])
    for k, number in enumerate(numbers):
        if places[k]:
            found[k] = sums[places[k]]
        else:
            _begin(found[k], number, kinds[types[number]], ratings[number] if len(ratings) else np.nan)
    return found


@kernel
def _weigh(
    numbers: Array, source: _Source, purchase_weight: float, rate_weight: float, lowest: float, highest: float
) -> tuple[Array, Array, Array, Array]:
    counts, likings = np.zeros(len(numbers)), np.ones(len(numbers))
    disliked, bought = np.empty(len(numbers), np.bool_), np.empty(len(numbers), np.bool_)
    for start in range(0, len(numbers), _AT_ONCE):
        for k, pair in enumerate(_read(numbers[start : start + _AT_ONCE], source), start):
            count = pair.added + max(pair.purchases, 0) * purchase_weight
            if pair.rated >= 0:
                count += rate_weight
                if highest > lowest:
                    place = min(max((pair.rating - lowest) / (highest - lowest), 0.0), 1.0)
                    likings[k] = LOWEST_LIKING + (1 - LOWEST_LIKING) * place
            if not pair.disliked:
                counts[k] = count * likings[k]
            disliked[k], bought[k] = pair.disliked, pair.purchases > 0
    return counts, likings, disliked, bought
