"""Models of order: what people choose next, and in the same visit."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from recsys.config import Count, NonNegative, Positive
from recsys.kernel import Array, kernel
from recsys.models.products import Window, along_histories
from recsys.models.queries import VISIT_GAP_SECONDS
from recsys.models.rows import RowsConfig, RowScorer
from recsys.models.selection import Sparse
from recsys.state.histories import REACH
from recsys.state.state import State


class NextConfig(RowsConfig, frozen=True, kw_only=True):
    history: Count = 20
    decay: Annotated[float, Meta(gt=0, le=1)] = 0.7
    steps: Annotated[int, Meta(ge=1, le=REACH)] = 8
    session_gap_hours: Positive | None = None  # if set, a longer pause ends what follows
    fading: NonNegative = 2.0
    latest: Count = 400  # how many of an item's latest choices are followed


class Next(RowScorer):
    """The mean, over the latest choices of i, of 1 / k where j came k events after. Old choices fade."""

    def __init__(self, config: NextConfig) -> None:
        super().__init__(config)
        gap = int(config.session_gap_hours * 3600) if config.session_gap_hours else 2**32
        self._window = Window(1 / np.arange(1.0, config.steps + 1), np.zeros(0), gap)
        self._latest, self._fading = config.latest, float(config.fading)

    def changes(self, state: State) -> Array:
        return state.histories.changes

    def rows(self, state: State, items: Array) -> Sparse:
        return along_histories(state, items, self._window, self._latest, self._fading)


class SessionConfig(RowsConfig, frozen=True, kw_only=True):
    decay: Annotated[float, Meta(gt=0, le=1)] = 0.85
    steps: Annotated[int, Meta(ge=1, le=200)] = 20
    fading: NonNegative = 2.0
    latest: Count = 250


class Session(RowScorer):
    """The like mean of 1 / √(k + 2), where j came k events before or after i within one visit.

    It is divided by (3 + the choices of j)^¼. Repeated events count.
    """

    def __init__(self, config: SessionConfig) -> None:
        super().__init__(config)
        shape = (np.arange(1.0, config.steps + 1) + 2) ** -0.5
        self._window = Window(shape, shape, VISIT_GAP_SECONDS)
        self._latest, self._fading = config.latest, float(config.fading)

    def changes(self, state: State) -> Array:
        return state.histories.changes

    def rows(self, state: State, items: Array) -> Sparse:
        rows = along_histories(state, items, self._window, self._latest, self._fading)
        _damp(rows.items, rows.values, state.histories.of_item.rows)
        return rows


@kernel
def _damp(items: Array, values: Array, choices: Array) -> None:
    for k, item in enumerate(items):
        values[k] /= np.sqrt(np.sqrt(np.float32(choices[item].size + 3)))
