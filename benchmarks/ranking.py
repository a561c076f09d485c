"""Full retrieval and ranking on one core, in process, from the product's snapshot and model."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.report import BenchmarkError, Figure
from benchmarks.rig import Rig, seconds
from freshrec.backends import Backends
from freshrec.settings import load_settings
from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.models.queries import LIVE_TOLERANCE
from recsys.records.values import now
from recsys.registry import RANKER
from streams.shelf import Shelf

USERS = 20_000
BATCH = 64


def measure(rig: Rig) -> list[Figure]:
    rig.trained.stop()
    shelf = Shelf(Backends(load_settings(None, **rig.settings)).folder)
    engine = Engine(state := shelf.restore(EngineConfig())[0])
    if RANKER not in (model := shelf.load_model(state.model)).parts:
        raise BenchmarkError("Training made no ranker.")
    engine.use("", model)
    allowed = engine.available(now())
    # Other users each time, so the second pass gains only the cached rows, as a running worker has them.
    samples = np.resize(rig.rng.permutation(len(state.users)), (2, USERS))
    with threadpool_limits(1, "blas"):
        first = seconds(engine.rank, np.zeros(1, np.int32), allowed, LIVE_TOLERANCE)
        figures = [Figure("The first ranking after a start, which indexes the catalogue", first, "s")]
        for cache, users in zip(("empty", "filled"), samples, strict=True):
            began = time.perf_counter()
            for start in range(0, USERS, BATCH):
                engine.rank(users[start : start + BATCH], allowed, LIVE_TOLERANCE)
            rate = USERS / (time.perf_counter() - began)
            figures.append(Figure(f"Retrieval and ranking on one core, row cache {cache}", rate, "users/s"))
    return figures
