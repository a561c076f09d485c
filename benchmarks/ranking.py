"""Retraining everything, and then full retrieval and ranking on one core, in process."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.report import BenchmarkError, Figure
from benchmarks.rig import Rig
from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.models.queries import LIVE_TOLERANCE
from recsys.records.parsing import BatchBuilder
from recsys.records.values import now
from recsys.registry import RANKER
from recsys.state.state import State
from recsys.training.run import train

USERS = 20_000
BATCH = 64


def baseline(rig: Rig) -> None:
    return None


def measure(rig: Rig, _baseline: None) -> list[Figure]:
    state = State(EngineConfig())
    builder = BatchBuilder("items", now())
    builder.add_records(rig.shop.item_messages(), now())
    state.apply([builder.batch])
    for events in rig.history.batches(50_000):
        builder = BatchBuilder("events", now())
        builder.add_records(events.messages(), now())
        state.apply([builder.batch])

    began = time.perf_counter()
    outcome = train(state, None)
    trained = time.perf_counter() - began
    if RANKER not in outcome.model.parts:
        raise BenchmarkError("Training made no ranker.")
    engine = Engine(state)
    engine.use("", outcome.model)
    stages = ", ".join(f"{stage} {seconds:.0f} s" for stage, seconds in outcome.report["stages"].items())
    figures = [Figure(f"Retraining everything from nothing ({stages})", trained, "s")]
    allowed = engine.available(now())
    # Other users each time, so the second pass gains only the cached rows, as a running worker has them.
    samples = np.resize(rig.rng.permutation(len(state.users)), (2, USERS))
    with threadpool_limits(1, "blas"):
        for cache, users in zip(("empty", "filled"), samples, strict=True):
            began = time.perf_counter()
            for start in range(0, USERS, BATCH):
                engine.rank(users[start : start + BATCH], allowed, LIVE_TOLERANCE)
            rate = USERS / (time.perf_counter() - began)
            figures.append(Figure(f"Retrieval and ranking on one core, row cache {cache}", rate, "users/s"))
    return figures
