"""Systems under test: the engine itself, and lists that were made elsewhere."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.errors import FreshrecError
from recsys.kernel import Array
from recsys.models.queries import LIVE_TOLERANCE, user_queries
from recsys.pipeline.lists import Lists
from recsys.records.lists import ListQuery
from recsys.registry import DEFAULT, needs_training
from recsys.state.state import State
from recsys.training.model import Model
from recsys.training.run import train

DEPTH = 20  # how much of each list is scored


class Asked(NamedTuple):
    """Questions that share one moment. Their answers are not here."""

    numbers: range
    users: Array  # -1 for one whom the state has not met
    time: int
    repeats: bool


class Reply(NamedTuple):
    items: Array  # (questions, DEPTH), best first, padded with -1
    candidates: Lists | None = None


class System(Protocol):
    """Reads the run's state, which holds only the past, and never changes it."""

    def train(self) -> dict[str, Any] | None:
        """Learns from the state as it is. Returns a report, or None if it has nothing to learn."""

    def answer(self, asked: Asked) -> Mapping[str, Reply]:
        """By name, so that several variants can share their work."""


class Served:
    """The engine, trained and promoted as the service would."""

    def __init__(self, name: str, state: State, config: EngineConfig) -> None:
        self.serving: Model | None = None
        self.latest: Model | None = None  # promoted or not
        self._name, self._config, self.engine = name, config, Engine(state, config)

    def train(self) -> dict[str, Any] | None:
        if not needs_training(self._config):
            return None
        try:
            outcome = train(self.engine.state, self.serving, self._config)
        except FreshrecError as error:  # the service too would go on with what it has
            return {"promoted": False, "error": str(error)}
        self.latest = outcome.model
        if outcome.promoted:
            self._use(outcome.model)
        return {"promoted": bool(outcome.promoted), "report": outcome.report}

    def answer(self, asked: Asked) -> Mapping[str, Reply]:
        lists = self.engine.rank(asked.users, self.engine.available(asked.time), LIVE_TOLERANCE)
        shown = (lists.items >= 0) & (asked.repeats | ~lists.own)
        places = np.cumsum(shown, axis=1) - 1
        shown &= places < DEPTH
        items = np.full((len(shown), DEPTH), -1, np.int32)
        items[shown.nonzero()[0], places[shown]] = lists.items[shown]
        if self._config.model != DEFAULT:
            return {self._name: Reply(items)}
        if (strangers := asked.users < 0).any():  # the service has one list for all whom it has not met
            entries = self.engine.answer(ListQuery(kind="recommendations", n=DEPTH), asked.time).items
            items[strangers] = -1
            items[strangers, : len(entries)] = self.engine.state.items.known([each.item for each in entries])
        return {self._name: Reply(items, lists)}

    def _use(self, model: Model | None) -> None:
        if model is not None and model is not self.serving:
            self.serving = model
            self.engine.use(model.encode()[0], model)


class Variant(Served):
    """Other settings over the model of `trained`, which must come earlier in the run."""

    def __init__(
        self, name: str, state: State, config: EngineConfig, trained: Served, promoted_only: bool = True
    ) -> None:
        super().__init__(name, state, config)
        self._trained, self._promoted_only = trained, promoted_only

    def train(self) -> None:
        if needs_training(self._config):
            self._use(self._trained.serving if self._promoted_only else self._trained.latest)


class Given:
    """Lists made beforehand, by question. Like the engine's, they lose own and unavailable items first."""

    def __init__(self, name: str, state: State, lists: Mapping[int, Sequence[int]]) -> None:
        self._name, self._state, self._lists = name, state, lists

    def train(self) -> None:
        return None

    def answer(self, asked: Asked) -> Mapping[str, Reply]:
        allowed = self._state.catalog.gone_at[: len(self._state.items)] > asked.time
        queries = user_queries(self._state, asked.users, allowed)
        gone = set((~allowed).nonzero()[0].tolist())
        items = np.full((len(queries), DEPTH), -1, np.int32)
        for row, number in enumerate(asked.numbers):
            own = queries.blocked[queries.blocked_starts[row] : queries.blocked_starts[row + 1]]
            hidden = gone if asked.repeats else gone.union(own.tolist())
            shown = [item for item in dict.fromkeys(self._lists.get(number, ())) if item not in hidden]
            items[row, : min(len(shown), DEPTH)] = shown[:DEPTH]
        return {self._name: Reply(items)}
