"""Retrieval, then ranking: what turns a batch of queries into recommendations."""

from collections.abc import Mapping
from concurrent.futures import Executor

import numpy as np

from recsys.config import EngineConfig
from recsys.kernel import Array
from recsys.models.queries import Queries
from recsys.models.scorer import Scorer
from recsys.pipeline.blend import blend
from recsys.pipeline.features import Features, features
from recsys.pipeline.lists import Lists
from recsys.pipeline.ranker import Ranker
from recsys.pipeline.retrieval import Candidates, retrieve
from recsys.registry import TRENDING, sources
from recsys.state.state import State


class Pipeline:
    def __init__(
        self,
        scorers: Mapping[str, Scorer],
        config: EngineConfig,
        ranker: Mapping[str, Array] | None = None,
        helper: Executor | None = None,
    ) -> None:
        self._helper = helper
        self._sources = [source for source in sources(config) if source.model in scorers]
        self._names = tuple(source.model for source in self._sources)
        self._scorers = {name: scorers[name] for name in self._names}
        self._informants = {each.model: scorers[each.model] for each in self._sources if each.informs_ranker}
        self._weights = np.array([source.weight for source in self._sources])
        self._alone = scorers.get(config.model)
        self._ranker = Ranker(ranker) if ranker and not self._alone else None

    def retrieve(self, state: State, queries: Queries, at_least: int = 0) -> tuple[Candidates, Array]:
        """The candidates, and for each query whether they are all there could be."""
        quotas = [source.candidates for source in self._sources]
        filler = self._names.index(TRENDING)
        if at_least > quotas[filler]:
            quotas = [max(quota, at_least) for quota in quotas]
        found = retrieve(state, queries, list(zip(self._scorers.values(), quotas, strict=True)), self._helper)
        return found, (found.proposers >> filler & 1).sum(axis=1) < quotas[filler]

    def features(self, state: State, queries: Queries, found: Candidates) -> Features:
        return features(state, queries, found.items, self._informants)

    def blend(self, state: State, queries: Queries, found: Candidates) -> tuple[Array, Array]:
        """The fixed blend's scores, and for each candidate the source that did most for it."""
        scores = np.array([scorer.score(state, queries, found.items) for scorer in self._scorers.values()])
        return blend(scores, self._weights, *found)

    def rank(self, state: State, queries: Queries, at_least: int = 0) -> Lists:
        """Every candidate, in order. There are `at_least` new items, if that many have been chosen at all."""
        found, complete = self.retrieve(state, queries, at_least)
        totals, labels = self.blend(state, queries, found)
        if self._alone:
            totals = self._alone.score(state, queries, found.items).astype(np.float32)
        elif self._ranker:
            totals = self._ranker.score(self.features(state, queries, found), found)
        keys = np.where(found.items < 0, np.inf, -totals)
        # Fillers come after all that a lone model proposed, whatever it would score them.
        places = np.lexsort((keys, ~found.proposers & 1)) if self._alone else np.argsort(keys, kind="stable")
        order = np.arange(len(queries))[:, None], places
        items, proposers, own = (column[order] for column in found)
        return Lists(items, totals[order], labels[order], proposers, own, complete, self._names)
