"""How fresh and how good the published lists are, judged by the events that follow them."""

from bisect import bisect_left

import numpy as np

from recsys.engine import Engine
from recsys.kernel import Array, kernel
from recsys.records.values import SECOND, now
from recsys.state.arrays import grown
from recsys.state.state import State
from serving.layout import SECONDS_BUCKETS, Pulse
from streams import metrics

TOP = 10
_UNKNOWN = -2  # a list that was published before this worker took its share
_TIMED_AT_ONCE = 16  # of one write's lists, which waited about equally long
_SHORT_HISTORY = 200
_MOST_FOLLOWED = 250_000  # users whose top tens are kept; with more, every second is, or fourth, and so on


class Quality:
    def __init__(self, state: State, pulse: Pulse) -> None:
        self._state, self._pulse = state, pulse
        self._tops, self._stride = np.zeros((0, TOP), np.int32), 1
        self._waiting_since = np.zeros(0, np.int64)  # by user: when their oldest unpublished event was sent
        self._events, self._users = len(state.log.events), len(state.users)
        self._trending: Array = np.full(TOP, -1, np.int32)  # what a stranger gets

    def judge(self, ours: Array, sent: int, is_live: bool) -> None:
        """Takes in the events since the last call. `ours` says of each whether its user is this worker's."""
        log, users = self._state.log, len(self._state.users)
        self._reserve()
        newcomers = slice(self._followed(self._users), self._followed(users))
        self._tops[newcomers] = self._trending if self._trending[0] >= 0 else _UNKNOWN
        if is_live and ours.any():
            events, histories = log.events[self._events :], self._state.histories.of_user
            weights = self._state.confidences.weights_of(events)
            is_new = log.pair_of(np.arange(self._events, len(log.events))) >= self._events
            live = _start_waiting(self._waiting_since, events, ours, sent)
            choices = live, events, weights, is_new
            hits, judged = _hits(self._tops, self._stride, *choices, histories.rows, histories.values)
            self._pulse.hits, self._pulse.judged = self._pulse.hits + hits, self._pulse.judged + judged
            for outcome, count in (("hit", hits), ("miss", judged - hits)):
                if count:
                    metrics.JUDGED[outcome].inc(count)
        self._events, self._users = len(log.events), users

    def new_users(self) -> Array:
        """The user of each event that `judge` has yet to see."""
        return self._state.log.events["user"][self._events :]

    def rank(self, users: Array, items: Array, own: Array) -> None:
        self._reserve()
        _keep_tops(self._tops, self._stride, users, items, own)

    def published(self, users: Array) -> None:
        users = users[users < len(self._waiting_since)]
        since, self._waiting_since[users] = self._waiting_since[users], 0
        for seconds in ((now() - since[since > 0][:_TIMED_AT_ONCE]) / SECOND).tolist():
            metrics.FRESHNESS.observe(seconds)
            self._pulse.freshness[bisect_left(SECONDS_BUCKETS, seconds)] += 1

    def survey(self, engine: Engine) -> None:
        state = self._state
        self._trending = engine.trending(None, engine.available(now()), TOP).items[0]
        tops = self._tops[: self._followed(len(state.users))]
        counts = _times_shown(tops.ravel(), len(state.items))
        users, available = state.graph.diagonal[: len(counts)], state.catalog.gone_at[: len(counts)] > now()
        best = np.argsort(-users)[: max(np.count_nonzero(users) // 100, TOP)]
        self._pulse.coverage = int(np.count_nonzero(counts[available])) / max(int(available.sum()), 1)
        self._pulse.best_sellers = float(counts[best].sum() / max(counts.sum(), 1))
        metrics.COVERAGE.set(self._pulse.coverage)
        metrics.BEST_SELLERS.set(self._pulse.best_sellers)

    def _followed(self, users: int) -> int:
        """How many of the first so many."""
        return -(-users // self._stride)

    def _reserve(self) -> None:
        users = len(self._state.users)
        while self._followed(users) > _MOST_FOLLOWED:
            self._tops, self._stride = self._tops[::2].copy(), 2 * self._stride
        self._tops = grown(self._tops, self._followed(users), _UNKNOWN)
        self._waiting_since = grown(self._waiting_since, users)


@kernel
def _start_waiting(since: Array, events: Array, ours: Array, sent: int) -> Array:
    """Returns the places of this worker's events, less those that a merge brought along."""
    live = np.flatnonzero(ours & (events["arrived"] >= sent // SECOND))
    for k in live:
        since[events[k].user] = since[events[k].user] or sent
    return live


@kernel
def _hits(
    tops: Array,
    stride: int,
    live: Array,
    events: Array,
    weights: Array,
    is_new: Array,
    rows: Array,
    steps: Array,
) -> tuple[int, int]:
    """How many first choices were in their user's top, and of how many. A list leaves out all others."""
    hits = judged = 0
    for k in live:
        user, item = events[k].user, events[k].item
        row, times = rows[user], 0
        if not is_new[k] and row.size < _SHORT_HISTORY:  # an item that was only shown has a pair too
            for step in steps[row.start : row.start + row.size]:
                times += step.item == item
        if weights[k] > 0 and (is_new[k] or times == 1) and user % stride == 0:
            hits += item in tops[user // stride]
            judged += tops[user // stride, 0] != _UNKNOWN
    return hits, judged


@kernel
def _keep_tops(tops: Array, stride: int, users: Array, items: Array, own: Array) -> None:
    for b, user in enumerate(users):
        if user % stride == 0:
            tops[user // stride], shown = -1, 0
            for k in range(min(3 * TOP, items.shape[1])):
                if shown < TOP and not own[b, k]:
                    tops[user // stride, shown] = items[b, k]
                    shown += 1


@kernel
def _times_shown(tops: Array, item_count: int) -> Array:
    """`bincount` would copy millions of places twice, and hold up the rankings meanwhile."""
    counts = np.zeros(item_count - _UNKNOWN, np.int32)
    for item in tops:
        counts[item - _UNKNOWN] += 1
    return counts[-_UNKNOWN:]
