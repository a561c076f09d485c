"""A query is an optional user plus items, so users, baskets and similar items share one path."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from recsys.kernel import Array, kernel
from recsys.state.state import State

MAX_QUERY_EVENTS = 2_000  # how far back a user's history is read
LIVE_TOLERANCE = 0.1  # how far a cached row may have moved and still serve a published list
VISIT_GAP_SECONDS = 30 * 60  # a longer pause ends a visit
_Result = TypeVar("_Result")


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

    def unblocked(self) -> "Queries":
        return replace(self, blocked_starts=np.zeros_like(self.starts))

    def memo(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """Lets retrieval and ranking share work on this batch."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]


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
    starts, items, events, times = _recent_items(
        users, basket, state.clock, log.events.core, history.rows, history.values, len(state.items)
    )
    counts, likings = np.ones(len(events)), np.ones(len(events))
    counts[events >= 0], likings[events >= 0] = state.confidences.of(events[events >= 0])
    if not counts.all():  # refunded or disliked since
        held = counts > 0
        starts = np.concatenate([[0], np.cumsum(held)])[starts]
        items, counts, likings, times = items[held], counts[held], likings[held], times[held]
    owners, events, met = state.histories.contacts(users)
    blocked = _blocked(basket, owners, met, state.confidences.of(events)[0], state.confidences.sums(events))
    segments = np.full(len(users), -1, np.int32)
    segments[users >= 0] = state.catalog.segment_of[users[users >= 0]]
    return Queries(users, segments, starts, items, counts, likings, times, *blocked, allowed, tolerance)


@kernel
def _recent_items(
    users: Array, basket: Array, clock: int, events: Array, rows: Array, history: Array, item_count: int
) -> tuple[Array, Array, Array, Array]:
    room = len(basket) * len(users)
    for user in users:
        room += min(rows[user].size, MAX_QUERY_EVENTS) if user >= 0 else 0
    starts = np.zeros(len(users) + 1, np.int64)
    items, numbers, times = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.int64)
    taken = np.zeros(item_count, np.bool_)
    end = 0
    for b in range(len(users)):
        for item in basket:
            if not taken[item]:
                taken[item], items[end], numbers[end], times[end] = True, item, -1, clock
                end += 1
        if users[b] >= 0:
            row = rows[users[b]]
            for back in range(min(row.size, MAX_QUERY_EVENTS)):
                step = history[row.start + row.size - 1 - back]
                if not taken[step.item]:
                    taken[step.item] = True
                    items[end], numbers[end], times[end] = step.item, step.event, events[step.event].time
                    end += 1
        starts[b + 1] = end
        for place in range(starts[b], end):
            taken[items[place]] = False
    return starts, items[:end], numbers[:end], times[:end]


@kernel
def _blocked(basket: Array, owners: Array, met: Array, counts: Array, pairs: Array) -> tuple[Array, Array]:
    starts = np.zeros(len(owners), np.int64)
    items = np.empty(len(met) + (len(owners) - 1) * len(basket), np.int32)
    end = 0
    for b in range(len(owners) - 1):
        for item in basket:
            items[end] = item
            end += 1
        for k in range(owners[b], owners[b + 1]):
            if counts[k] > 0 or pairs[k].disliked:
                items[end] = met[k]
                end += 1
        starts[b + 1] = end
    return starts, items[:end]
