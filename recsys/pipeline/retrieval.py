"""Gathers each query's candidates from all sources, without duplicates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recsys.kernel import Array, kernel
from recsys.models.queries import Queries
from recsys.models.scorer import Scorer
from recsys.state.state import State


class Candidates(NamedTuple):
    """(queries, n) arrays, padded with items of -1."""

    items: Array
    proposers: Array  # a bit for each source
    own: Array


def retrieve(state: State, queries: Queries, sources: Sequence[tuple[Scorer, int]]) -> Candidates:
    proposals = np.hstack([scorer.candidates(state, queries, n).items for scorer, n in sources])
    bits = np.repeat(1 << np.arange(len(sources)), [n for _, n in sources])
    items, proposers, own, width = _merge(proposals, bits, queries.starts, queries.items, len(state.items))
    return Candidates(*(np.ascontiguousarray(table[:, :width]) for table in (items, proposers, own)))


@kernel
def _merge(
    proposals: Array, bits: Array, starts: Array, history: Array, item_count: int
) -> tuple[Array, Array, Array, int]:
    items = np.full(proposals.shape, -1, np.int32)
    proposers, own = np.zeros(proposals.shape, np.uint16), np.zeros(proposals.shape, np.bool_)
    places = np.zeros(item_count, np.int16)  # an item's place among the candidates, plus one
    width = 1
    for b in range(len(proposals)):
        found = 0
        for k in range(proposals.shape[1]):
            item = proposals[b, k]
            if item >= 0:
                if not places[item]:
                    items[b, found] = item
                    found += 1
                    places[item] = found
                proposers[b, places[item] - 1] |= bits[k]
        for item in history[starts[b] : starts[b + 1]]:
            if places[item]:
                own[b, places[item] - 1] = True
        for item in items[b, :found]:
            places[item] = 0
        width = max(width, found)
    return items, proposers, own, width
