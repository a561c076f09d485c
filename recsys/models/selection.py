"""Picking the best items from sparse or dense scores. Equal scores go to the lower item number."""

from typing import NamedTuple

import numpy as np

from recsys.kernel import Array, kernel
from recsys.models.queries import Queries

_LOW_BITS = 2**32 - 1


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
    return Top(*_top_of_sparse(*scores, queries.blocked_starts, queries.blocked, queries.allowed, n))


def top_of_dense(scores: Array, queries: Queries, n: int) -> Top:
    """`scores` is (queries, items), and may stop short of the newest items. -inf means no opinion."""
    return Top(*_top_of_dense(scores, queries.blocked_starts, queries.blocked, queries.allowed, n))


def first_of_order(order: Array, queries: Queries, n: int) -> Array:
    """For each query, the first n items of `order` that it may be given."""
    return _first_of_order(order, queries.blocked_starts, queries.blocked, queries.allowed, n)


@kernel
def _key(score: float, item: int) -> np.int64:
    """One integer that sorts as (score, -item)."""
    bits = np.int64(np.float32(score).view(np.int32))
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) | (_LOW_BITS - item)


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
        for k in range(low, high):  # branch-free, since the comparison cannot be predicted
            key = keys[k]
            keys[k], keys[split] = keys[split], key
            split += key > pivot
        keys[high], keys[split] = keys[split], pivot
        if split == n - 1:
            return
        low, high = (split + 1, high) if split < n - 1 else (low, split - 1)


@kernel
def _write_best(keys: Array, size: int, items: Array, scores: Array) -> None:
    if size > len(items):
        _keep_largest(keys, size, len(items))
        size = len(items)
    for k in range(size):  # counting the larger keys vectorises, and beats a sort at these lengths
        key, place = keys[k], 0
        for other in range(size):
            place += keys[other] > key
        items[place], scores[place] = _LOW_BITS - (key & _LOW_BITS), _score_of(key)


@kernel
def _top_of_sparse(
    starts: Array, items: Array, values: Array, blocked_starts: Array, blocked: Array, allowed: Array, n: int
) -> tuple[Array, Array]:
    size = len(starts) - 1
    best, scores = np.full((size, n), -1, np.int32), np.zeros((size, n), np.float32)
    keys = np.empty(min(len(items), len(allowed)) + 1, np.int64)
    open_ = allowed.copy()
    for b in range(size):
        own = blocked[blocked_starts[b] : blocked_starts[b + 1]]
        for item in own:
            open_[item] = False
        found = 0
        for k in range(starts[b], starts[b + 1]):
            keys[found] = _key(values[k], items[k])
            found += open_[items[k]]
        _write_best(keys, found, best[b], scores[b])
        for item in own:
            open_[item] = allowed[item]
    return best, scores


@kernel
def _top_of_dense(
    values: Array, blocked_starts: Array, blocked: Array, allowed: Array, n: int
) -> tuple[Array, Array]:
    size, width = values.shape
    best, scores = np.full((size, n), -1, np.int32), np.zeros((size, n), np.float32)
    keys = np.empty(3 * n, np.int64)
    open_ = allowed.copy()
    for b in range(size):
        own = blocked[blocked_starts[b] : blocked_starts[b + 1]]
        for item in own:
            open_[item] = False
        found, floor, row = 0, np.float32(-np.inf), values[b]
        for item in range(width):
            if row[item] > floor and open_[item]:
                keys[found] = _key(row[item], item)
                found += 1
                if found == len(keys):
                    _keep_largest(keys, found, n)
                    found, floor = n, _score_of(keys[n - 1])
        _write_best(keys, found, best[b], scores[b])
        for item in own:
            open_[item] = allowed[item]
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
    dense = np.zeros(item_count + 1, np.float32)  # -1 reads the spare last cell
    for b in range(len(wanted)):
        for k in range(starts[b], starts[b + 1]):
            dense[items[k]] = values[k]
        for place in range(wanted.shape[1]):
            scores[b, place] = dense[wanted[b, place]]
        for k in range(starts[b], starts[b + 1]):
            dense[items[k]] = 0
    return scores
