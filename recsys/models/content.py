"""A scorer that reads attributes alone, and so knows an item from the moment that it is described."""

import numpy as np

from recsys.kernel import Array, kernel
from recsys.models.queries import Queries
from recsys.models.scorer import FACT, Signals, SparseScorer
from recsys.models.selection import Sparse
from recsys.models.term_index import TermIndex, term_index
from recsys.models.terms import MAX_TERMS
from recsys.state.state import State

_RECENT = 0.7
_DECAYS = {"recent": _RECENT, "last": 0.0, "lasting": 0.97}
_HISTORY = 50
_SEARCHED_TERMS, _SEARCHED_ITEMS = 12, 60  # of a query's strongest terms, the newest items of each
_SEARCHED_FOR_ONE_ITEM = 2_000


class Content(SparseScorer):
    """The cosine of TF-IDF vectors over attributes, summed over the query's latest items."""

    def spread(self, state: State, queries: Queries) -> Sparse:
        index = term_index(state)
        limits = (
            (MAX_TERMS, _SEARCHED_FOR_ONE_ITEM)
            if queries.of_single_items
            else (_SEARCHED_TERMS, _SEARCHED_ITEMS)
        )
        starts, terms, _ = strongest_terms(index, queries, _RECENT, limits[0], index.is_category | True)
        return Sparse(
            *_search(
                queries.starts, queries.items, starts, terms, *index.by_item, *index.by_term[:2], limits[1]
            )
        )

    def score(self, state: State, queries: Queries, items: Array) -> Array:
        return self._cosines(term_index(state), queries, items)[0]

    def signals(self, state: State, queries: Queries, items: Array) -> Signals:
        index = term_index(state)
        signals = {}
        if len(index.by_item[1]):
            signals = dict(zip((*_DECAYS, "most"), self._cosines(index, queries, items), strict=True))
        for field in index.number_fields:
            values, gaps = _number_gaps(
                queries.starts, queries.items, index.numbers(field, len(state.items)), items
            )
            signals |= {f"{FACT}value of {field}": values, f"{FACT}gap in {field}": gaps}
        return signals

    def _cosines(self, index: TermIndex, queries: Queries, items: Array) -> Array:
        decays = np.array(list(_DECAYS.values()))
        return _cosines(queries.starts, queries.items, decays, *index.by_item, len(index.is_category), items)


def strongest_terms(
    index: TermIndex, queries: Queries, decay: float, n: int, eligible: Array
) -> tuple[Array, Array, Array]:
    return _strongest(queries.starts, queries.items, decay, *index.by_item, eligible, n)


@kernel
def _strongest(
    starts: Array,
    items: Array,
    decay: float,
    term_starts: Array,
    terms: Array,
    values: Array,
    eligible: Array,
    n: int,
) -> tuple[Array, Array, Array]:
    out_starts = np.zeros(len(starts), np.int64)
    chosen, weights = np.empty(n * len(starts), np.int32), np.empty(n * len(starts))
    sums, touched = np.zeros(len(eligible), np.float32), np.empty(_HISTORY * MAX_TERMS + 1, np.int32)
    end = 0
    for b in range(len(starts) - 1):
        found, weight = 0, 1.0
        for item in items[starts[b] : min(starts[b + 1], starts[b] + _HISTORY)]:
            if item < len(term_starts) - 1 and weight > 0.01:
                for k in range(term_starts[item], term_starts[item + 1]):
                    if eligible[terms[k]]:
                        touched[found] = terms[k]
                        found += sums[terms[k]] == 0
                        sums[terms[k]] += weight * values[k]
            weight *= decay
        for _ in range(min(n, found)):
            best = touched[0]
            for term in touched[:found]:
                if sums[term] > sums[best]:
                    best = term
            chosen[end], weights[end], sums[best] = best, sums[best], 0
            end += 1
        for term in touched[:found]:
            sums[term] = 0
        out_starts[b + 1] = end
    return out_starts, chosen[:end], weights[:end]


