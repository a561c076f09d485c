"""Sparse products, each summed in a dense scratch array. No items × items matrix is ever formed."""

from typing import NamedTuple

import numpy as np

from recsys.kernel import Array, kernel, prefetch
from recsys.models.selection import Sparse
from recsys.records.values import SECOND
from recsys.state.graph import Graph
from recsys.state.state import State

_PRIOR = 1.0
_NEARBY = 32
_AHEAD = 6  # users


def through_users(
    graph: Graph, starts: Array, items: Array, weights: Array, item_count: int, user_damping: float = 0.0
) -> Sparse:
    """Uᵀ(Uq) − Dq for each sparse vector q. A user with k items counts k^−user_damping."""
    by_item, by_user = graph.users_of, graph.items_of
    ragged = by_item.rows, by_item.values, by_user.rows, by_user.values
    return Sparse(*_through_users(starts, items, weights, *ragged, float(user_damping), item_count))


class Window(NamedTuple):
    """The weight of the item 1, 2, … events after a place in a history, and before it."""

    after: Array
    before: Array
    max_gap: int  # a pause of more seconds than this ends the window


def along_histories(state: State, items: Array, window: Window, latest: int, fading: float) -> Sparse:
    """For each item, a mean of the windows around its `latest` choices.

    A choice's weight is 2^(−fading · its age as a share of the log), and _PRIOR empty windows count too.
    """
    by_item, by_user = state.histories.of_item, state.histories.of_user
    ragged = by_item.rows, by_item.values, by_user.rows, by_user.values
    return Sparse(
        *_along_histories(
            items,
            *ragged,
            *window,
            latest,
            fading / max(len(state.log.events), 1),
            state.log.events.core,
            len(state.items),
        )
    )


def locate(state: State, choices: Array) -> Array:
    """The places of numbered choices in their users' histories."""
    history = state.histories.of_user
    return _locate(choices, history.rows, history.values, state.log.events.core)


def around_places(state: State, starts: Array, places: Array, weights: Array, window: Window) -> Sparse:
    """For each query, the weighted sum of the windows around its located `places`."""
    return Sparse(
        *_around_places(starts, places, weights, state.histories.of_user.values, *window, len(state.items))
    )


@kernel
def _scratch(item_count: int) -> tuple[Array, Array]:
    return np.zeros(item_count, np.float32), np.empty(item_count + 1, np.int32)


@kernel
def _output(queries: int, room: int = 8_192) -> tuple[Array, Array, Array]:
    return np.zeros(queries + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.float32)


