"""The ranker's training rows: each question's candidates, with the features that they had at that moment."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.kernel import Array, kernel
from recsys.models.queries import LIVE_TOLERANCE, user_queries
from recsys.pipeline.ranker import best_opinions
from recsys.training.model import Model, Parts
from recsys.training.replay import Question, Replay

WIDTH = 64
_SOON_DECAY = 0.85
_HARD = 28  # of the blend's favourites are always kept; the rest of the width is a sample of the others


class Row(NamedTuple):
    raw: Array  # (features, WIDTH)
    best: Array  # of each opinion
    offsets: Array  # the log of how many candidates each one stands for
    labels: Array  # (WIDTH, 2): the weight of the item chosen next, and of those chosen soon


class RowCollector:
    def __init__(self) -> None:
        self.names: tuple[list[str], list[str]] = [], []  # of the opinions, and of the other features
        self.rows: list[Row] = []
        self.asked = 0  # a question whose items were not retrieved makes no row
        self._rng = np.random.default_rng(0)

    def join(self, later: RowCollector) -> None:
        self.names = self.names if self.rows else later.names
        self.rows, later.rows = self.rows + later.rows, []
        self.asked += later.asked

    def add(self, engine: Engine, questions: Iterable[Question]) -> None:
        state, pipeline = engine.state, engine.pipeline
        for question in questions:
            self.asked += 1
            queries = user_queries(state, question.users, question.allowed, LIVE_TOLERANCE)
            found, _ = pipeline.retrieve(state, queries)
            labels = _labels(found.items[0], question.item, question.soon, question.weight)
            if labels.any():
                opinions, context = pipeline.features(state, queries, found)  # whose work the blend reuses
                order = np.argsort(-pipeline.blend(state, queries, found)[0])
                kept, offsets = _sample(order, labels, self._rng.random(WIDTH))
                self.names = list(opinions), list(context)
                raw = np.array([*opinions.values(), *context.values()])
                best = best_opinions(raw[: len(opinions)], found.items, found.own)
                is_real = (offsets > -1)[:, None]
                self.rows.append(
                    Row(raw[:, 0].take(kept, axis=1), best[:, 0], offsets, labels[kept] * is_real)
                )


def collect_rows(replay: Replay, config: EngineConfig, fitted: Parts, first: int, last: int) -> RowCollector:
    """From those places of the log."""
    collector, engine = RowCollector(), Engine(replay.state, config)
    engine.use("", Model(fitted))
    collector.add(engine, replay.questions(first, last, config.ranker_questions))
    return collector


@kernel
def _labels(items: Array, item: int, soon: Array, weight: float) -> Array:
    labels = np.zeros((len(items), 2), np.float32)
    for place in range(len(items)):
        if items[place] == item:
            labels[place] = weight
        for ahead in range(len(soon)):
            if items[place] == soon[ahead]:
                labels[place, 1] = weight * _SOON_DECAY ** (ahead + 1)
    return labels


@kernel
def _sample(order: Array, labels: Array, chances: Array) -> tuple[Array, Array]:
    """The places kept, and the log of how many candidates each stands for."""
    certain = (np.arange(len(order)) < _HARD) | (labels[order, 1] > 0)
    sure, rest = order[certain], order[~certain]
    sampled = rest[: WIDTH - len(sure)]
    for k in range(len(sampled)):  # the start of a shuffle
        other = k + int(chances[k] * (len(rest) - k))
        rest[k], rest[other] = rest[other], rest[k]
    kept, offsets = np.zeros(WIDTH, np.int64), np.full(WIDTH, -1e4, np.float32)
    kept[: len(sure)], offsets[: len(sure)] = sure, 0
    kept[len(sure) : len(sure) + len(sampled)] = sampled
    offsets[len(sure) : len(sure) + len(sampled)] = np.log(len(rest) / len(sampled))
    return kept, offsets
