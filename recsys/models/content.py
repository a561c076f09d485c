"""A scorer that reads attributes alone, and so knows an item from the moment that it is described."""

import numpy as np

from recsys.kernel import Array, kernel, prefetch
from recsys.lanes import filled, larger, load, store
from recsys.models.queries import Queries
from recsys.models.scorer import FACT, Signals, SparseScorer
from recsys.models.selection import Sparse
from recsys.models.term_index import TermIndex, term_index
from recsys.models.terms import MAX_TERMS
from recsys.state.state import State

_HISTORY = 150
_RECENT, _LASTING = 0.7, 0.99  # rates of decay
_PEAK_SHARE = 0.7  # of the score
# A query's profiles give each term: a decayed sum, the last item's value, a lasting sum, and its peak.
_PROFILES = ("recent", "last", "lasting", "peak")
_OF_NUMBERS = ("value of", "gap in", "step in")
_SEARCHED_TERMS, _SEARCHED_ITEMS = 16, 30  # of a query's strongest terms, the newest items of each
_SEARCHED_FOR_ONE_ITEM = 2_000


class Content(SparseScorer):
    """The dot product of an item's TF-IDF vector with the query's, which for one item is their cosine.

    A query's vector blends its latest items' sum with each term's peak in its longer history, so that
    a series or a brand is remembered long after the visit.
    """

    def spread(self, state: State, queries: Queries) -> Sparse:
        index = term_index(state)
        limits = (
            (MAX_TERMS, _SEARCHED_FOR_ONE_ITEM)
            if queries.of_single_items
            else (_SEARCHED_TERMS, _SEARCHED_ITEMS)
        )
        return Sparse(*_search(*profiles(index, queries), *index.by_item, *index.by_term[:2], *limits))

    def score(self, state: State, queries: Queries, items: Array) -> Array:
        dots = self._dots(term_index(state), queries, items)
        return (1 - _PEAK_SHARE) * (dots[0] + dots[4]) + _PEAK_SHARE * (dots[3] + dots[7])

    def signals(self, state: State, queries: Queries, items: Array) -> Signals:
        index = term_index(state)
        signals = {}
        if len(index.by_item[1]):
            names = [f"{profile} {kind}" for kind in ("values", "words") for profile in _PROFILES]
            signals = dict(zip((*names, "most"), self._dots(index, queries, items), strict=True))
        for field in index.number_fields:
            numbers = index.numbers(field, len(state.items))
            planes = _number_gaps(queries.starts, queries.items, numbers, items)
            signals |= {
                f"{FACT}{name} {field}": plane for name, plane in zip(_OF_NUMBERS, planes, strict=True)
            }
        return signals

    def _dots(self, index: TermIndex, queries: Queries, items: Array) -> Array:
        return queries.memo_of(
            self,
            items,
            lambda: _dots(*profiles(index, queries), *index.by_item, index.is_word, items),
        )


def profiles(index: TermIndex, queries: Queries) -> tuple[Array, Array, Array]:
    """Query b has `terms[starts[b] : starts[b + 1]]`, each with a weight for each of _PROFILES."""
    history = queries.starts, queries.items, queries.likings
    return queries.memo(index, lambda: _profiles(*history, *index.by_item, len(index.is_word)))


@kernel
def _profiles(
    starts: Array,
    items: Array,
    likings: Array,
    term_starts: Array,
    terms: Array,
    values: Array,
    term_count: int,
) -> tuple[Array, Array, Array]:
    room = 0
    for item in items:
        room += term_starts[item + 1] - term_starts[item] if item < len(term_starts) - 1 else 0
    out_starts = np.zeros(len(starts), np.int64)
    held, weights = np.empty(room, np.int32), np.zeros((room, 4), np.float32)
    places, end = np.zeros(term_count, np.int32), 0  # a term's row, plus one
    for b in range(len(starts) - 1):
        recent = lasting = 1.0
        for place in range(starts[b], min(starts[b + 1], starts[b] + _HISTORY)):
            if items[place] < len(term_starts) - 1:
                for k in range(term_starts[items[place]], term_starts[items[place] + 1]):
                    if places[terms[k]] <= out_starts[b]:
                        held[end] = terms[k]
                        end += 1
                        places[terms[k]] = end
                    row, liked = places[terms[k]] - 1, lasting * likings[place] * values[k]
                    weights[row, 0] += recent * values[k]
                    weights[row, 1] += (place == starts[b]) * values[k]
                    weights[row, 2] += liked
                    weights[row, 3] = max(weights[row, 3], liked)
            recent, lasting = recent * _RECENT * (recent > 1e-6), lasting * _LASTING
        out_starts[b + 1] = end
    return out_starts, held[:end], weights[:end]


