"""One training run. In time order, the log is cut in four:

    |------ first fit ------|-- rows --|-- rows --|- gate -|
    |------------ second fit ----------|
    |----------------- the model -----------------|

The ranker's rows come from fits that have not seen their labels, and the gate judges just what would serve.
Each fit starts from the one before it, and the first from the last run's first.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.errors import FreshrecError
from recsys.kernel import Array
from recsys.registry import DEFAULT, MODELS, RANKER, model_config, trained_models
from recsys.state.state import State
from recsys.training.gate import compare
from recsys.training.model import Model, Parts
from recsys.training.ranker import train_ranker
from recsys.training.replay import Replay
from recsys.training.rows import RowCollector, Rows

_GATE_QUESTIONS = 1_500
_ROWS_SHARE, _ROWS_EVENTS = 0.36, 300_000
_FOLDS = 2  # of rows, each asked of a fit that ends where it begins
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
    if config.model == DEFAULT and gate_from - rows_from >= _MIN_ROWS:
        first, start, rows = _collect_rows(replay, config, rows_from, gate_from, earlier, seconds)
        parts |= {_FIRST + name: arrays for name, arrays in first.items()}
        report["ranker"] = {"questions": rows.asked, "rows": len(rows.labels)}
        if len(rows.labels) >= _MIN_ROWS:
            with _timed(seconds, "ranker"):
                parts[RANKER] = _finite(RANKER, train_ranker(rows))

    replay.advance(gate_from)
    if not replay.state.graph.diagonal.any():
        replay.advance(gate_from := len(replay.events))
    with _timed(seconds, "fits"):
        parts |= _fit(replay.state, config, start)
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
    gate_from = size - min(max(size // 50, min(size // 10, 500)), 5_000)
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


def _collect_rows(
    replay: Replay, config: EngineConfig, start: int, stop: int, earlier: Parts, seconds: dict[str, float]
) -> tuple[Parts, Parts, Rows]:
    """The first fit, the last, and the rows."""
    collector, fits = RowCollector(), [earlier]
    for first, last in pairwise(np.linspace(start, stop, _FOLDS + 1).astype(int).tolist()):
        replay.advance(first)
        with _timed(seconds, "fits"):
            fits.append(_fit(replay.state, config, fits[-1]) if replay.state.graph.diagonal.any() else {})
        with _timed(seconds, "rows"), _one_thread():
            engine = _engine(replay.state, config, Model(fits[-1]))
            collector.add(engine, replay.questions(first, last, config.ranker_questions // _FOLDS))
    return fits[1], fits[-1], collector.rows()


def _fit(state: State, config: EngineConfig, start: Mapping[str, Any]) -> Parts:
    parts = {}
    for name in trained_models(config):
        if fit := MODELS[name].train:
            parts[name] = _finite(name, fit(state, model_config(name, config), start.get(name)))
    return parts


def _finite(name: str, arrays: dict[str, Array]) -> dict[str, Array]:
    if not all(np.isfinite(array).all() for array in arrays.values() if array.dtype.kind == "f"):
        raise FreshrecError(f"{name} diverged")
    return arrays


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
    seconds[stage] = round(seconds.get(stage, 0) + time.monotonic() - start, 1)
