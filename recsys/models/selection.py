"""Picking the best items from sparse or dense scores. Equal scores go to the lower item number."""

from typing import NamedTuple

import numpy as np

from recsys.kernel import Array, kernel, nth_largest, trailing_zeros
from recsys.lanes import as_mask, filled, larger, load_before, store
from recsys.models.queries import Queries

_LANES = 16
_LOW_BITS = 2**32 - 1
_PLACE_BITS = 2**29 - 1


class Sparse(NamedTuple):
    """Query b gives `values[starts[b] : starts[b + 1]]` to the same slice of `items`, and 0 to the rest."""

    starts: Array
    items: Array
    values: Array


class Top(NamedTuple):
    """Both (queries, n), best first. A short row ends in items of -1."""

    items: Array
    scores: Array


def top_of_sparse(scores: Sparse, queries: Queries, n: int) -> Top:
    values = np.ascontiguousarray(scores.values, np.float32)
    blocking = queries.blocked_starts, queries.blocked, queries.allowed
    return Top(*_top_of_sparse(scores.starts, scores.items, values, *blocking, n))


def top_of_rows(rows: Sparse, owners: Array, item_count: int, n: int) -> Top:
    """Each row leaves out only the item that it belongs to."""
    return Top(*_top_of_sparse(*rows, np.arange(len(owners) + 1), owners, np.ones(item_count, np.bool_), n))


def top_of_dense(scores: Array, queries: Queries, n: int) -> Top:
    """`scores` is (queries, items), and may stop short of the newest items. -inf means no opinion."""
    scores = scores[:, : len(queries.allowed)]
    count, width = scores.shape
    items = np.tile(np.arange(width, dtype=np.int32), count)
    top = top_of_sparse(Sparse(np.arange(count + 1) * width, items, scores.ravel()), queries, n)
    absent = top.scores == -np.inf
    top.items[absent], top.scores[absent] = -1, 0
    return top


def top_of_given(items: Array, scores: Array, n: int) -> Top:
    """Both are (queries, n or more). An item of -1 is none."""
    return Top(*_top_of_given(items, scores, n))


def best_first(scores: Array, tiers: Array) -> Array:
    """Flat indices that order each row by rising tier (0 to 3), and then by falling score."""
    keys = _order_keys(scores, tiers)
    keys.sort()  # several times quicker than a stable argsort
    return keys & _PLACE_BITS


def first_of_order(order: Array, queries: Queries, n: int) -> Array:
    """For each query, the first n items of `order` that it may be given."""
    return _first_of_order(order, queries.blocked_starts, queries.blocked, queries.allowed, n)


@kernel
def _sortable(score: float) -> np.int32:
    bits = np.float32(score).view(np.int32)
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@kernel
def _key(score: float, item: int) -> np.int64:
    """One integer that sorts as (score, -item)."""
    return (np.int64(_sortable(score)) << 32) | (_LOW_BITS - item)


@kernel
def _order_keys(scores: Array, tiers: Array) -> Array:
    keys = np.empty(scores.shape, np.int64)
    for b in range(len(scores)):
        for k in range(scores.shape[1]):
            falling = 2**31 - 1 - np.int64(_sortable(scores[b, k] + np.float32(0)))  # -0 becomes 0
            keys[b, k] = np.int64(tiers[b, k]) << 61 | falling << 29 | (b * scores.shape[1] + k)
    return keys


@kernel
def _score_of(key: np.int64) -> np.float32:
    bits = key >> 32
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)).view(np.float32)


@kernel
def _keep_largest(keys: Array, size: int, n: int) -> None:
    """Moves the n largest of `keys[:size]` to the front, with the least of them last (quickselect)."""
    low, high = 0, size - 1
    while low < high:
        middle = (low + high) // 2
        pivot, keys[middle] = keys[middle], keys[high]
        split = low
        for k in range(np.uint64(low), np.uint64(high)):  # branch-free: the comparison cannot be predicted
            key = keys[k]
            keys[k], keys[np.uint64(split)] = keys[np.uint64(split)], key
            split += key > pivot
        keys[high], keys[split] = keys[split], pivot
        if split == n - 1:
            return
        low, high = (split + 1, high) if split < n - 1 else (low, split - 1)


