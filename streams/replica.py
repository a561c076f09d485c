"""An engine that follows the journal, from the newest snapshot on."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.errors import FreshrecError
from recsys.records.entries import Batch, Entry, Expiry, decode_entries
from recsys.records.types import family
from recsys.records.values import SECOND, parse_time
from recsys.state.applying import Touched
from recsys.state.retention import advance, expired, first_expiry
from recsys.state.snapshot import Snapshot
from recsys.state.state import State
from recsys.training.model import Model
from serving.layout import WorkerStatus
from streams import metrics
from streams.shelf import Shelf

_MODEL_RETRY_SECONDS = 10
_CATCH_UP_ENTRIES = 2_000  # more are applied to a rebuilt state off the worker's loop
_SHOWN_TYPES, _SHOWN_REJECTS = 20, 5
log = logging.getLogger(__name__)


class _Rebuilding(NamedTuple):
    """An expiry under way on another thread, while the old state goes on serving."""

    position: int
    state: Future[State]
    since: list[Entry]


class Replica:
    def __init__(self, shelf: Shelf, config: EngineConfig) -> None:
        self._shelf = shelf
        self._config = config
        self.counted = 0  # events, since this process began
        self.counted_through = -1  # an earlier process's metrics have the journal up to here
        self._rebuilder = ThreadPoolExecutor(1, "expiry")
        self._model_error: str | None = None
        self._tried: tuple[str | None, float] = (None, 0.0)
        self._rebuilding: _Rebuilding | None = None
        self.state, self.position = shelf.restore(config)
        self.engine = Engine(self.state)

    @property
    def settled(self) -> int:
        """The position up to which the state is just what the journal says. It waits at an expiry."""
        return self._rebuilding.position - 1 if self._rebuilding else self.position

    def start_from(self, state: State, position: int) -> None:
        self.state, self.position, self._rebuilding = state, position, None
        self.engine = self.engine.successor(state)

    def finish_expiry(self) -> bool:
        """Switches to the state that was rebuilt meanwhile, if there is one."""
        if not (self._rebuilding and self._rebuilding.state.done()):
            return False
        position, rebuilt, since = self._rebuilding
        if len(since) > _CATCH_UP_ENTRIES or first_expiry(since) is not None:
            self._rebuilding = _Rebuilding(
                position, self._rebuilder.submit(advance, rebuilt.result(), since), []
            )
            return False
        before = self.state.expired
        self.start_from(advance(rebuilt.result(), since), self.position)
        if dropped := self.state.expired - before:
            log.warning("retention has dropped %d events: [retention] in the settings decides which", dropped)
        return True

    def apply(self, payloads: list[tuple[int, bytes]]) -> Touched:
        entries = [entry for _, payload in payloads for entry in decode_entries(payload)]
        before = None
        if self._rebuilding:
            self._rebuilding.since.extend(entries)
        elif (place := first_expiry(entries)) is not None:
            before = self._apply(entries[:place])
            snapshot, expiry, entries = Snapshot.of(self.state), entries[place], entries[place + 1 :]
            assert isinstance(expiry, Expiry)
            rebuilt = self._rebuilder.submit(lambda: expired(snapshot, expiry).restore(self._config))
            self._rebuilding = _Rebuilding(self.position + 1, rebuilt, entries.copy())
        self.position = payloads[-1][0]
        touched = self._apply(entries)
        return before.joined(touched) if before else touched

    def _apply(self, entries: list[Entry]) -> Touched:
        state, batches = self.state, [entry for entry in entries if isinstance(entry, Batch)]
        events, held, rejected = len(state.log.events), state.log.held, state.rejects.total
        touched = state.apply(entries)
        if self.position > self.counted_through:
            sent = sum(len(batch.events.users) for batch in batches)
            counted = min(max(state.log.held - held, 0), sent)
            outcomes = {
                "counted": counted,
                "retry": sent - counted,
                "rejected": state.rejects.total - rejected,
            }
            outcomes["skipped"] = sum(len(batch.skipped) for batch in batches)
            outcomes["catalog"] = sum(len(batch.changes) for batch in batches)
            self.counted += counted
            for outcome, count in outcomes.items():
                if count:
                    metrics.RECORDS[outcome].inc(count)
            # A merge adds the guest's events again, ahead of the new ones.
            types = np.bincount(state.log.events["type"][max(events, len(state.log.events) - counted) :])
            for kind in np.flatnonzero(types):
                name = family(state.confidences.type_ids.names[kind])
                metrics.BY_TYPE.get(name, metrics.BY_TYPE["other"]).inc(int(types[kind]))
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
                self.engine.use(name, self._shelf.load_model(name, to_serve=True))
            except FreshrecError as error:
                log.error("%s", error)
                self._model_error = self._model_error or str(error)
            else:
                return True
        return False

    def status(self) -> WorkerStatus:
        state, unknown = self.state, self.state.confidences.unknown_types()
        metrics.EVENTS.set(state.log.held)
        metrics.USERS.set(users := len(state.users) - len(state.users.forgotten))
        metrics.EXPIRED.set(state.expired)
        metrics.show_experiments(state.experiments.report())
        trained = state.activation and state.activation.model and state.activation.report.get("time")
        metrics.MODEL_TRAINED.set(parse_time(trained) / SECOND if trained else 0)
        metrics.PAIRS.set(int(state.graph.diagonal.sum()))
        metrics.ITEMS.set(len(state.items))
        metrics.UNKNOWN_TYPE_EVENTS.set(sum(unknown.values()))
        return WorkerStatus(
            events=state.log.held,
            rejected=state.rejects.total,
            users=users,
            items=len(state.items),
            skipped=state.skipped,
            expired=state.expired,
            erasures=state.erasures,
            model=self.engine.model,
            model_error=self._model_error,
            training=state.activation.report if state.activation else None,
            unknown_types=dict(sorted(unknown.items(), key=lambda each: -each[1])[:_SHOWN_TYPES]),
            last_rejects=[{"reason": each.reason} for each in state.rejects.latest(_SHOWN_REJECTS)],
        )
