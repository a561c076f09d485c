"""One training run. In time order, the log is cut in three:

    |------- first fit -------|--- the ranker's rows ---|- gate -|
    |------------------- second fit --------------------|

The ranker learns from models that have not seen its labels, and the gate judges exactly what would serve.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.errors import FreshrecError
from recsys.registry import DEFAULT, MODELS, RANKER, model_config, trained_models
from recsys.state.state import State
from recsys.training.gate import compare
from recsys.training.model import Model, Parts
from recsys.training.ranker import train_ranker
from recsys.training.replay import Replay
from recsys.training.rows import collect_rows

_GATE_SHARE, _GATE_EVENTS, _GATE_QUESTIONS = 0.02, 5_000, 1_500
_ROWS_SHARE, _ROWS_EVENTS = 0.2, 200_000
_MIN_ROWS = 300  # with fewer, the fixed blend goes on ranking
_FIRST, _CUTS = "first fit: ", "cuts"  # parts of a model that only the next run reads


class Outcome(NamedTuple):
    model: Model
    promoted: bool
    report: dict[str, Any]


def train(state: State, serving: Model | None, config: EngineConfig | None = None) -> Outcome:
    config = config or state.config
    if not state.graph.diagonal.any():
        raise FreshrecError("there are no interactions to learn from yet")
    seconds: dict[str, float] = {}
    replay = Replay(state)
    rows_from, gate_from, earlier = _cuts(replay, serving)
    parts: Parts = {}
    report: dict[str, Any] = {}
    start = serving.parts if serving else {}

    replay.advance(rows_from if config.model == DEFAULT else 0)
    if replay.state.graph.diagonal.any() and gate_from - rows_from >= _MIN_ROWS:
        with _timed(seconds, "first fit"):
            start = _fit(replay.state, config, earlier)
        with _timed(seconds, "rows"), _one_thread():
            engine = _engine(replay.state, config, Model(start))
            rows = collect_rows(engine, replay.questions(rows_from, gate_from, config.ranker_questions))
        report["ranker"] = {"questions": rows.asked, "rows": len(rows.weights)}
        if len(rows.weights) >= _MIN_ROWS:
            with _timed(seconds, "ranker"):
                parts[RANKER] = train_ranker(rows)
        parts |= {_FIRST + name: arrays for name, arrays in start.items()}

    replay.advance(gate_from)
    if not replay.state.graph.diagonal.any():
        replay.advance(gate_from := len(replay.events))
    with _timed(seconds, "second fit"):
        parts |= _fit(replay.state, config, start)
    for name, arrays in parts.items():
        if not all(np.isfinite(array).all() for array in arrays.values() if array.dtype.kind == "f"):
            raise FreshrecError(f"{name} diverged")
    parts[_CUTS] = {"first": replay.events[[max(rows_from - 1, 0)]], "second": replay.events[[gate_from - 1]]}
    model = Model(parts)

    with _timed(seconds, "gate"), _one_thread():
        engines = _engine(replay.state, config, model), _engine(replay.state, config, serving)
        verdict = compare(*engines, replay.questions(gate_from, len(replay.events), _GATE_QUESTIONS))
    promoted = verdict.pop("no_worse")
    return Outcome(model, promoted, {"promoted": promoted, **report, "gate": verdict, "stages": seconds})


def _cuts(replay: Replay, serving: Model | None) -> tuple[int, int, Parts]:
    """Where the rows and the gate begin, and the earlier first fit if it has seen none of the rows."""
    size = len(replay.events)
    gate_from = size - min(int(size * _GATE_SHARE), _GATE_EVENTS)
    seen = (
        {name: replay.place_after(event[0]) for name, event in serving.parts.get(_CUTS, {}).items()}
        if serving
        else {}
    )
    gate_from = max(gate_from, seen.get("second", 0))
    rows_from = gate_from - min(int(gate_from * _ROWS_SHARE), _ROWS_EVENTS)
    if serving is None or seen.get("first", size + 1) > rows_from:
        return rows_from, gate_from, {}
    earlier = {
        name.removeprefix(_FIRST): part for name, part in serving.parts.items() if name.startswith(_FIRST)
    }
    return rows_from, gate_from, earlier


def _fit(state: State, config: EngineConfig, start: Mapping[str, Any]) -> Parts:
    trainers = {name: MODELS[name].train for name in trained_models(config)}
    return {
        name: fit(state, model_config(name, config), start.get(name)) for name, fit in trainers.items() if fit
    }


def _engine(state: State, config: EngineConfig, model: Model | None) -> Engine:
    engine = Engine(state, config)
    if model:
        engine.use("", model)
    return engine


def _one_thread() -> threadpool_limits:
    """For one query at a time, BLAS's threads only wait for each other."""
    return threadpool_limits(1, "blas")


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.monotonic()
    yield
    seconds[stage] = round(time.monotonic() - start, 1)
