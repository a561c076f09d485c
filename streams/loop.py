"""The worker's loop. One thread owns the engine: it applies, answers and publishes in turn."""

import logging
import queue
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from recsys.config import EngineConfig
from recsys.errors import Unavailable
from recsys.records.entries import decode_entries
from recsys.records.values import now
from recsys.state.state import State
from serving import layout
from serving.meters import measure_memory
from serving.progress import PROGRESS_KEYS, Progress
from serving.questions import next_question
from serving.stores.store import Store
from streams import metrics
from streams.answering import Answerer
from streams.journals.journal import Gap, Journal
from streams.memory import Tidier
from streams.outages import Outage
from streams.publishing.publisher import Publisher
from streams.replica import Replica
from streams.schedule import UpkeepConfig
from streams.shelf import Shelf
from streams.upkeep import Upkeep

_APPLY_SECONDS = 0.1
_IDLE_SECONDS = 0.005
_FIRST_READ_SECONDS = 5
_RETRY_SECONDS = 0.25
_CHECK_SECONDS = 1.0  # between checks that the store still holds this worker's records
_PROGRESS_SECONDS = 0.25  # between records of progress while the stream is busy
_SURVEY_SECONDS = 5.0
_MAX_QUESTIONS = 2_000

log = logging.getLogger(__name__)


class Loop:
    def __init__(
        self, journal: Journal, store: Store, shelf: Shelf, config: EngineConfig, upkeep: UpkeepConfig
    ) -> None:
        self.assigned: frozenset[int] = frozenset()  # the shares to publish; any thread may set it
        self.messages = 0
        self._journal = journal
        self._restore_past = partial(shelf.restore_past, config)
        self._store = store
        self._replica = Replica(shelf, config)
        if (end := journal.end()) > self._replica.position:
            with suppress(Gap):  # which the journal's reader crosses
                for _, payload in journal.read(end - 1, _FIRST_READ_SECONDS):
                    decode_entries(payload)  # what a later release wrote stops this one at once
        self._replica.counted_through = min(
            Progress.read(store.get(PROGRESS_KEYS), journal.id).completed, end
        )
        self._publisher = Publisher(self._replica.engine, store, journal.id, self._replica.position)
        self._answerer = Answerer(self._replica, store)
        self._upkeep = Upkeep(self._replica, shelf, journal, store, upkeep)
        self._tidier = Tidier()
        self._payloads: queue.Queue[list[tuple[int, bytes]]] = queue.Queue(maxsize=4)
        self._restored: tuple[State, int] | None = None  # after the journal was trimmed past this worker
        self._read_through = self._replica.position
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._failure: Exception | None = None
        self._store_outage = Outage("publishing")
        self._publish_at = self._checked_at = self._surveyed_at = 0.0
        self._recorded = (-2, -2)

    def run(self) -> None:
        feeders = {"reading the journal": self._read_journal, "taking questions": self._take_question}
        for activity, feed in feeders.items():
            threading.Thread(target=self._repeat, args=(activity, feed), name=activity, daemon=True).start()
        try:
            while not self._stopping.is_set():
                self._wake.clear()
                if not any([self._apply(), self._answerer.step(), self._publish()]):
                    self._wake.wait(self._publisher.rest_seconds)
                if self._failure:
                    raise self._failure
                if layout.COMMON_SHARE in self.assigned:
                    self._upkeep.step()
                if not self._publisher.is_loading:
                    self._tidier.step(self._replica.state, self._publisher.is_silent)
        finally:
            self._stopping.set()
        if layout.COMMON_SHARE in self.assigned:
            self._upkeep.finish()

    def stop(self) -> None:
        self._stopping.set()

    def _apply(self) -> bool:
        end, applied = time.monotonic() + _APPLY_SECONDS, False
        while not self._payloads.empty() and time.monotonic() < end:
            payloads = [each for _ in range(self._payloads.qsize()) for each in self._payloads.get()]
            self._publisher.note(self._replica.apply(payloads), self._replica.position)
            applied = True
        if self._restored and self._payloads.empty():
            self._replica.start_from(*self._restored)
            self._publisher.start_again(self._replica.engine, self._replica.position)
            self._restored = None
        elif self._replica.finish_expiry():
            self._publisher.start_again(self._replica.engine, self._replica.position)
        if self._replica.load_model():
            self._publisher.note_model()
        return applied

    def _publish(self) -> bool:
        if time.monotonic() < self._publish_at:
            return False
        publisher, worked = self._publisher, False
        with self._store_outage.ridden_out():
            publisher.shares.assign(self.assigned)
            publisher.take_shares(self._journal_end)
            worked = publisher.step()
            self._record_progress()
        if self._store_outage.ongoing:
            publisher.shares.lose_all()  # taking them again republishes whatever was missed
            self._publish_at = time.monotonic() + _RETRY_SECONDS
        return worked

    def _record_progress(self) -> None:
        waited = time.monotonic() - self._checked_at
        if waited < _PROGRESS_SECONDS / 10 or not self._publisher.shares.held.any():
            return
        completed, position = progress = (
            min(self._publisher.completed(), self._replica.settled),
            self._replica.position,
        )
        if waited > _CHECK_SECONDS or (
            progress != self._recorded and (completed == position or waited > _PROGRESS_SECONDS)
        ):
            self._publisher.shares.messages = self.messages
            self._survey()
            pulse = self._publisher.pulse
            pulse.time, pulse.events = now(), self._replica.counted
            self._publisher.shares.checkpoint(
                completed, layout.encode(self._replica.status()), layout.encode(pulse)
            )
            self._recorded, self._checked_at = progress, time.monotonic()
            metrics.UNPUBLISHED.set(self._publisher.unpublished)

    def _survey(self) -> None:
        if time.monotonic() > self._surveyed_at + _SURVEY_SECONDS:
            self._surveyed_at = time.monotonic()
            self._publisher.quality.survey(self._replica.engine)
            measure_memory("worker")

    def _repeat(self, activity: str, feed: Callable[[], None]) -> None:
        outage = Outage(activity)
        try:
            while not self._stopping.is_set():
                with outage.ridden_out():
                    feed()
                if outage.ongoing:
                    time.sleep(_RETRY_SECONDS)
        except Exception as error:
            self._failure = error

    def _journal_end(self) -> int:
        try:
            return self._journal.end()
        except Unavailable:
            return sys.maxsize

    def _read_journal(self) -> None:
        try:
            payloads = self._journal.read(self._read_through, 1.0)
        except Gap:
            return self._cross_gap()
        while payloads and not self._stopping.is_set():
            with suppress(queue.Full):
                self._payloads.put(payloads, timeout=1)
                self._read_through = payloads[-1][0]
                return self._wake.set()
        return None

    def _cross_gap(self) -> None:
        """Another worker trimmed the journal while this one was held up, so a snapshot covers the gap."""
        restored = self._restore_past(self._read_through)
        log.info("the journal has moved on, so this worker starts again from the newest snapshot")
        self._restored, self._read_through = restored, restored[1]
        while self._restored and not self._stopping.wait(_IDLE_SECONDS):
            pass

    def _take_question(self) -> None:
        if len(self._answerer.inbox) >= _MAX_QUESTIONS:
            time.sleep(_IDLE_SECONDS)
        elif question := next_question(self._store, layout.WORKERS_MAILBOX, 1.0):
            self._answerer.inbox.append(question)
            self._wake.set()
