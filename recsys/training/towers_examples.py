"""What the towers learn from: an event, and the history that its user had just before it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recsys.errors import FreshrecError
from recsys.kernel import Array, kernel
from recsys.models.queries import MAX_QUERY_EVENTS
from recsys.models.towers import TowersConfig
from recsys.models.towers_inputs import HISTORY, Bags, history_bags
from recsys.state.state import State
from recsys.training.labels import pair_labels
from recsys.training.ratings.data import Ratings

MASKED = -1e4
_MIN_STEPS = 60
_MIN_BATCH = 64
_MAX_PASSES = 50
_WARM_SHARE = 0.18  # of a cold start's examples, at most


class Batch(NamedTuple):
    users: Array
    items: Array  # distinct: the `paired` items of the examples, then the rest of the histories'
    paired: int
    columns: Array  # each example's item, as a place in `items`
    histories: Bags  # of places in `items`
    targets: Array  # the softmax's offsets, or else the labels


class Examples:
    """Numbered in time order."""

    def __init__(self, state: State, loss: str) -> None:
        events = state.log.events
        counts, likings = state.confidences.of(np.arange(len(events), dtype=np.int32))[:2]
        chosen = (counts > 0) & (state.confidences.weights_of(events) > 0)
        in_time = np.argsort(events["time"], kind="stable").astype(np.int32)
        by_user = in_time[np.argsort(events["user"][in_time], kind="stable")]
        choices = by_user[chosen[by_user]]
        self._history = events["item"][choices], likings[choices], events["time"][choices]
        self._firsts = np.searchsorted(events["user"][choices], np.arange(len(state.users)))
        ends = np.empty(len(events), np.int32)
        ends[by_user] = np.cumsum(chosen[by_user], dtype=np.int32) - chosen[by_user]

        # Repeats stay in the histories, but as targets they would teach little beyond "the same again".
        first = np.zeros(len(events), np.bool_)
        first[choices[np.unique(state.log.pair_of(choices), return_index=True)[1]]] = True
        labels: Array = chosen
        wanted, unopposed = first, np.zeros(len(counts), np.bool_)
        self.calibration: dict[str, Array] = {}
        if loss == "squared":
            ratings = Ratings.of(state)
            # Unit vectors spend themselves on how high each user and item rates, unless that is set aside.
            of_users, of_items = (biases * np.float32(ratings.spread) for biases in ratings.biases())
            self.calibration = {
                "serials": ratings.serials,
                "user_biases": of_users,
                "item_biases": of_items,
                "rating_scale": np.array(ratings.scale),
            }
            wanted = ~np.isnan(events["rating"])
            labels = events["rating"] - of_users[events["user"]] - of_items[events["item"]]
        elif loss == "sigmoid":
            _, refused, unopposed = pair_labels(state)
            wanted = first | refused
        self.events = in_time[wanted[in_time]]
        if not len(self.events):
            raise FreshrecError("the two towers need interactions, and there are none yet")
        self.users, self.items = events["user"][self.events], events["item"][self.events]
        self.labels = labels[self.events].astype(np.float32)
        self._ends, self._unopposed = ends[self.events], unopposed[self.events]
        self._loss = loss
        self._places = np.full(len(state.items), -1, np.int32)

    def plan(self, config: TowersConfig, seen: int, rng: np.random.Generator) -> Array:
        """(steps, batch) example numbers, for a model that has learned from the first `seen` events."""
        count, passes = len(self.events), config.passes or (2 if config.predicts_ratings else 6)
        size = min(config.batch, count, max(count // _MIN_STEPS, _MIN_BATCH))
        new = (self.events >= seen).nonzero()[0]
        least = min(_MIN_STEPS * size, _MAX_PASSES * count)
        budget = min(max(passes * count, least), config.max_examples)
        if 2 * len(new) > count:
            whole, rest = divmod(int(budget), count)
            parts = [rng.permutation(count) for _ in range(whole)]
            order = np.concatenate([count - 1 - rng.permutation(rest), *parts])  # a part pass is the latest
        else:
            budget = min(max(passes * len(new), least / 2), _WARM_SHARE * budget)
            # Some old examples keep the rest of the catalogue from being forgotten.
            fresh = np.resize(rng.permutation(new), int(min(0.7 * budget, passes * len(new))))
            order = rng.permutation(np.append(fresh, rng.integers(count, size=int(budget) + 1 - len(fresh))))
        steps = max(len(order) // size, 1)
        return np.resize(order[-steps * size :], (steps, size))

    def batches(self, plan: Array, rng: np.random.Generator) -> Iterator[Batch]:
        shares = np.bincount(self.items[plan.ravel()], minlength=len(self._places)) / plan.size
        # An item has one column however often it is in the batch, so Q is its chance of being there at all.
        corrections = -np.log(np.maximum(1 - (1 - shares) ** plan.shape[1], 1e-9)).astype(np.float32)
        for numbers in plan:
            items, labels = self.items[numbers], self.labels[numbers]
            if size := len(lone := numbers[self._unopposed[numbers]]):
                drawn = self.items[rng.integers(len(self.items), size=size)]
                anywhere = rng.integers(len(self._places), size=size, dtype=np.int32)
                items = np.append(items, np.where(rng.random(size) < 0.5, drawn, anywhere))
                numbers, labels = np.append(numbers, lone), np.append(labels, np.zeros(size, np.float32))
            users = self.users[numbers]
            distinct, paired, columns, offsets, *histories = _gather(
                self._firsts[users], self._ends[numbers], items, *self._history, corrections, self._places
            )
            targets = offsets if self._loss == "softmax" else labels
            yield Batch(users, distinct, paired, columns, history_bags(*histories), targets)


@kernel
def _gather(
    firsts: Array,
    ends: Array,
    targets: Array,
    items: Array,
    likings: Array,
    times: Array,
    corrections: Array,
    places: Array,
) -> tuple[Array, int, Array, Array, Array, Array, Array, Array]:
    """Reads each history backwards, as a query does. `places` is scratch, and all −1 between calls."""
    size = len(targets)
    distinct, columns, count = np.empty(size * (HISTORY + 1), np.int32), np.empty(size, np.int32), 0
    for b, item in enumerate(targets):
        if places[item] < 0:
            places[item], distinct[count] = count, item
            count += 1
        columns[b] = places[item]
    paired = count
    unmasked, offsets = corrections[distinct[:paired]], np.empty((size, paired), np.float32)
    row = np.empty(paired + 1, np.float32)  # its last cell takes the items with no column, to save a branch
    starts, room, end = np.zeros(size + 1, np.int64), size * HISTORY + 1, 0
    rows, liked, timed = np.empty(room, np.int32), np.empty(room, likings.dtype), np.empty(room, times.dtype)
    taken_by = np.full(len(distinct), -1, np.int32)
    for b in range(size):
        oldest = max(firsts[b], ends[b] - MAX_QUERY_EVENTS)
        for source in range(ends[b] - 1, oldest - 1, -1):
            item = np.uint32(items[np.uint64(source)])
            if places[item] < 0:
                places[item], distinct[count] = count, item
                count += 1
            place, at = np.uint32(places[item]), np.uint64(end)
            rows[at], liked[at], timed[at] = place, likings[np.uint64(source)], times[np.uint64(source)]
            end, taken_by[place] = end + (taken_by[place] != b), b
            if end - starts[b] == HISTORY:
                break
        starts[b + 1] = end
        for column in range(paired):
            row[column] = unmasked[column]
        # Lists leave out a user's own items, so nothing need be spent on scoring them low.
        for source in range(np.uint64(oldest), np.uint64(ends[b])):
            row[min(np.uint32(places[np.uint32(items[source])]), np.uint32(paired))] = MASKED
        row[columns[b]] = unmasked[columns[b]]
        for column in range(paired):
            offsets[b, column] = row[column]
    places[distinct[:count]] = -1
    return distinct[:count], paired, columns, offsets, starts, rows[:end], liked[:end], timed[:end]
