"""The ranker's training rows: each question's candidates, with the features that they had at that moment."""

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


def collect_rows(engine: Engine, questions: Iterable[Question]) -> Rows:
    state, pipeline, rng = engine.state, engine.pipeline, np.random.default_rng(0)
    raws, bests, offsets, weights, asked = [], [], [], [], 0
    names: tuple[list[str], list[str]] = [], []
    for question in questions:
        asked += 1
        queries = user_queries(state, question.users, question.allowed, LIVE_TOLERANCE)
        found, _ = pipeline.retrieve(state, queries)
        chosen = np.flatnonzero(found.items[0] == question.item)
        if not len(chosen) or found.items.shape[1] < 2:
            continue
        order = np.argsort(-pipeline.blend(state, queries, found)[0][0])
        # The chosen item is dropped after the split, or its own place would move the others' across it.
        hard, rest = (part[part != chosen[0]] for part in (order[:_HARD], order[_HARD:]))
        sampled = rng.permutation(rest)[:_SAMPLED]
        kept = np.concatenate([chosen, hard, sampled])
        offset = np.full(WIDTH, -1e4, np.float32)
        offset[: len(kept)] = 0
        offset[1 + len(hard) : len(kept)] = np.log(max(len(rest), 1) / max(len(sampled), 1))

        opinions, context = pipeline.features(state, queries, found)
        names = list(opinions), list(context)
        raw = np.array([*opinions.values(), *context.values()])
        raws.append(raw[:, 0, np.resize(kept, WIDTH)])
        bests.append(best_opinions(raw[: len(opinions)], found.items, found.own)[:, 0])
        offsets.append(offset)
        weights.append(question.weight)
    stacked = [np.stack(part, axis=1) if part else np.zeros(0) for part in (raws, bests)]
    return Rows(*names, stacked[0], stacked[1], np.array(offsets), np.array(weights, np.float32), asked)
