"""Runs the live kernels once on a few made-up events, so that no real event waits for the compiler.

Those of trained models are compiled, and cached, by the run that trains them.
"""

import msgspec
import numpy as np

from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.records.entries import Batch, Change, Events
from recsys.records.lists import ListQuery
from recsys.registry import SIMILARITIES
from recsys.state.state import State


def warm_up(config: EngineConfig) -> Engine:
    state = State(msgspec.structs.replace(config, weights={}, max_items_per_user=3))
    state.apply([Batch(0, changes=[Change("item", f"i{k}", b'{"categories": ["c"]}', 0) for k in range(2)])])
    for step in range(3):
        rows = range(40 * step, 40 * step + 40)
        users, items = [f"u{k % 13}" for k in rows], [f"i{k % 11}" for k in rows]
        state.apply(
            [Batch(1000, events=Events(users, items, ["purchase"] * 39 + ["impression"], list(rows)))]
        )
    state.apply([Batch(1000, changes=[Change("merge", "u12", b"", 0, into="u0")])])
    engine = Engine(state)
    engine.rank(np.arange(12), engine.available(0), 0.0)
    engine.answer(ListQuery(kind="recommendations", user="u1", items=["i1"]), 0)
    engine.answer(ListQuery(kind="rank", user="u1", items=["i1"]), 0)
    for by in SIMILARITIES:
        engine.similar(np.arange(2), by, engine.available(0), 5)
    return engine
