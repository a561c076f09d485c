"""Fits the models at each cut of the log, each fit starting from the one before it."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from recsys.config import EngineConfig
from recsys.errors import FreshrecError
from recsys.kernel import Array
from recsys.registry import MODELS, model_config, trained_models
from recsys.state.state import State
from recsys.training.model import Parts
from recsys.training.replay import Replay


@contextmanager
def fitting[Found](
    replay: Replay, cuts: Sequence[int], config: EngineConfig, start: Parts, then: Callable[[Replay], Found]
) -> Iterator[tuple[Iterator[Parts], Future[Found]]]:
    """The fit at each cut, and what `then` finds in a replay that stands at the last.

    Keras's models are fitted on `replay` when they are asked for. That leaves a core free, on which the rest
    is done ahead, with a state that goes when it is done.
    """
    names, ahead = trained_models(config), replay.again()
    own = [name for name in names if MODELS[name].uses_keras]
    others = _fits_at(ahead, cuts, [name for name in names if name not in own], config, start)

    def finish() -> Found:
        found = then(ahead)
        ahead.rewind()
        return found

    beside = ThreadPoolExecutor(1, "fitting")
    try:
        coming = [beside.submit(next, others) for _ in cuts]
        both = zip(_fits_at(replay, cuts, own, config, start), coming, strict=True)
        yield (parts | rest.result() for parts, rest in both), beside.submit(finish)
    finally:
        beside.shutdown(cancel_futures=True)


def _fits_at(
    replay: Replay, cuts: Sequence[int], names: Sequence[str], config: EngineConfig, start: Parts
) -> Iterator[Parts]:
    for cut in cuts:
        replay.advance(cut)
        yield (start := fit(replay.state, names, config, start))


def fit(state: State, names: Sequence[str], config: EngineConfig, start: Parts) -> Parts:
    parts = {}
    for name in names:
        if train := MODELS[name].train:
            parts[name] = finite(name, train(state, model_config(name, config), start.get(name)))
    return parts


def finite(name: str, arrays: dict[str, Array]) -> dict[str, Array]:
    if not all(np.isfinite(array).all() for array in arrays.values() if array.dtype.kind == "f"):
        raise FreshrecError(f"{name} diverged")
    return arrays
