"""The worker's loop. One thread owns the engine: it applies, answers and publishes in turn."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from recsys.config import EngineConfig
from serving import layout
from serving.questions import next_question
from serving.stores.store import Store
from streams import metrics
from streams.answering import Answerer
from streams.journals.journal import Journal
from streams.outages import Outage
from streams.publishing.publisher import Publisher
from streams.replica import Replica
from streams.shelf import Shelf
from streams.snapshots import Snapshotter

_APPLY_SECONDS = 0.1
_IDLE_SECONDS = 0.005
_RETRY_SECONDS = 0.25
_CHECK_SECONDS = 1.0  # between checks that the store still holds this worker's records
_PROGRESS_SECONDS = 0.25  # between records of progress while the stream is busy
_MAX_QUESTIONS = 2_000


class Loop:
    def __init__(
        self, journal: Journal, store: Store, shelf: Shelf, config: EngineConfig, snapshot_seconds: float
    ) -> None:
        self.assigned: frozenset[int] = frozenset()  # the shares to publish; any thread may set it
        self._journal = journal
        self._store = store
        self._replica = Replica(shelf, config)
        self._publisher = Publisher(self._replica.engine, store, journal.id, self._replica.position)
        self._answerer = Answerer(self._replica, store)
        self._snapshotter = Snapshotter(self._replica, shelf, journal, snapshot_seconds)
        self._payloads: queue.Queue[list[tuple[int, bytes]]] = queue.Queue(maxsize=4)
        self._read_through = self._replica.position
        self._caught_up = False
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._failure: Exception | None = None
        self._store_outage = Outage("publishing")
        self._publish_at = self._checked_at = 0.0
        self._recorded = (-2, -2)

    def run(self) -> None:
        feeders = {"reading the journal": self._read_journal, "taking questions": self._take_question}
        for activity, feed in feeders.items():
            threading.Thread(target=self._repeat, args=(activity, feed), name=activity, daemon=True).start()
        try:
            while not self._stopping.is_set():
                self._wake.clear()
                if not any([self._apply(), self._answerer.step(), self._publish()]):
                    self._wake.wait(_IDLE_SECONDS)
                if self._failure:
                    raise self._failure
                if layout.COMMON_SHARE in self.assigned:
                    self._snapshotter.step()
        finally:
            self._stopping.set()
        if layout.COMMON_SHARE in self.assigned:
            self._snapshotter.finish()

    def stop(self) -> None:
        self._stopping.set()

    def _apply(self) -> bool:
        end, applied = time.monotonic() + _APPLY_SECONDS, False
        while not self._payloads.empty() and time.monotonic() < end:
            payloads = [each for _ in range(self._payloads.qsize()) for each in self._payloads.get()]
            self._publisher.note(self._replica.apply(payloads), self._replica.position)
            applied = True
        if self._replica.load_model():
            self._publisher.note_model()
        return applied

    def _publish(self) -> bool:
        if time.monotonic() < self._publish_at:
            return False
        publisher, worked = self._publisher, False
        with self._store_outage.ridden_out():
            publisher.shares.assign(self.assigned)
            publisher.take_shares(self._caught_up and self._replica.position == self._read_through)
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
        completed, position = progress = self._publisher.completed(), self._replica.position
        if waited > _CHECK_SECONDS or (
            progress != self._recorded and (completed == position or waited > _PROGRESS_SECONDS)
        ):
            self._publisher.shares.checkpoint(completed, layout.encode(self._replica.status()))
            self._recorded, self._checked_at = progress, time.monotonic()
            metrics.UNPUBLISHED.set(self._publisher.unpublished)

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

    def _read_journal(self) -> None:
        if payloads := self._journal.read(self._read_through, 1.0):
            self._caught_up, self._read_through = False, payloads[-1][0]
            while not self._stopping.is_set():
                with suppress(queue.Full):
                    self._payloads.put(payloads, timeout=1)
                    break
            self._wake.set()
        elif not self._caught_up:
            self._caught_up = self._journal.end() == self._read_through

    def _take_question(self) -> None:
        if len(self._answerer.inbox) >= _MAX_QUESTIONS:
            time.sleep(_IDLE_SECONDS)
        elif question := next_question(self._store, layout.WORKERS_MAILBOX, 1.0):
            self._answerer.inbox.append(question)
            self._wake.set()
