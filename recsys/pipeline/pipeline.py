"""Retrieval, then ranking: what turns a batch of queries into recommendations."""

from collections.abc import Mapping

import numpy as np

from recsys.models.queries import Queries
from recsys.models.scorer import Scorer
from recsys.pipeline.blend import blend
from recsys.pipeline.lists import Lists
from recsys.pipeline.retrieval import retrieve
from recsys.registry import SOURCES, TRENDING
from recsys.state.state import State


class Pipeline:
    def __init__(self, scorers: Mapping[str, Scorer]) -> None:
        self._sources = [source for source in SOURCES if source.model in scorers]
        self._names = tuple(source.model for source in self._sources)
        self._scorers = [scorers[name] for name in self._names]
        self._weights = np.array([source.weight for source in self._sources])

    def rank(self, state: State, queries: Queries, at_least: int = 0) -> Lists:
        """Every candidate, in order. There are `at_least` new items, if that many have been chosen at all."""
        quotas = [source.candidates for source in self._sources]
        filler = self._names.index(TRENDING)
        if at_least > quotas[filler]:
            quotas = [max(quota, at_least) for quota in quotas]
        found = retrieve(state, queries, list(zip(self._scorers, quotas, strict=True)))
        scores = np.stack([scorer.score(state, queries, found.items) for scorer in self._scorers])
        totals, labels = blend(scores, self._weights, *found)
        totals[found.items < 0] = -np.inf
        order = np.arange(len(queries))[:, None], np.argsort(-totals, axis=1, kind="stable")
        complete = (found.proposers >> filler & 1).sum(axis=1) < quotas[filler]
        items, proposers, own = (column[order] for column in found)
        return Lists(items, totals[order], labels[order], proposers, own, complete, self._names)
