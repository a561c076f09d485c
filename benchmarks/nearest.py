"""The recall and speed of approximate search beside exact search, on ALS factors of a large catalogue."""

import time
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.report import Figure
from benchmarks.rig import HISTORY_SECONDS, Rig
from benchmarks.synthetic import TYPES, Shop, Size, item_id, user_id
from recsys.config import EngineConfig
from recsys.models.factors import Als, AlsConfig
from recsys.models.queries import Queries, item_queries, user_queries
from recsys.state.events import EVENT
from recsys.state.state import State
from recsys.training.als import train_als

SIZE = Size(4_000_000, 400_000, 200_000)  # whatever the rig's, since a smaller catalogue has no index
LISTED = 100
BATCH, BATCHES = 64, 16


@dataclass(frozen=True)
class Search:
    microseconds: float  # of one core, for each query
    items: np.ndarray


@dataclass(frozen=True)
class Exact:
    state: State
    arrays: dict[str, np.ndarray]
    searches: dict[str, Search]


def baseline(rig: Rig) -> Exact:
    state = _state(rig.seed)
    arrays = train_als(state, AlsConfig(), None)
    return Exact(state, arrays, _searches(Als(AlsConfig(approximate_from=SIZE.items + 1), arrays), state))


def measure(rig: Rig, baseline: Exact) -> list[Figure]:
    began = time.perf_counter()
    scorer = Als(AlsConfig(), baseline.arrays)
    figures = [Figure(f"Load als and its indexes, {SIZE.items:,} items", time.perf_counter() - began, "s")]
    for kind, search in _searches(scorer, baseline.state).items():
        exact = baseline.searches[kind]
        hits = sum(np.isin(a[a >= 0], b).sum() for a, b in zip(exact.items, search.items, strict=True))
        name = f"Top {LISTED} of {SIZE.items:,} for {kind}, recall {hits / (exact.items >= 0).sum():.3f}"
        figures.append(Figure(name, search.microseconds, "µs", exact.microseconds, "exact search"))
    return figures


def _state(seed: int) -> State:
    events = Shop(SIZE, seed).events(SIZE.events, end=time.time(), seconds=HISTORY_SECONDS)
    state = State(EngineConfig())
    state.users.add([user_id(number) for number in range(SIZE.users)])
    state.items.add([item_id(number) for number in range(SIZE.items)])
    state.confidences.type_ids.add(TYPES.tolist())
    rows = np.zeros(len(events), EVENT)
    rows["user"], rows["item"], rows["type"] = events.users, events.items, events.types
    rows["time"], rows["rating"], rows["note"] = events.times, np.nan, -1
    state.add_rows(rows)
    return state


def _searches(scorer: Als, state: State) -> dict[str, Search]:
    rng, allowed = np.random.default_rng(0), np.ones(SIZE.items, bool)
    users, items = (rng.integers(count, size=(BATCHES, BATCH)) for count in (SIZE.users, SIZE.items))
    return {
        "a user": _search(scorer, state, [user_queries(state, batch, allowed) for batch in users]),
        "an item": _search(scorer, state, [item_queries(state, batch, allowed) for batch in items]),
    }


def _search(scorer: Als, state: State, batches: list[Queries]) -> Search:
    with threadpool_limits(1):
        scorer.candidates(state, batches[0], LISTED)  # compiles the kernels
        began = time.thread_time()
        items = np.concatenate([scorer.candidates(state, queries, LISTED).items for queries in batches[1:]])
        return Search((time.thread_time() - began) / len(items) * 1e6, items)
