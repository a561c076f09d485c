"""Sparse products, each summed in a dense scratch array. No items × items matrix is ever formed."""

import numpy as np

from recsys.kernel import Array, kernel
from recsys.models.selection import Sparse
from recsys.state.graph import Graph
from recsys.state.state import State


def through_users(
    graph: Graph, starts: Array, items: Array, weights: Array, item_count: int, user_damping: float = 0.0
) -> Sparse:
    """Uᵀ(Uq) − Dq for each sparse vector q. A user with k items counts k^−user_damping."""
    by_item, by_user = graph.users_of, graph.items_of
    ragged = by_item.rows, by_item.values, by_user.rows, by_user.values
    return Sparse(*_through_users(starts, items, weights, *ragged, float(user_damping), item_count))


def along_histories(state: State, items: Array, step_weights: Array, max_gap: int, latest: int) -> Sparse:
    """For each item, what came k events after its `latest` choices, weighted by `step_weights[k - 1]`."""
    by_item, by_user = state.histories.of_item, state.histories.of_user
    ragged = by_item.rows, by_item.values, by_user.rows, by_user.values
    return Sparse(
        *_along_histories(items, state.log.events, *ragged, step_weights, max_gap, latest, len(state.items))
    )


@kernel
def _scratch(item_count: int) -> tuple[Array, Array]:
    return np.zeros(item_count), np.empty(item_count + 1, np.int32)


@kernel
def _output(queries: int) -> tuple[Array, Array, Array]:
    return np.zeros(queries + 1, np.int64), np.empty(4096, np.int32), np.empty(4096, np.float32)


@kernel
def _flush(
    sums: Array, touched: Array, b: int, starts: Array, items: Array, values: Array
) -> tuple[Array, Array]:
    """Moves the touched sums to row b of the output, which it returns since it may have had to grow."""
    end = starts[b]
    if end + len(touched) > len(items):
        extra = end + len(touched)
        items = np.concatenate((items, np.empty(extra, np.int32)))
        values = np.concatenate((values, np.empty(extra, np.float32)))
    for item in touched:
        if sums[item] > 0:
            items[end], values[end] = item, sums[item]
            end += 1
        sums[item] = 0
    starts[b + 1] = end
    return items, values


@kernel
def _through_users(
    starts: Array,
    items: Array,
    weights: Array,
    item_rows: Array,
    users_of: Array,
    user_rows: Array,
    items_of: Array,
    user_damping: float,
    item_count: int,
) -> tuple[Array, Array, Array]:
    sums, touched = _scratch(item_count)
    out_starts, out_items, out_values = _output(len(starts) - 1)
    damped = np.maximum(np.arange(64.0), 1) ** -user_damping  # most users have few items, and pow is slow
    for b in range(len(starts) - 1):
        found = 0
        for k in range(starts[b], starts[b + 1]):
            item, holders = items[k], item_rows[items[k]]
            own = sums[item]
            if own == 0:
                sums[item] = 1  # keeps it off the touched list
            for user in users_of[holders.start : holders.start + holders.size]:
                row = user_rows[user]
                weight = weights[k] * (damped[row.size] if row.size < 64 else row.size**-user_damping)
                for place in range(row.start, row.start + row.size):
                    other = np.uint32(items_of[np.uint64(place)])
                    touched[np.uint32(found)] = other
                    found += sums[other] == 0
                    sums[other] += weight
            sums[item] = own  # less the diagonal
        out_items, out_values = _flush(sums, touched[:found], b, out_starts, out_items, out_values)
    return out_starts, out_items[: out_starts[-1]], out_values[: out_starts[-1]]


@kernel
def _place_in_history(events: Array, history: Array, low: int, high: int, number: int) -> int:
    time = events[number].time
    while low < high:
        middle = (low + high) // 2
        if history[middle] == number:
            return middle
        if (events[history[middle]].time, history[middle]) < (time, number):
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _along_histories(
    items: Array,
    events: Array,
    item_rows: Array,
    timelines: Array,
    user_rows: Array,
    histories: Array,
    step_weights: Array,
    max_gap: int,
    latest: int,
    item_count: int,
) -> tuple[Array, Array, Array]:
    sums, touched = _scratch(item_count)
    out_starts, out_items, out_values = _output(len(items))
    for b in range(len(items)):
        found, timeline = 0, item_rows[items[b]]
        for number in timelines[
            timeline.start + max(timeline.size - latest, 0) : timeline.start + timeline.size
        ]:
            row, time = user_rows[events[number].user], events[number].time
            end = row.start + row.size
            place = _place_in_history(events, histories, row.start, end, number)
            for step in range(min(len(step_weights), end - place - 1)):
                later = events[histories[place + 1 + step]]
                if later.time - time > max_gap:
                    break
                time = later.time
                if later.item != items[b]:
                    touched[found] = later.item
                    found += sums[later.item] == 0
                    sums[later.item] += step_weights[step]
        out_items, out_values = _flush(sums, touched[:found], b, out_starts, out_items, out_values)
    return out_starts, out_items[: out_starts[-1]], out_values[: out_starts[-1]]


@kernel
def mix_rows(
    starts: Array, items: Array, weights: Array, row_items: Array, row_scores: Array, item_count: int
) -> tuple[Array, Array, Array]:
    """For each query, the weighted sum of its items' cached rows."""
    sums, touched = _scratch(item_count)
    out_starts, out_items, out_values = _output(len(starts) - 1)
    for b in range(len(starts) - 1):
        found = 0
        for k in range(starts[b], starts[b + 1]):
            if weights[k] > 0:
                for place in range(row_items.shape[1]):
                    other = row_items[items[k], place]
                    if other < 0:
                        break
                    touched[found] = other
                    found += sums[other] == 0
                    sums[other] += weights[k] * row_scores[items[k], place]
        out_items, out_values = _flush(sums, touched[:found], b, out_starts, out_items, out_values)
    return out_starts, out_items[: out_starts[-1]], out_values[: out_starts[-1]]
