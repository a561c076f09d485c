"""State plus scorers. Workers and `Recommender` both run this. It reads no clock."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from recsys.answering.catalog import StateCatalog
from recsys.answering.lists import Listing
from recsys.answering.rank import rank_given
from recsys.config import EngineConfig
from recsys.errors import FreshrecError
from recsys.kernel import Array
from recsys.models.pairs import score_pairs
from recsys.models.queries import item_queries, user_queries
from recsys.models.scorer import Scorer
from recsys.pipeline.lists import Lists
from recsys.pipeline.pipeline import Pipeline
from recsys.records.lists import Answer, ListQuery
from recsys.records.placements import PLAIN, Placements
from recsys.registry import (
    DEFAULT,
    RANKER,
    SEGMENT_TRENDING,
    SIMILARITIES,
    TRENDING,
    Arrays,
    live_scorers,
    trained_scorers,
)
from recsys.state.state import State
from recsys.training.model import Model

NEWEST_LENGTH = 200
_EXPLORED_USERS = 50
_NOBODY = np.full(1, -1, np.int32)


class Engine:
    def __init__(self, state: State, config: EngineConfig | None = None) -> None:
        """Several engines may share a state, each with its own choice of models in `config`."""
        self.state = state
        self._config = config or state.config
        self._live = live_scorers(self._config)
        self.placements = Placements(self._config.placements)
        self.catalog = StateCatalog(state)
        self._use(None, {}, None)

    @property
    def pipeline(self) -> Pipeline:
        return self.pipelines[""]

    def use(self, name: str | None, model: Model) -> None:
        """Keeps of the model only what serving reads."""
        self._use(name, trained_scorers(self._config, model.parts), model.parts.get(RANKER))

    def successor(self, state: State) -> Engine:
        """One that takes over the model, for a later state. Items keep their numbers."""
        engine = Engine(state, self._config)
        engine._use(self.model, self._trained, self._ranker)
        return engine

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

    def newest(self, allowed: Array) -> Array:
        """The latest items to have been named, of those that few users have."""
        is_new = allowed & (self.state.graph.diagonal[: len(allowed)] < _EXPLORED_USERS)
        return np.flatnonzero(is_new)[: -NEWEST_LENGTH - 1 : -1]

    def scorer(self, name: str) -> Scorer:
        return self._scorers[name]

    def answer(self, query: ListQuery, now: int) -> Answer:
        """The exact answer, from everything applied so far."""
        return rank_given(self, query, now) if query.kind == "rank" else Listing(self, query, now).answer()

    def _use(self, name: str | None, trained: dict[str, Scorer], ranker: Arrays | None) -> None:
        self.pipelines = self._pipelines(scorers := self._live | trained, ranker)
        self._scorers, self._trained, self._ranker = scorers, trained, ranker
        self.model = name  # what is loaded, which trails the state's if a file is unreadable

    def _pipelines(self, scorers: Mapping[str, Scorer], ranker: Arrays | None) -> dict[str, Pipeline]:
        """The usual one under the empty name, and one for each other `ranking` of the placements."""
        config, pipelines = self._config, {}
        for name, rules in {arm.ranking: arm.rules for arm in (PLAIN, *self.placements.arms)}.items():
            chosen = replace(config, model=rules.model or (DEFAULT if rules.sources else config.model))
            pipelines[name] = Pipeline(scorers, chosen, ranker, rules.sources or ())
        return pipelines