@kernel
def _spans(term_starts: Array, items: Array, terms: Array, values: Array) -> Array:
    """Where each item's terms lie. Looking all up first lets the cache misses overlap."""
    spans = np.zeros((len(items), 2), np.uint64)
    for k, item in enumerate(items):
        if 0 <= item < len(term_starts) - 1:
            spans[k, 0], spans[k, 1] = term_starts[item], term_starts[item + 1]
            prefetch(terms, term_starts[item])
            prefetch(values, term_starts[item])
    return spans


@kernel
def _search(
    starts: Array,
    held: Array,
    weights: Array,
    term_starts: Array,
    terms: Array,
    values: Array,
    item_starts: Array,
    holders: Array,
    searched: int,
    newest: int,
) -> tuple[Array, Array, Array]:
    room = (len(starts) - 1) * min(searched * newest, len(term_starts)) + 1
    out_starts, found, scores = (
        np.zeros(len(starts), np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.float32),
    )
    query, taken = np.zeros(len(item_starts), np.float32), np.zeros(len(term_starts), np.bool_)
    end = 0
    for b in range(len(starts) - 1):
        own, rows = held[starts[b] : starts[b + 1]], weights[starts[b] : starts[b + 1]]
        strengths = (1 - _PEAK_SHARE) * rows[:, 0] + _PEAK_SHARE * rows[:, 3]
        for k in range(len(own)):
            query[own[k]] = strengths[k]
        for _ in range(min(searched, len(own))):
            strongest = strengths.argmax()
            term, strengths[strongest] = own[strongest], -1
            for item in holders[
                max(item_starts[term], item_starts[term + 1] - newest) : item_starts[term + 1]
            ]:
                found[end] = item
                end += not taken[item]
                taken[item] = True
        spans = _spans(term_starts, found[out_starts[b] : end], terms, values)
        for place in range(len(spans)):
            total = np.float32(0)
            for k in range(spans[place, 0], spans[place, 1]):
                total += values[k] * query[np.uint32(terms[k])]
            scores[out_starts[b] + place], taken[found[out_starts[b] + place]] = total, False
        for term in own:
            query[term] = 0
        out_starts[b + 1] = end
    return out_starts, found[:end], scores[:end]


@kernel
def _dots(
    starts: Array,
    held: Array,
    weights: Array,
    term_starts: Array,
    terms: Array,
    values: Array,
    is_word: Array,
    wanted: Array,
) -> Array:
    """Each profile's dot product over values, then over words; then the strongest recent term shared."""
    out, both = np.empty((9, *wanted.shape), np.float32), np.empty(16, np.float32)
    places = np.zeros(len(is_word), np.uint32)  # row 0 takes the terms that the query lacks, to save a branch
    table = np.zeros((np.diff(starts).max() + 1, 8), np.float32)
    for b in range(len(wanted)):
        own = held[starts[b] : starts[b + 1]]
        for row, term in enumerate(own):
            places[term] = row + 1
            for column in range(8):
                table[row + 1, column] = weights[starts[b] + row, column % 4] * (is_word[term] == column // 4)
        spans = _spans(term_starts, wanted[b], terms, values)
        for place in range(wanted.shape[1]):
            sums = most = filled(0, 8)
            for k in range(spans[place, 0], spans[place, 1]):
                products = load(table, 8 * np.int64(places[np.uint32(terms[k])]), 8) * values[k]
                sums, most = sums + products, larger(products, most)
            store(both, 0, sums)
            store(both, 8, most)
            for signal in range(8):
                out[signal, b, place] = both[signal]
            out[8, b, place] = max(both[8], both[12])
        places[own] = 0
    return out


@kernel
def _number_gaps(starts: Array, items: Array, numbers: Array, wanted: Array) -> Array:
    """Each wanted item's number, its distance from the latest items' mean, and how far it is above the last
    item's, as a sequel's year is. NaN if one is missing."""
    out = np.empty((3, *wanted.shape), np.float32)
    for b in range(len(wanted)):
        total = weights = 0.0
        last = numbers[items[starts[b]]] if starts[b + 1] > starts[b] else np.nan
        for age in range(min(starts[b + 1] - starts[b], 10)):
            number = numbers[items[starts[b] + age]]
            if not np.isnan(number):
                total, weights = total + _RECENT**age * number, weights + _RECENT**age
        for place in range(wanted.shape[1]):
            number = numbers[wanted[b, place]]
            out[0, b, place], out[2, b, place] = number, number - last
            out[1, b, place] = abs(number - total / weights) if weights else np.nan
    return out
