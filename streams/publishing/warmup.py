"""Runs the publisher's kernels once, with nothing written or counted, so that no event waits for them."""

import numpy as np

from recsys.answering.own import own_of
from recsys.engine import Engine
from recsys.records.entries import Batch, Events
from serving.layout import Pulse
from streams.publishing.backlog import Backlog
from streams.publishing.quality import Quality
from streams.publishing.values import entries_of


def warm_up_publishing(engine: Engine) -> None:
    """Adds an event to the engine, which must be a throwaway."""
    state, users = engine.state, np.zeros(1, np.int64)
    quality, backlog = Quality(state, Pulse("")), Backlog(0)
    touched = state.apply([Batch(0, events=Events(["u0"], ["i0"], ["view"], [0]))])
    quality.judge(np.ones(1, np.bool_), 0, True)
    lists = engine.rank(users, engine.available(0))
    quality.rank(users, lists.items, lists.own)
    entries_of(lists, 1)
    own_of(state, users, engine.placements.arms)
    backlog.reserve(len(state.users))
    backlog.add(touched.users, 0)
    backlog.take(1)