@kernel
def _flush(
    sums: Array, touched: Array, b: int, starts: Array, items: Array, values: Array
) -> tuple[Array, Array]:
    """Moves the touched sums to row b of the output, which it returns since it may have had to grow."""
    end = starts[b]
    if end + len(touched) > len(items):
        extra = max(end + len(touched), len(touched) * (len(starts) - 1 - b) // 2)
        items = np.concatenate((items, np.empty(extra, np.int32)))
        values = np.concatenate((values, np.empty(extra, np.float32)))
    for k in range(len(touched)):
        item = np.uint32(touched[k])
        items[np.uint64(end)], values[np.uint64(end)] = item, sums[item]
        end += sums[item] != 0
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
    sums, touched = np.zeros(item_count), np.empty(item_count + 1, np.int32)  # millions of terms need 64 bits
    out_starts, out_items, out_values = _output(len(starts) - 1)
    damped = np.maximum(np.arange(64.0), 1) ** -user_damping  # most users have few items, and pow is slow
    for b in range(len(starts) - 1):
        found = 0
        for k in range(starts[b], starts[b + 1]):
            item, holders = items[k], item_rows[items[k]]
            own = sums[item]
            if own == 0:
                sums[item] = 1  # keeps it off the touched list
            last = holders.start + holders.size - 1
            for holder in range(holders.start, last + 1):
                row, coming = user_rows[users_of[holder]], user_rows[users_of[min(holder + _AHEAD, last)]]
                prefetch(user_rows, users_of[min(holder + 2 * _AHEAD, last)])
                prefetch(items_of, coming.start)
                prefetch(items_of, coming.start + 16)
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
def _locate(choices: Array, rows: Array, history: Array, log: Array) -> Array:
    """For each: where it stands in its user's history, and that history's start and end.

    All the searches advance together, so that their cache misses overlap.
    """
    size = len(choices)
    places, widths, seconds = (
        np.empty((size, 3), np.int64),
        np.empty(size, np.int64),
        np.empty(size, np.int64),
    )
    for k in range(size):
        widths[k], seconds[k] = log[choices[k]].user, log[choices[k]].time // SECOND
        prefetch(rows, widths[k])
    for k in range(size):
        row = rows[widths[k]]
        places[k, 0], places[k, 1], places[k, 2], widths[k] = (
            row.start,
            row.start,
            row.start + row.size,
            row.size,
        )
    searching = True
    while searching:
        searching = False
        for k in range(size):
            half = widths[k] // 2
            places[k, 0] += half * (history[places[k, 0] + half].second < seconds[k])
            widths[k] -= half
            searching |= half > 0
    for k in range(size):
        low, high, event = places[k, 0], places[k, 2] - 1, choices[k]
        while history[low].event != event and low < places[k, 0] + _NEARBY:
            low += 1
        while history[low].event != event:  # a bot, or a file with no times, has thousands in one second
            middle = (low + high) // 2
            other = history[middle].event
            low, high = (
                (middle + 1, high) if (log[other].time, other) < (log[event].time, event) else (low, middle)
            )
        places[k, 0] = low
    return places


@kernel
def _add_windows(
    places: Array,
    weights: Array,
    history: Array,
    after: Array,
    before: Array,
    max_gap: int,
    sums: Array,
    touched: Array,
) -> int:
    """Returns how many items it touched."""
    found = 0
    for k in range(len(places)):
        place, later = places[k, 0], places[min(k + 4, len(places) - 1), 0]
        for offset in (-5, 0, 5):
            prefetch(history, later + offset)
        for direction in (1, -1):
            room = (
                min(len(after), places[k, 2] - place - 1)
                if direction > 0
                else min(len(before), place - places[k, 1])
            )
            second = np.int64(history[place].second)
            for distance in range(room):
                step = history[np.uint64(place + direction * (distance + 1))]
                if abs(step.second - second) > max_gap:
                    break
                second, item = np.int64(step.second), np.uint32(step.item)
                touched[np.uint32(found)] = item
                found += sums[item] == 0
                sums[item] += weights[k] * (after[distance] if direction > 0 else before[distance])
    return found


@kernel
def _along_histories(
    items: Array,
    item_rows: Array,
    timelines: Array,
    user_rows: Array,
    histories: Array,
    after: Array,
    before: Array,
    max_gap: int,
    latest: int,
    fading: float,
    log: Array,
    item_count: int,
) -> tuple[Array, Array, Array]:
    sums, touched = _scratch(item_count)
    out_starts, out_items, out_values = _output(len(items))
    weights = np.empty(latest)
    for b in range(len(items)):
        row = item_rows[items[b]]
        places = timelines[row.start + max(row.size - latest, 0) : row.start + row.size]
        for k in range(len(places)):
            weights[k] = np.exp2(fading * (places[k] - len(log)))
        weights[: len(places)] /= weights[: len(places)].sum() + _PRIOR
        found = _add_windows(
            _locate(places, user_rows, histories, log),
            weights,
            histories,
            after,
            before,
            max_gap,
            sums,
            touched,
        )
        sums[items[b]] = 0
        out_items, out_values = _flush(sums, touched[:found], b, out_starts, out_items, out_values)
    return out_starts, out_items[: out_starts[-1]], out_values[: out_starts[-1]]


@kernel
def _around_places(
    starts: Array,
    places: Array,
    weights: Array,
    histories: Array,
    after: Array,
    before: Array,
    max_gap: int,
    item_count: int,
) -> tuple[Array, Array, Array]:
    sums, touched = _scratch(item_count)
    out_starts, out_items, out_values = _output(len(starts) - 1)
    for b in range(len(starts) - 1):
        own = slice(starts[b], starts[b + 1])
        found = _add_windows(places[own], weights[own], histories, after, before, max_gap, sums, touched)
        out_items, out_values = _flush(sums, touched[:found], b, out_starts, out_items, out_values)
    return out_starts, out_items[: out_starts[-1]], out_values[: out_starts[-1]]


@kernel
def mix_rows(
    starts: Array, items: Array, weights: Array, cells: Array, scales: Array, bits: int, item_count: int
) -> tuple[Array, Array, Array]:
    """For each query, the weighted sum of its items' `Packed` rows."""
    width, mask = cells.shape[1], (1 << bits) - 1
    sums, touched = _scratch(item_count)
    room = min(np.count_nonzero(weights) * width, (len(starts) - 1) * item_count)
    out_starts, out_items, out_values = _output(len(starts) - 1, room)
    for b in range(len(starts) - 1):
        found = 0
        for k in range(starts[b], starts[b + 1]):
            if weights[k] > 0:
                row, following = np.uint32(items[k]), items[min(k + 2, len(items) - 1)]
                weight = np.float32(weights[k] * scales[row])
                prefetch(scales, following)
                for place in range(0, width + 15, 16):
                    prefetch(cells, following * width + place)
                for place in range(width):
                    cell = cells[row, place]
                    if not cell:
                        break
                    other = np.uint32((cell & mask) - 1)
                    total = sums[other]
                    touched[np.uint32(found)], sums[other] = (
                        other,
                        total + weight * np.float32(np.int32(cell >> bits)),
                    )
                    found += total == 0
        out_items, out_values = _flush(sums, touched[:found], b, out_starts, out_items, out_values)
    return out_starts, out_items[: out_starts[-1]], out_values[: out_starts[-1]]
