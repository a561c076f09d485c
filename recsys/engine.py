"""State plus scorers. Workers and `Recommender` both run this. It reads no clock."""

from concurrent.futures import Executor

import numpy as np

from recsys.config import EngineConfig
from recsys.errors import FreshrecError
from recsys.kernel import Array
from recsys.models.pairs import score_pairs
from recsys.models.queries import item_queries, user_queries
from recsys.pipeline.lists import Lists
from recsys.pipeline.pipeline import Pipeline
from recsys.records.lists import Answer, ListQuery, Recommendation, proposing, short_score
from recsys.records.values import iso
from recsys.registry import (
    DEFAULT,
    RANKER,
    SEGMENT_TRENDING,
    SIMILARITIES,
    TRENDING,
    live_scorers,
    trained_scorers,
)
from recsys.state.state import State
from recsys.training.model import Model

_NOBODY = np.full(1, -1, np.int32)


class Engine:
    def __init__(
        self, state: State, config: EngineConfig | None = None, helper: Executor | None = None
    ) -> None:
        """Several engines may share a state, each with its own choice of models in `config`."""
        self.state = state
        self._helper = helper
        self._config = config or state.config
        self.model: str | None = None  # what is loaded, which trails the state's if a file is unreadable
        self._live = live_scorers(self._config)
        self._scorers = self._live
        self.pipeline = Pipeline(self._scorers, self._config)

    def use(self, name: str | None, model: Model) -> None:
        scorers = self._live | trained_scorers(self._config, model.parts)
        self.pipeline = Pipeline(scorers, self._config, model.parts.get(RANKER), self._helper)
        self._scorers, self.model = scorers, name

    def available(self, time: int, categories: list[str] | None = None) -> Array:
        """By item: whether it is available at `time`, and in one of `categories` if any are given."""
        catalog = self.state.catalog
        allowed = catalog.gone_at[: len(self.state.items)] > time
        if categories:
            listed = np.zeros_like(allowed)
            for category in categories:
                listed[catalog.members(category)] = True
            allowed &= listed
        return allowed

    def rank(self, users: Array, allowed: Array, tolerance: float | None = None) -> Lists:
        return self.pipeline.rank(self.state, user_queries(self.state, users, allowed, tolerance))

    def similar(self, items: Array, by: str, allowed: Array, n: int) -> Lists:
        scorer = next(self._scorers[name] for name in SIMILARITIES[by] if name in self._scorers)
        return Lists.of_one_source(
            scorer.candidates(self.state, item_queries(self.state, items, allowed), n), by
        )

    def trending(self, segment: int | None, allowed: Array, n: int) -> Lists:
        queries = user_queries(self.state, _NOBODY, allowed)
        queries.segments[0] = -1 if segment is None else segment
        scorer = self._scorers[TRENDING if segment is None else SEGMENT_TRENDING]
        return Lists.of_one_source(scorer.candidates(self.state, queries, n), "trending")

    def predict(self, users: Array, items: Array) -> Array:
        """The lone model's score for each pair. Numbers that the state has not given out are unknown."""
        if (scorer := self._scorers.get(self._config.model)) is None:
            name = self._config.model
            raise FreshrecError(
                "choose one model to predict with" if name == DEFAULT else f"train {name} first"
            )
        return score_pairs(scorer, self.state, users, items)

    def answer(self, query: ListQuery, now: int) -> Answer:
        """The exact answer, from everything applied so far."""
        allowed = self.available(now, query.category)
        allowed[self.state.items.known(query.exclude)] = False
        lists = self._lists(query, allowed) if len(allowed) else None
        return Answer(self._entries(lists, query) if lists else [], self.model, iso(now))

    def _lists(self, query: ListQuery, allowed: Array) -> Lists:
        state = self.state
        items, user = (
            state.items.known(query.items),
            state.users.find(query.user and state.identities.account(query.user)),
        )
        if query.kind == "similar":
            return self.similar(items, query.by, allowed, query.n)
        if user < 0 and not len(items):
            segment = state.catalog.segments.find(query.segment)
            return self.trending(segment if segment >= 0 else None, allowed, query.n)
        allowed[items] = False  # a basket is never recommended to itself, even with repeats
        queries = user_queries(state, np.array([user]), allowed, basket=items)
        return self.pipeline.rank(state, queries, at_least=query.n)

    def _entries(self, lists: Lists, query: ListQuery) -> list[Recommendation]:
        if not len(lists.items):
            return []
        entries = []
        shown = (lists.items[0] >= 0) & (query.repeats | ~lists.own[0])
        for place in shown.nonzero()[0][: query.n].tolist():
            item = int(lists.items[0, place])
            score, source = short_score(lists.scores[0, place]), lists.sources[lists.labels[0, place]]
            entry = Recommendation(self.state.items.names[item], score, source)
            if query.kind == "candidates":
                entry.sources = proposing(lists.sources, int(lists.proposers[0, place]))
            if query.details:
                entry.attributes = self.state.catalog.items[item]
            entries.append(entry)
        return entries
