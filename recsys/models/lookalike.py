"""What was chosen in recent visits that resemble the query."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from recsys.config import Config, Count
from recsys.kernel import Array, kernel, nth_largest, prefetch
from recsys.models.products import Window, around_places, locate
from recsys.models.queries import VISIT_GAP_SECONDS, Queries
from recsys.models.scorer import Signals, SparseScorer
from recsys.models.selection import Sparse, gather
from recsys.records.values import SECOND
from recsys.state.state import State

_VISIT_BITS = 15  # one user's events within 2^15 seconds, about nine hours, count as one visit
_AHEAD = 32  # events are asked for this long before they are read, so that waiting and working overlap
_EARLIER_VISIT = 0.3  # the weight of query items from before the current visit


class LookalikeConfig(Config, frozen=True, kw_only=True):
    history: Annotated[int, Meta(ge=1, le=100)] = 15
    decay: Annotated[float, Meta(gt=0, le=1)] = 0.8
    latest: Annotated[int, Meta(ge=1, le=2_000)] = 120  # choices of each query item that are looked at
    neighbours: Count = 80


class Lookalike(SparseScorer):
    """Nearest visits. One's similarity is the sum of the query items that it shares, rare and recent ones
    counting most. It votes with that squared, for the items around the latest that it shares.
    """

    def __init__(self, config: LookalikeConfig) -> None:
        self._config = config
        distance = np.arange(1.0, 41)
        self._around = Window((distance + 4) ** -0.5, (distance + 4) ** -0.5, VISIT_GAP_SECONDS)
        self._onward = Window(1 / (distance[:12] + 1), np.zeros(0), 2**32)
        self._just_after = Window(0.6 ** distance[:5], np.zeros(0), 2**32)

    def spread(self, state: State, queries: Queries) -> Sparse:
        return around_places(state, *self._neighbours(state, queries), self._around)

    def signals(self, state: State, queries: Queries, items: Array) -> Signals:
        starts, places, votes = self._neighbours(state, queries)
        readings = {
            "onward": around_places(state, starts, places, votes, self._onward),
            "closest": around_places(state, starts, places, votes**3, self._just_after),
        }
        scores = {name: gather(*sums, items, len(state.items)) for name, sums in readings.items()}
        return {"around": self.score(state, queries, items)} | scores

    def _neighbours(self, state: State, queries: Queries) -> tuple[Array, Array, Array]:
        return queries.memo((self, "neighbours"), lambda: self._find_neighbours(state, queries))

    def _find_neighbours(self, state: State, queries: Queries) -> tuple[Array, Array, Array]:
        config, timelines = self._config, state.histories.of_item
        query = queries.users, queries.starts, queries.items, queries.times
        limits = config.history, float(config.decay), config.latest, config.neighbours
        starts, choices, votes = _nearest_visits(
            *query, timelines.rows, timelines.values, state.log.events.core, *limits
        )
        return starts, locate(state, choices), votes


@kernel
def _nearest_visits(
    users: Array,
    starts: Array,
    items: Array,
    times: Array,
    rows: Array,
    timelines: Array,
    log: Array,
    history: int,
    decay: float,
    latest: int,
    neighbours: int,
) -> tuple[Array, Array, Array]:
    """For each query: a choice of each nearest visit, and its vote."""
    out_starts = np.zeros(len(users) + 1, np.int64)
    places, votes = np.empty(len(users) * neighbours, timelines.dtype), np.empty(len(users) * neighbours)
    room, slots = history * latest, 1
    while slots < 4 * room:
        slots *= 2
    table = np.zeros(slots, np.uint32)  # a hash table of visits' numbers plus one
    keys, anchors, similarities = (
        np.empty(room, np.int64),
        np.empty(room, np.int64),
        np.empty(room, np.float32),
    )
    counted = np.empty(room, np.int32)  # the last query item that each visit was credited with
    choices, read, end = _latest_choices(starts, items, rows, timelines, history, latest), 0, 0
    for b in range(len(users)):
        table[:] = 0
        found, total, recency = 0, 0.0, 1.0
        for k in range(starts[b], min(starts[b + 1], starts[b] + history)):
            if k > starts[b] and times[k - 1] - times[k] > VISIT_GAP_SECONDS * SECOND:
                recency *= _EARLIER_VISIT**0.5
            row = rows[items[k]]
            weight = recency * np.log(1 + len(log) / (row.size + 1))
            total, recency = total + weight, recency * decay
            now = times[starts[b]] // SECOND >> _VISIT_BITS
            last, count = row.start + row.size - 1, min(row.size, latest)
            for back in range(count):
                prefetch(log, choices[np.uint64(read + _AHEAD)])
                event, place = log[np.uint32(choices[np.uint64(read)])], last - back
                key, read = np.int64(event.user) << 20 | event.time // SECOND >> _VISIT_BITS, read + 1
                if key >> 20 == users[b] and key & 0xFFFFF >= now - 1:
                    continue
                slot = np.uint64((key * 0x2545F4914F6CDD1D >> 40) & (slots - 1))
                while table[slot] and keys[table[slot] - np.uint32(1)] != key:
                    slot = (slot + np.uint64(1)) & np.uint64(slots - 1)
                if not table[slot]:
                    keys[found], anchors[found], similarities[found], counted[found] = key, place, weight, k
                    found += 1
                    table[slot] = found
                elif counted[table[slot] - 1] != k:
                    similarities[table[slot] - 1] += weight
                    counted[table[slot] - 1] = k
        floor = nth_largest(similarities[:found], neighbours) if found > neighbours else np.float32(0)
        for above in (True, False):  # those that tie at the floor take what room is left
            for visit in range(found):
                value = similarities[visit]
                if (value > floor if above else value == floor) and end - out_starts[b] < neighbours:
                    places[end], votes[end] = timelines[anchors[visit]], (value / total) ** 2
                    end += 1
        out_starts[b + 1] = end
    return out_starts, places[:end], votes[:end]


@kernel
def _latest_choices(
    starts: Array, items: Array, rows: Array, timelines: Array, history: int, latest: int
) -> Array:
    """Those of each query's items, newest first and end to end."""
    count = 0
    for b in range(len(starts) - 1):
        for item in items[starts[b] : min(starts[b + 1], starts[b] + history)]:
            count += min(rows[item].size, latest)
    choices, end = np.zeros(count + _AHEAD, timelines.dtype), 0
    for b in range(len(starts) - 1):
        for item in items[starts[b] : min(starts[b + 1], starts[b] + history)]:
            for back in range(1, min(rows[item].size, latest) + 1, 16):
                prefetch(timelines, rows[item].start + rows[item].size - back)
        for item in items[starts[b] : min(starts[b + 1], starts[b] + history)]:
            last = rows[item].start + rows[item].size - 1
            for back in range(min(rows[item].size, latest)):
                choices[np.uint64(end + back)] = timelines[np.uint64(last - back)]
            end += min(rows[item].size, latest)
    return choices
