"""One training run over everything in the registry that learns."""

import numpy as np

from recsys.errors import FreshrecError
from recsys.registry import MODELS, model_config
from recsys.state.state import State
from recsys.training.model import Model


def train(state: State, previous: Model | None) -> Model:
    if not state.graph.diagonal.any():
        raise FreshrecError("there are no interactions to learn from yet")
    parts = {}
    for name, spec in MODELS.items():
        if spec.train:
            start = previous.parts.get(name) if previous else None
            parts[name] = spec.train(state, model_config(name, state.config), start)
            if not all(np.isfinite(array).all() for array in parts[name].values()):
                raise FreshrecError(f"{name} diverged")
    return Model(parts)
