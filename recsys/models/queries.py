"""A query is an optional user plus items, so users, baskets and similar items share one path."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recsys.kernel import Array, kernel
from recsys.state.state import State

MAX_QUERY_EVENTS = 2_000  # how far back a user's history is read
LIVE_TOLERANCE = 0.1  # how far a cached row may have moved and still serve a published list
VISIT_GAP_SECONDS = 30 * 60  # a longer pause ends a visit


@dataclass
class Queries:
    """A batch of queries. Query b has `items[starts[b] : starts[b + 1]]`: distinct, most recent first."""

    users: Array  # -1 for none
    segments: Array  # -1 for none
    starts: Array
    items: Array
    counts: Array  # f
    likings: Array
    times: Array
    blocked_starts: Array
    blocked: Array  # each query's own and disliked items
    allowed: Array  # by item, for the whole batch
    # A cached row may be used until it has changed by this share. None asks for exact answers.
    tolerance: float | None = None
    of_single_items: bool = False
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.users)

    def unblocked(self) -> Queries:
        return self.changed(blocked_starts=np.zeros(len(self.starts), np.int64))

    def changed(self, **fields: Array) -> Queries:
        other = object.__new__(Queries)  # dataclasses.replace is slow for so hot a path
        vars(other).update(vars(self), **fields)
        return other

    def memo[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Lets retrieval and ranking share work on this batch."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def memo_of(self, scorer: Hashable, items: Array, compute: Callable[[], Array]) -> Array:
        """The same for that very array of items, which is kept so that no other takes its id."""
        return self.memo((scorer, id(items)), lambda: (items, compute()))[1]


def item_queries(state: State, items: Array, allowed: Array) -> Queries:
    """A query of one item for each of `items`."""
    size, items = len(items), items.astype(np.int32)
    starts, ones = np.arange(size + 1), np.ones(size)
    nobody, times = np.full(size, -1, np.int32), np.full(size, state.clock)
    return Queries(
        nobody, nobody, starts, items, ones, ones, times, starts, items, allowed, of_single_items=True
    )


def user_queries(
    state: State, users: Array, allowed: Array, tolerance: float | None = None, basket: Array | None = None
) -> Queries:
    """A query for each of `users`, whose latest items are those of `basket`, given oldest first."""
    users = users.astype(np.int32)
    basket = np.zeros(0, np.int32) if basket is None else basket[::-1].astype(np.int32)
    log, history = state.log, state.histories.of_user
    owners, events, met = state.histories.contacts(users)
    standing, item_count = state.confidences.of(events), len(state.items)
    contacts = owners, met, standing.counts
    recent = _recent_items(
        users,
        basket,
        *contacts,
        standing.likings,
        state.clock,
        log.events.core,
        history.rows,
        history.values,
        item_count,
    )
    blocked = _blocked(basket, *contacts, standing.disliked)
    return Queries(users, _segments(users, state.catalog.segment_of), *recent, *blocked, allowed, tolerance)


@kernel
def _segments(users: Array, segment_of: Array) -> Array:
    return np.array([segment_of[user] if user >= 0 else -1 for user in users], np.int32)


@kernel
def _recent_items(
    users: Array,
    basket: Array,
    owners: Array,
    met: Array,
    met_counts: Array,
    met_likings: Array,
    clock: int,
    events: Array,
    rows: Array,
    history: Array,
    item_count: int,
) -> tuple[Array, Array, Array, Array, Array]:
    room = len(basket) * len(users) + len(met)
    starts = np.zeros(len(users) + 1, np.int64)
    items, times = np.empty(room, np.int32), np.empty(room, np.int64)
    counts, likings = np.ones(room), np.ones(room)
    places = np.empty(item_count, np.int32)  # of the user's items among their contacts, or -1 once taken
    end = 0
    for b in range(len(users)):
        places[basket] = 0
        for k in range(owners[b], owners[b + 1]):
            places[met[k]] = k
        for item in basket:
            if places[item] >= 0:
                places[item], items[end], times[end] = -1, item, clock
                end += 1
        if users[b] >= 0:
            row = rows[users[b]]
            for back in range(min(row.size, MAX_QUERY_EVENTS)):
                step = history[row.start + row.size - 1 - back]
                k, places[step.item] = places[step.item], -1
                if k >= 0 and met_counts[k] > 0:  # or it was refunded or disliked since
                    items[end], times[end] = step.item, events[step.event].time
                    counts[end], likings[end] = met_counts[k], met_likings[k]
                    end += 1
        starts[b + 1] = end
    return starts, items[:end], counts[:end], likings[:end], times[:end]


@kernel
def _blocked(basket: Array, owners: Array, met: Array, counts: Array, disliked: Array) -> tuple[Array, Array]:
    starts = np.zeros(len(owners), np.int64)
    items = np.empty(len(met) + (len(owners) - 1) * len(basket), np.int32)
    end = 0
    for b in range(len(owners) - 1):
        for item in basket:
            items[end] = item
            end += 1
        for k in range(owners[b], owners[b + 1]):
            if counts[k] > 0 or disliked[k]:
                items[end] = met[k]
                end += 1
        starts[b + 1] = end
    return starts, items[:end]
