"""Gathers each query's candidates from all sources, without duplicates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recsys.kernel import Array, kernel
from recsys.models.queries import Queries
from recsys.models.selection import Top
from recsys.state.state import State


class Candidates(NamedTuple):
    """(queries, n) arrays, padded with items of -1."""

    items: Array
    proposers: Array  # a bit for each source
    own: Array
    labels: Array  # the proposer that gives it most in the fixed blend


def merged(state: State, queries: Queries, tops: Sequence[Top], weights: Array) -> Candidates:
    proposals = np.concatenate([top.items for top in tops], axis=1)
    scores = np.concatenate([top.scores for top in tops], axis=1, dtype=np.float32)
    quotas, history = np.array([top.items.shape[1] for top in tops]), (queries.starts, queries.items)
    return Candidates(*_merge(proposals, scores, quotas, weights, *history, len(state.items)))


@kernel
def _merge(
    proposals: Array,
    scores: Array,
    quotas: Array,
    weights: Array,
    starts: Array,
    history: Array,
    item_count: int,
) -> tuple[Array, Array, Array, Array]:
    items = np.full(proposals.shape, -1, np.int32)
    proposers, own = np.zeros(proposals.shape, np.uint16), np.zeros(proposals.shape, np.bool_)
    labels, largest = np.zeros(proposals.shape, np.uint8), np.empty(proposals.shape[1], np.float32)
    places = np.zeros(item_count, np.int16)  # an item's place among the candidates, plus one
    width = 1
    for b in range(len(proposals)):
        found = first = 0
        largest[:] = -1
        for source, quota in enumerate(quotas):
            unit = weights[source] / scores[b, first] if scores[b, first] > 0 else 0.0
            for k in range(first, first + quota):
                item = proposals[b, k]
                if item >= 0:
                    is_new = places[np.uint32(item)] == 0  # which no processor could predict
                    places[np.uint32(item)] += is_new * (found + 1)
                    found += is_new
                    place, share = (
                        np.uint32(places[np.uint32(item)] - 1),
                        np.float32(max(scores[b, k] * unit, 0)),
                    )
                    items[b, place] = item
                    proposers[b, place] |= 1 << source
                    labels[b, place] += (share > largest[place]) * (source - labels[b, place])
                    largest[place] = max(largest[place], share)
            first += quota
        for item in history[starts[b] : starts[b + 1]]:
            if places[item]:
                own[b, places[item] - 1] = True
        for item in items[b, :found]:
            places[item] = 0
        width = max(width, found)
    return (
        items[:, :width].copy(),
        proposers[:, :width].copy(),
        own[:, :width].copy(),
        labels[:, :width].copy(),
    )
