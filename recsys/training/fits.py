"""Fits the models at each cut of the log, each fit starting from the one before it."""

from collections.abc import Iterator, Sequence

import numpy as np

from recsys.config import EngineConfig
from recsys.errors import FreshrecError
from recsys.kernel import Array
from recsys.registry import MODELS, model_config
from recsys.state.state import State
from recsys.training.model import Parts
from recsys.training.replay import Replay


def fits_at(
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
