"""Recommendations, candidates, similar and trending items."""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recsys.answering.own import own_of
from recsys.kernel import Array
from recsys.models.queries import user_queries
from recsys.pipeline.lists import Lists
from recsys.records.baskets import latest_first, merged
from recsys.records.choosing import Chooser, Entry
from recsys.records.cursors import cursor_after
from recsys.records.lists import OWN, Answer, ListQuery, Recommendation
from recsys.records.own import Own
from recsys.records.values import iso

if TYPE_CHECKING:
    from recsys.engine import Engine

NEIGHBOURS_LENGTH = 50  # of a published list, and so the least that boosts choose from
_DEEPEST = 2_000  # candidates from one source


class Found(NamedTuple):
    entries: list[Entry]
    sources: tuple[str, ...]
    complete: bool


class Listing:
    """One call. Filters narrow retrieval, so a narrow one still gets the best of what it allows."""

    def __init__(self, engine: Engine, query: ListQuery, now: int) -> None:
        self._engine, self._query, self._now = engine, query, now
        state = engine.state
        self.arm = engine.placements.resolve(query)
        self.user = state.users.find(query.user and state.identities.account(query.user))
        own = own_of(state, np.array([self.user]), [self.arm])[0] if self.user >= 0 else Own()
        self.hidden = own.hidden(query, self.arm, now)
        self.shows_own = query.repeats or bool(self.arm.hiding)
        self.chooser = Chooser(query, self.arm, engine.catalog, now, self.hidden)
        self.allowed = allowed = engine.available(now)
        for categories in self.chooser.categories:
            allowed &= engine.available(now, list(categories))
        for test in self.chooser.conditions:
            allowed &= engine.catalog.passing(test)
        allowed[state.items.known(query.exclude + query.items)] = False
        allowed[[item for item in query.seen if item < len(allowed)]] = False

    def answer(self, removed: dict[int, str] | None = None) -> Answer:
        query, engine = self._query, self._engine
        fresh = engine.newest(self.allowed).tolist() if self.arm.rules.explore else []
        depth, chosen, numbers = max(query.n, NEIGHBOURS_LENGTH), list[Recommendation](), list[int]()
        while len(self.allowed):
            entries, sources, complete = self._find(depth)
            is_last = complete or depth >= _DEEPEST
            fills = is_last and self.chooser.is_filtered
            rest = self._rest(entries, len(sources)) if fills else ()
            chosen, numbers = self.chooser.choose(chain(entries, rest), (*sources, "catalog"), fresh, removed)
            if is_last or len(chosen) == query.n:
                break
            depth = min(4 * depth, _DEEPEST)
        return Answer(chosen, engine.model, iso(self._now), cursor_after(query.seen, numbers, query.n))

    def _find(self, depth: int) -> Found:
        engine, query, allowed = self._engine, self._query, self.allowed
        state = engine.state
        items = state.items.known(query.items)
        if query.kind == "similar":
            return (
                _first(engine.similar(items, query.by, allowed, depth)) if len(items) else Found([], (), True)
            )
        if query.kind == "trending" or (self.user < 0 and not len(items)):
            segment = state.catalog.segments.find(query.segment)
            return _first(engine.trending(segment if segment >= 0 else None, allowed, depth))
        if query.by != "related":
            return self._by_neighbours(state.items.known(latest_first(query.items)), depth)
        queries = user_queries(state, np.array([self.user]), allowed, basket=items)
        return _first(
            engine.pipelines[self.arm.ranking].rank(
                state, queries, at_least=depth if depth > NEIGHBOURS_LENGTH else query.n
            )
        )

    def _by_neighbours(self, items: Array, depth: int) -> Found:
        engine, by = self._engine, self._query.by
        rows = [_first(engine.similar(items[k : k + 1], by, self.allowed, depth)) for k in range(len(items))]
        trending = _first(engine.trending(None, self.allowed, depth))
        entries, own = merged([row.entries for row in rows], trending.entries), self._own()
        entries = [(item, score, label | OWN * (item in own), bits) for item, score, label, bits in entries]
        return Found(entries, (by, "trending"), trending.complete)

    def _own(self) -> set[int]:
        state = self._engine.state
        if self.user < 0 or self._query.kind in ("similar", "trending"):
            return set()
        pairs = state.pairs_of(self.user)
        return set(state.log.events["item"][pairs[state.confidences.of(pairs).counts > 0]].tolist())

    def _rest(self, entries: list[Entry], label: int) -> Iterator[Entry]:
        """What no source proposed, the most chosen first."""
        left, own = self.allowed.copy(), self._own()
        left[[entry[0] for entry in entries]] = False
        items = np.flatnonzero(left)
        for item in items[np.argsort(-self._engine.state.graph.diagonal[items], kind="stable")][
            : 10 * _DEEPEST
        ].tolist():
            yield item, 0.0, label | OWN * (item in own), 1 << label


def _first(lists: Lists) -> Found:
    size = np.count_nonzero(lists.items[0] >= 0)
    columns = (
        lists.items[0],
        lists.scores[0],
        lists.labels[0] + lists.own[0] * np.uint8(OWN),
        lists.proposers[0],
    )
    return Found(
        list(zip(*(column[:size].tolist() for column in columns), strict=True)),
        lists.sources,
        bool(lists.complete[0]),
    )
