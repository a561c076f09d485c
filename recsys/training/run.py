"""One training run. In time order, the log is cut in four:

    |------ first fit ------|-- rows --|-- rows --|- gate -|
    |------------ second fit ----------|
    |----------------- the model -----------------|

The ranker's rows come from fits that have not seen their labels, and the gate judges just what would serve.
Each fit starts from the one before it, and the first from the last run's first.
The ranker starts from the serving one.
"""

import gc
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.errors import FreshrecError
from recsys.registry import DEFAULT, RANKER, predicts_ratings, trained_models
from recsys.state.snapshot import Snapshot
from recsys.state.state import State
from recsys.training.apart import Apart
from recsys.training.fits import finite, fit, fitting
from recsys.training.gate import Answers, answers, compare
from recsys.training.keras_setup import usable_cores
from recsys.training.model import FIRST_FIT, Model, Parts
from recsys.training.ranker import train_ranker
from recsys.training.replay import Replay
from recsys.training.rows import RowCollector, collect_rows

_GATE_QUESTIONS = 1_500
_ROWS_SHARE, _ROWS_EVENTS = 0.36, 300_000
_EARLY_SHARE = 0.56  # of the rows; the later ones start late, since they wait for the second fit
_MIN_ROWS = 300  # with fewer, the fixed blend goes on ranking
_APART_QUESTIONS = 2_000  # fewer do not repay starting a process
_CUTS = "cuts"  # a part of a model that only the next run reads


class Outcome(NamedTuple):
    model: Model
    promoted: bool
    report: dict[str, Any]


def train(state: State, serving: Model | None, config: EngineConfig | None = None) -> Outcome:
    config = config or state.config
    if not state.graph.diagonal.any():
        raise FreshrecError("there are no interactions to learn from yet")
    if state.users.forgotten:
        state = Snapshot.of(state).restore(state.config)
    seconds: dict[str, float] = {}
    # The gate judges rankings, and a lone model's first version has no rival.
    if predicts_ratings(config) or (config.model != DEFAULT and not serving):
        with _timed(seconds, "fits"):
            events = state.log.events
            latest = events[np.flatnonzero(events["time"] == events["time"].max())[-1:]]
            model = Model(
                {_CUTS: {"first": latest, "last": latest}} | fit(state, trained_models(config), config, {})
            )
        return Outcome(model, True, {"promoted": True, "gate": {"questions": 0}, "stages": seconds})
    replay = Replay(state)
    del state
    gc.collect()  # a state refers to itself
    cuts, start = _plan(replay, serving, config)
    first_end, last_end = (replay.events[cut - 1 : cut] for cut in (cuts[0], cuts[-1]))
    parts: Parts = {_CUTS: {"first": first_end, "last": last_end}}
    report: dict[str, Any] = {}
    ask_serving = partial(_gate_answers, config, serving, cuts[-1])
    # Several things run at once, and BLAS's threads would only fight them.
    with (
        threadpool_limits(1, "blas"),
        fitting(replay, cuts, config, start, ask_serving) as (fits, rival),
        ThreadPoolExecutor(2, "training") as pool,
    ):
        if len(cuts) == 1:
            fitted = pool.submit(next, fits)
        else:
            asked = math.ceil(config.ranker_questions * _EARLY_SHARE)
            early, late = (
                replace(config, ranker_questions=max(n, 1)) for n in (asked, config.ranker_questions - asked)
            )
            with _collecting(replay, min(cuts[1] - cuts[0], asked)) as collect:
                with _timed(seconds, "fits"):
                    first = next(fits)
                with _timed(seconds, "rows"):
                    earlier = pool.submit(collect, early, first, *cuts[:2])
                    later = collect_rows(replay, late, next(fits), *cuts[1:])
                    fitted = pool.submit(next, fits)
                    collector = earlier.result()
                    collector.join(later)
            parts |= {FIRST_FIT + name: arrays for name, arrays in first.items()}
            report["ranker"] = {"questions": collector.asked, "rows": len(collector.rows)}
            if len(collector.rows) >= _MIN_ROWS:
                with _timed(seconds, "ranker"):
                    previous = serving.parts.get(RANKER) if serving else None
                    parts[RANKER] = finite(RANKER, train_ranker(*collector.names, collector.rows, previous))
        with _timed(seconds, "fits"):
            model = Model(parts | fitted.result())
        with _timed(seconds, "gate"):
            verdict = compare(_gate_answers(config, model, cuts[-1], replay), rival.result())
    promoted = verdict.pop("no_worse")
    return Outcome(model, promoted, {"promoted": promoted, **report, "gate": verdict, "stages": seconds})


def _plan(replay: Replay, serving: Model | None, config: EngineConfig) -> tuple[list[int], Parts]:
    """Where each fit ends, and what the first may start from without having seen what follows it."""
    held, size = serving.parts if serving else {}, len(replay.events)
    seen = {name: replay.place_after(event[0]) for name, event in held.get(_CUTS, {}).items()}
    gate_events = min(max(size // 50, min(size // 10, 500)), 5_000)
    gate_from = max(size - gate_events, seen.get("last", 0), replay.first_choice + 1)
    rows_from = max(gate_from - min(int(gate_from * _ROWS_SHARE), _ROWS_EVENTS), replay.first_choice + 1)
    if config.model != DEFAULT or gate_from - rows_from < _MIN_ROWS:
        return [gate_from], held
    earlier = {
        name.removeprefix(FIRST_FIT): part for name, part in held.items() if name.startswith(FIRST_FIT)
    }
    cuts = [rows_from, rows_from + int((gate_from - rows_from) * _EARLY_SHARE), gate_from]
    return cuts, earlier if seen.get("first", size) <= rows_from else {}


@contextmanager
def _collecting(replay: Replay, questions: int) -> Iterator[Callable[..., RowCollector]]:
    """What collects the earlier rows."""
    if usable_cores() == 1 or questions < _APART_QUESTIONS:
        yield partial(collect_rows, replay.again())
    else:
        with Apart(replay) as apart:
            yield apart.collect_rows


def _gate_answers(config: EngineConfig, model: Model | None, first: int, replay: Replay) -> Answers:
    engine = Engine(replay.state, config)
    if model:
        engine.use("", model)
    return answers(engine, replay.questions(first, len(replay.events), _GATE_QUESTIONS))


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.monotonic()
    yield
    seconds[stage] = round(seconds.get(stage, 0) + time.monotonic() - start, 1)
