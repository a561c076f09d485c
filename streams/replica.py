"""An engine that follows the journal, from the newest snapshot on."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor

from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.errors import FreshrecError
from recsys.records.entries import Batch, decode_entries
from recsys.state.state import Touched
from recsys.training.model import Model
from serving.layout import WorkerStatus
from streams import metrics
from streams.shelf import Shelf

_MODEL_RETRY_SECONDS = 10
_SHOWN_TYPES, _SHOWN_REJECTS = 20, 5
log = logging.getLogger(__name__)


class Replica:
    def __init__(self, shelf: Shelf, config: EngineConfig) -> None:
        self._shelf = shelf
        self.state, self.position = shelf.restore(config)
        self.engine = Engine(self.state, helper=ThreadPoolExecutor(1, "vectors"))
        self._model_error: str | None = None
        self._tried: tuple[str | None, float] = (None, 0.0)

    def apply(self, payloads: list[tuple[int, bytes]]) -> Touched:
        entries = [entry for _, payload in payloads for entry in decode_entries(payload)]
        batches = [entry for entry in entries if isinstance(entry, Batch)]
        events, rejected = len(self.state.log.events), self.state.rejected
        touched = self.state.apply(entries)
        self.position = payloads[-1][0]
        counted = len(self.state.log.events) - events
        metrics.RECORDS["counted"].inc(counted)
        metrics.RECORDS["retry"].inc(sum(len(batch.events.users) for batch in batches) - counted)
        metrics.RECORDS["rejected"].inc(self.state.rejected - rejected)
        metrics.RECORDS["catalog"].inc(sum(len(batch.changes) for batch in batches))
        return touched

    def load_model(self) -> bool:
        """Switches to the active model, and says whether it did. One that cannot be read changes nothing."""
        activation = self.state.activation
        if activation is None or activation.model == self.engine.model:
            self._model_error = None
            return False
        if activation.model is None:
            self.engine.use(None, Model({}))
            return True
        if self._tried[0] == activation.model and time.monotonic() < self._tried[1] + _MODEL_RETRY_SECONDS:
            return False
        self._tried, self._model_error = (activation.model, time.monotonic()), None
        for name in filter(None, (activation.model, None if self.engine.model else activation.predecessor)):
            try:
                self.engine.use(name, self._shelf.load_model(name))
            except FreshrecError as error:
                log.error("%s", error)
                self._model_error = self._model_error or str(error)
            else:
                return True
        return False

    def status(self) -> WorkerStatus:
        state, unknown = self.state, self.state.confidences.unknown_types()
        rejects = [state.rejects[-back] for back in range(1, min(len(state.rejects), _SHOWN_REJECTS) + 1)]
        metrics.EVENTS.set(len(state.log.events))
        metrics.USERS.set(len(state.users))
        metrics.ITEMS.set(len(state.items))
        metrics.UNKNOWN_TYPE_EVENTS.set(sum(unknown.values()))
        return WorkerStatus(
            events=len(state.log.events),
            rejected=state.rejected,
            users=len(state.users),
            items=len(state.items),
            model=self.engine.model,
            model_error=self._model_error,
            training=state.activation.report if state.activation else None,
            unknown_types=dict(sorted(unknown.items(), key=lambda each: -each[1])[:_SHOWN_TYPES]),
            last_rejects=[
                {"reason": each.reason, "record": each.record[:200].decode(errors="replace")}
                for each in rejects
            ],
        )
