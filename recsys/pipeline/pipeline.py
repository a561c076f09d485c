"""Retrieval, then ranking: what turns a batch of queries into recommendations."""

from collections.abc import Mapping, Sequence

import numpy as np

from recsys.config import EngineConfig
from recsys.kernel import Array, kernel
from recsys.models.queries import Queries
from recsys.models.scorer import Scorer
from recsys.models.selection import best_first
from recsys.pipeline.blend import blend
from recsys.pipeline.fatigue import fatigue
from recsys.pipeline.features import Features, features
from recsys.pipeline.lists import Lists
from recsys.pipeline.ranker import Ranker
from recsys.pipeline.retrieval import Candidates, merged
from recsys.registry import TRENDING, predicts_ratings, sources, sources_among
from recsys.state.state import State


class Pipeline:
    def __init__(
        self,
        scorers: Mapping[str, Scorer],
        config: EngineConfig,
        ranker: Mapping[str, Array] | None = None,
        only: Sequence[str] = (),
    ) -> None:
        """With `only`, those sources alone propose, though the ranker still hears them all."""
        self._sources = [
            each
            for each in (sources_among(config, only) if only else sources(config))
            if each.model in scorers
        ]
        self._names = tuple(source.model for source in self._sources)
        self._scorers = {name: scorers[name] for name in self._names}
        self._informants = {
            each.model: scorers[each.model]
            for each in sources(config)
            if each.informs_ranker and each.model in scorers
        }
        self._weights = np.array([source.weight for source in self._sources])
        self._alone = None if only else scorers.get(config.model)
        self._ranker = Ranker(ranker) if ranker and not self._alone else None
        leading = [config.model] if self._alone else only
        self._leaders = sum(1 << place for place, name in enumerate(self._names) if name in leading)
        self._fatigue = 1.0 if predicts_ratings(config) else config.fatigue

    def retrieve(self, state: State, queries: Queries, at_least: int = 0) -> tuple[Candidates, Array]:
        """The candidates, and for each query whether they are all there could be."""
        quotas = [source.candidates for source in self._sources]
        filler = self._names.index(TRENDING)
        if at_least > quotas[filler]:
            quotas = [max(quota, at_least) for quota in quotas]
        tops = [
            scorer.candidates(state, queries, n)
            for scorer, n in zip(self._scorers.values(), quotas, strict=True)
        ]
        return merged(state, queries, tops, self._weights), tops[filler].items[:, -1] < 0

    def features(self, state: State, queries: Queries, found: Candidates) -> Features:
        return features(state, queries, found.items, self._informants)

    def blend(self, state: State, queries: Queries, found: Candidates) -> Array:
        return blend(self._opinions(state, queries, found), self._weights, found.items, found.own)

    def rank(self, state: State, queries: Queries, at_least: int = 0) -> Lists:
        """Every candidate, in order. There are `at_least` new items, if that many have been chosen at all."""
        found, complete = self.retrieve(state, queries, at_least)
        totals = self._score(state, queries, found)
        # Fillers come after all that the chosen sources proposed, whatever their scores.
        order = best_first(totals, _tiers(found.items, found.proposers, self._leaders or 0xFFFF))
        items, proposers, own, labels, totals = (column.take(order) for column in (*found, totals))
        return Lists(items, totals, labels, proposers, own, complete, self._names)

    def score_given(self, state: State, queries: Queries, items: Array) -> list[tuple[int, float, str]]:
        """For one query: those of the items that some source has an opinion of, with score and source."""
        unproposed = np.zeros((1, len(items)), np.uint8)
        given = Candidates(items[None], unproposed, np.isin(items, queries.items)[None], unproposed)
        opinions, totals = self._opinions(state, queries, given), self._score(state, queries, given)
        shares = [blend(opinions, weights, given.items, given.own)[0] for weights in np.diag(self._weights)]
        labels, has_signal = np.argmax(shares, axis=0), np.abs(opinions).max(axis=0)[0]
        return [(items[k], totals[0, k], self._names[labels[k]]) for k in np.flatnonzero(has_signal)]

    def influence(self, state: State, queries: Queries, item: int) -> tuple[str, dict[str, float]]:
        """What ranked one query's candidate, and how much of its score would go without each source."""
        found = self.retrieve(state, queries)[0]
        place = int(np.flatnonzero(found.items[0] == item)[0])
        if self._alone:
            return self._names[0], {self._names[0]: 1.0}
        if self._ranker:
            kind, known = "ranker", self.features(state, queries, found)
            full = self._ranker.score(known, found)
            names = [*self._informants, "trend", "segment"]
            without = [self._ranker.score(known.without(name), found) for name in names]
        else:
            kind, names, opinions = "blend", list(self._names), self._opinions(state, queries, found)
            full = blend(opinions, self._weights, found.items, found.own)
            without = [
                blend(opinions, self._weights * (np.arange(len(names)) != k), found.items, found.own)
                for k in range(len(names))
            ]
        shares = {
            name: float(1 - each[0, place] / max(full[0, place], 1e-30))
            for name, each in zip(names, without, strict=True)
        }
        if (factors := fatigue(state, queries.users, found.items, self._fatigue)) is not None:
            shares["fatigue"] = float(1 - 1 / max(factors[0, place], 1e-6))
        return kind, shares

    def _opinions(self, state: State, queries: Queries, found: Candidates) -> Array:
        return np.array([scorer.score(state, queries, found.items) for scorer in self._scorers.values()])

    def _score(self, state: State, queries: Queries, found: Candidates) -> Array:
        if self._alone:
            totals = self._alone.score(state, queries, found.items).astype(np.float32)
        elif self._ranker:
            totals = self._ranker.score(self.features(state, queries, found), found)
        else:
            totals = self.blend(state, queries, found)
        if (factors := fatigue(state, queries.users, found.items, self._fatigue)) is not None:
            totals = np.where(totals > 0, totals * factors, totals * (2 - factors))
        return totals


@kernel
def _tiers(items: Array, proposers: Array, leaders: int) -> Array:
    return ((proposers & leaders) == 0).view(np.int8) + (items < 0).view(np.int8)
