"""What the ranker knows of an item and a query apart from any source's opinion."""

import numpy as np

from recsys.kernel import Array, kernel, prefetch
from recsys.models.popularity import decayed
from recsys.models.queries import VISIT_GAP_SECONDS, Queries
from recsys.models.scorer import Signals
from recsys.records.values import SECOND
from recsys.state.state import State
from recsys.state.trends import PACES

_OF_ITEMS = ("choices", "age", "age in events", "idle", "idle in events", "rating")
_COMPARED = ("popularity against recent", "age against recent", "popularity against last")
_OF_QUERIES = (
    "history",
    "visit",
    "user idle",
    "user idle in events",
    "last gap",
    "last liking",
    "recent popularity",
    "last popularity",
    "run",
)
_DECAY = 0.7


def context_signals(state: State, queries: Queries, items: Array) -> Signals:
    histories = state.histories
    query = queries.users, queries.starts, queries.items, queries.likings, queries.times
    now = state.clock, len(state.log.events)
    planes = _describe(
        *query,
        histories.of_item.rows,
        histories.ends,
        histories.of_user.rows,
        histories.of_user.values,
        state.confidences.item_ratings,
        *now,
        items,
    )
    return dict(zip((*_OF_ITEMS, *_COMPARED, *_OF_QUERIES), planes, strict=True))


def trend_signals(state: State, queries: Queries, items: Array) -> Signals:
    trends = state.trends
    nows = {speed: state.clock / half_life for speed, half_life in trends.half_lives.items()}
    nows |= {pace: len(state.log.events) / half_life for pace, half_life in PACES.items()}
    everyone = np.zeros(len(queries), np.int32)
    tables = [("trend", trends.overall, everyone)]
    if len(state.catalog.segments):
        tables.append(("segment", trends.by_segment, queries.segments))
    return {
        f"{name} {speed}": signal
        for name, levels, rows in tables
        for speed, signal in zip(
            levels, decayed(tuple(levels.values()), rows, items, [nows[each] for each in levels]), strict=True
        )
    }


@kernel
def _describe(
    users: Array,
    starts: Array,
    items: Array,
    likings: Array,
    times: Array,
    item_rows: Array,
    ends: Array,
    user_rows: Array,
    histories: Array,
    ratings: Array,
    clock: int,
    events: int,
    wanted: Array,
) -> Array:
    """NaN stands for what is not known."""
    out = np.full((18, *wanted.shape), np.nan, np.float32)
    second = clock // SECOND
    for b in range(len(wanted)):
        first, length = starts[b], starts[b + 1] - starts[b]
        popularity = born = weights = 0.0
        for age in range(min(length, 10)):
            row, weight = item_rows[items[first + age]], _DECAY**age
            if row.size:
                popularity += weight * np.log(row.size + 1.0)
                born += weight * np.log(events - ends[items[first + age]].oldest + 1.0)
                weights += weight
        usual_size, usual_age = np.exp(popularity / weights), np.exp(born / weights)
        last_size = item_rows[items[first]].size + 1.0 if length else np.nan
        out[16, b] = last_size
        for item in wanted[b]:
            prefetch(item_rows, item)
            prefetch(ends, item)
            prefetch(ratings, 2 * item)
        per_size, per_age = 1 / usual_size, 1 / usual_age
        for place in range(wanted.shape[1]):
            item = wanted[b, place]
            size, end = item_rows[item].size, ends[item]
            out[0, b, place], out[6, b, place] = size, (size + 1) * per_size
            out[8, b, place] = max((size + 1) / last_size, last_size / (size + 1)) - 1
            if size:
                out[1, b, place], out[2, b, place] = second - end.oldest_second, events - end.oldest
                out[3, b, place], out[4, b, place] = second - end.latest_second, events - end.latest
                out[5, b, place] = ratings[item, 0] / ratings[item, 1]
                out[7, b, place] = (events - end.oldest) * per_age
        visit = min(length, 1)
        while (
            visit < length and times[first + visit - 1] - times[first + visit] <= VISIT_GAP_SECONDS * SECOND
        ):
            visit += 1
        out[9, b], out[10, b], out[15, b] = length, visit, usual_size
        if length:
            out[11, b], out[14, b] = (clock - times[first]) / SECOND, likings[first]
        if length > 1:
            out[13, b] = (times[first] - times[first + 1]) / SECOND
        if users[b] >= 0 and user_rows[users[b]].size:
            row = user_rows[users[b]]
            out[12, b] = events - 1 - histories[row.start + row.size - 1].event
            run, stop = 1, row.start + row.size  # the user's latest events with few of anyone else's between
            while (
                run < min(row.size, 40) and histories[stop - run].event - histories[stop - run - 1].event <= 3
            ):
                run += 1
            out[17, b] = run
    return out