@kernel
def _floor(values: Array, n: int) -> np.float32:
    """One that n values reach, and few more: the n-th largest of some groups' largest values."""
    groups = 2 * n + -2 * n % _LANES
    if len(values) < 2 * groups:
        return np.float32(-np.inf)
    peaks = np.empty(groups, np.float32)
    for first in range(0, groups, _LANES):
        peak = filled(-np.inf, _LANES)
        for place in range(first, len(values), groups):
            peak = larger(load_before(values, place, len(values), peak), peak)
        store(peaks, first, peak)
    return nth_largest(peaks, n)


@kernel
def _write_best(keys: Array, size: int, items: Array, scores: Array) -> None:
    if size > len(items):
        _keep_largest(keys, size, len(items))
        size = len(items)
    padded = size + -size % _LANES  # the compiled loop is slow over what is left of its last round
    keys[size:padded] = -(2**63)
    for k in range(size):  # counting the larger keys vectorises, and beats a sort at these lengths
        key, place = keys[k], 0
        for other in range(padded):
            place += keys[other] > key
        items[place], scores[place] = _LOW_BITS - (key & _LOW_BITS), _score_of(key)


@kernel
def _top_of_sparse(
    starts: Array, items: Array, values: Array, blocked_starts: Array, blocked: Array, allowed: Array, n: int
) -> tuple[Array, Array]:
    size = len(starts) - 1
    best, scores = np.full((size, n), -1, np.int32), np.zeros((size, n), np.float32)
    keys = np.empty(min(len(items), len(allowed)) + _LANES, np.int64)
    open_ = allowed.copy()
    for b in range(size):
        own = blocked[blocked_starts[b] : blocked_starts[b + 1]]
        for item in own:
            open_[item] = False
        row, named = values[starts[b] : starts[b + 1]], items[starts[b] : starts[b + 1]]
        for floor in (_floor(row, n + min(len(own), n // 2) + 1), np.float32(-np.inf)):
            found = 0
            for first in range(0, len(row), 64):
                high = as_mask(load_before(row, first, len(row), filled(np.nan, 64)) >= floor)
                while high:
                    k, high = np.uint64(first) + trailing_zeros(high), high & (high - np.uint64(1))
                    keys[np.uint32(found)] = _key(row[k], named[k])
                    found += open_[np.uint32(named[k])]
            if found >= n or floor == -np.inf:  # otherwise too many above the floor were blocked
                break
        _write_best(keys, found, best[b], scores[b])
        for item in own:
            open_[item] = allowed[item]
    return best, scores


@kernel
def _top_of_given(items: Array, values: Array, n: int) -> tuple[Array, Array]:
    best, scores = np.full((len(items), n), -1, np.int32), np.zeros((len(items), n), np.float32)
    keys = np.empty(items.shape[1] + _LANES, np.int64)
    for b in range(len(items)):
        found = 0
        for k in range(items.shape[1]):
            if items[b, k] >= 0:
                keys[found] = _key(values[b, k], items[b, k])
                found += 1
        _write_best(keys, found, best[b], scores[b])
    return best, scores


@kernel
def _first_of_order(order: Array, blocked_starts: Array, blocked: Array, allowed: Array, n: int) -> Array:
    first = np.full((len(blocked_starts) - 1, n), -1, np.int32)
    open_ = allowed.copy()
    for b in range(len(first)):
        own = blocked[blocked_starts[b] : blocked_starts[b + 1]]
        for item in own:
            open_[item] = False
        found = 0
        for item in order:
            if found == n:
                break
            if open_[item]:
                first[b, found] = item
                found += 1
        for item in own:
            open_[item] = allowed[item]
    return first


@kernel
def gather(starts: Array, items: Array, values: Array, wanted: Array, item_count: int) -> Array:
    """The sparse scores of `wanted`, which is (queries, n) and padded with -1."""
    scores = np.zeros(wanted.shape, np.float32)
    dense = np.empty(item_count + 1, np.float32)
    for b in range(len(wanted)):
        own, given = items[starts[b] : starts[b + 1]], values[starts[b] : starts[b + 1]]
        for place in range(wanted.shape[1]):  # what earlier queries left elsewhere is never read
            dense[np.uint32(wanted[b, place] + 1)] = 0
        for k in range(len(own)):
            dense[np.uint32(own[k] + 1)] = given[k]
        for place in range(wanted.shape[1]):
            scores[b, place] = dense[np.uint32(wanted[b, place] + 1)]
    return scores