@kernel
def _profile(
    history: Array, decays: Array, term_starts: Array, terms: Array, values: Array, sums: Array
) -> None:
    """Adds the history's vectors to a column of `sums` for each decay."""
    for column in range(len(decays)):
        weight = 1.0
        for item in history:
            if item < len(term_starts) - 1 and weight > 0.01:
                for k in range(term_starts[item], term_starts[item + 1]):
                    sums[terms[k], column] += weight * values[k]
            weight *= decays[column]


@kernel
def _forget(history: Array, term_starts: Array, terms: Array, sums: Array) -> None:
    for item in history:
        if item < len(term_starts) - 1:
            for k in range(term_starts[item], term_starts[item + 1]):
                for column in range(sums.shape[1]):
                    sums[terms[k], column] = 0


@kernel
def _search(
    starts: Array,
    items: Array,
    searched_starts: Array,
    searched: Array,
    term_starts: Array,
    terms: Array,
    values: Array,
    item_starts: Array,
    holders: Array,
    newest: int,
) -> tuple[Array, Array, Array]:
    room = 0
    for term in searched:
        room += min(item_starts[term + 1] - item_starts[term], newest)
    out_starts, found, scores = (
        np.zeros(len(starts), np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.float32),
    )
    sums, taken = np.zeros((len(item_starts), 1), np.float32), np.zeros(len(term_starts), np.bool_)
    decays, end = np.array([_RECENT]), 0
    for b in range(len(starts) - 1):
        history = items[starts[b] : min(starts[b + 1], starts[b] + _HISTORY)]
        _profile(history, decays, term_starts, terms, values, sums)
        for term in searched[searched_starts[b] : searched_starts[b + 1]]:
            for item in holders[
                max(item_starts[term], item_starts[term + 1] - newest) : item_starts[term + 1]
            ]:
                if not taken[item]:
                    total = np.float32(0)
                    for k in range(term_starts[item], term_starts[item + 1]):
                        total += values[k] * sums[terms[k], 0]
                    taken[item], found[end], scores[end] = True, item, total
                    end += 1
        for item in found[out_starts[b] : end]:
            taken[item] = False
        _forget(history, term_starts, terms, sums)
        out_starts[b + 1] = end
    return out_starts, found[:end], scores[:end]


@kernel
def _cosines(
    starts: Array,
    items: Array,
    decays: Array,
    term_starts: Array,
    terms: Array,
    values: Array,
    term_count: int,
    wanted: Array,
) -> Array:
    """For each decay, the wanted items' dot products with the profile; then their strongest shared term."""
    out = np.zeros((4, *wanted.shape), np.float32)
    sums = np.zeros((term_count, 3), np.float32)
    for b in range(len(wanted)):
        history = items[starts[b] : min(starts[b + 1], starts[b] + _HISTORY)]
        _profile(history, decays, term_starts, terms, values, sums)
        for place in range(wanted.shape[1]):
            item = wanted[b, place]
            if 0 <= item < len(term_starts) - 1:
                first = second = third = most = np.float32(0)
                for k in range(term_starts[item], term_starts[item + 1]):
                    term, value = terms[k], values[k]
                    first += value * sums[term, 0]
                    second += value * sums[term, 1]
                    third += value * sums[term, 2]
                    most = max(most, value * sums[term, 0])
                out[0, b, place], out[1, b, place], out[2, b, place], out[3, b, place] = (
                    first,
                    second,
                    third,
                    most,
                )
        _forget(history, term_starts, terms, sums)
    return out


@kernel
def _number_gaps(starts: Array, items: Array, numbers: Array, wanted: Array) -> tuple[Array, Array]:
    """Each wanted item's number, and its distance from the latest items' mean. NaN if one is missing."""
    values, gaps = np.zeros(wanted.shape, np.float32), np.zeros(wanted.shape, np.float32)
    for b in range(len(wanted)):
        total = weights = 0.0
        for age in range(min(starts[b + 1] - starts[b], 10)):
            number = numbers[items[starts[b] + age]]
            if not np.isnan(number):
                total, weights = total + _RECENT**age * number, weights + _RECENT**age
        for place in range(wanted.shape[1]):
            number = numbers[wanted[b, place]]
            values[b, place] = number
            gaps[b, place] = abs(number - total / weights) if weights else np.nan
    return values, gaps
