"""The ranker's training rows: each question's candidates, with the features that they had at that moment."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recsys.engine import Engine
from recsys.kernel import Array
from recsys.models.queries import LIVE_TOLERANCE, user_queries
from recsys.pipeline.ranker import best_opinions
from recsys.training.replay import Question

_HARD, _SAMPLED = 31, 32  # wrong candidates kept: the blend's favourites, and a sample of the rest
WIDTH = 1 + _HARD + _SAMPLED


class Rows(NamedTuple):
    """The chosen item is in column 0."""

    opinions: list[str]
    context: list[str]
    raw: Array  # (features, rows, WIDTH)
    best: Array  # (opinions, rows)
    offsets: Array  # (rows, WIDTH): the log of how many candidates each one stands for
    weights: Array
    asked: int  # including the questions whose item was not retrieved, and which so make no row


class RowCollector:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._names: tuple[list[str], list[str]] = [], []
        self._rows: list[tuple[Array, Array, Array, float]] = []
        self._asked = 0

    def add(self, engine: Engine, questions: Iterable[Question]) -> None:
        state, pipeline = engine.state, engine.pipeline
        for question in questions:
            self._asked += 1
            queries = user_queries(state, question.users, question.allowed, LIVE_TOLERANCE)
            found, _ = pipeline.retrieve(state, queries)
            chosen = (found.items[0] == question.item).nonzero()[0]
            if len(chosen) and found.items.shape[1] > 1:
                kept, offsets = self._sample(pipeline.blend(state, queries, found)[0][0], chosen)
                opinions, context = pipeline.features(state, queries, found)
                if self._names != (names := (list(opinions), list(context))):
                    self._names, self._rows = names, []  # an earlier fold had nothing to fit
                raw = np.array([*opinions.values(), *context.values()])
                best = best_opinions(raw[: len(opinions)], found.items, found.own)
                self._rows.append((raw[:, 0, kept], best[:, 0], offsets, question.weight))

    def rows(self) -> Rows:
        if not self._rows:
            nothing = np.zeros(0)
            return Rows([], [], nothing, nothing, nothing, nothing, self._asked)
        raw, best, offsets, weights = zip(*self._rows, strict=True)
        stacked = np.stack(raw, axis=1), np.stack(best, axis=1)
        return Rows(*self._names, *stacked, np.array(offsets), np.array(weights, np.float32), self._asked)

    def _sample(self, scores: Array, chosen: Array) -> tuple[Array, Array]:
        order = np.argsort(-scores)
        # The chosen item is dropped after the split, or its own place would move the others' across it.
        hard, rest = (part[part != chosen[0]] for part in (order[:_HARD], order[_HARD:]))
        sampled = self._rng.permutation(rest)[:_SAMPLED]
        size = 1 + len(hard) + len(sampled)
        kept, offsets = np.full(WIDTH, chosen[0]), np.full(WIDTH, -1e4, np.float32)
        kept[1:size] = np.concatenate([hard, sampled])
        offsets[: 1 + len(hard)] = 0
        offsets[1 + len(hard) : size] = math.log(max(len(rest), 1) / max(len(sampled), 1))
        return kept, offsets
