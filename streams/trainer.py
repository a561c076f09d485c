"""The trainer: starts a run when one is due or asked for, and reports on it."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from recsys.errors import FreshrecError
from recsys.records.values import now
from serving import layout, questions
from serving.progress import PROGRESS_KEYS, Progress
from serving.questions import Question, next_question, send_reply
from serving.stores.store import Store
from streams import metrics
from streams.outages import Outage
from streams.schedule import TrainingConfig, is_due

Report = dict[str, Any]
_LOOK_SECONDS = 2.0
_AFTER_FAILURE_SECONDS = 300.0
_SWITCH_SECONDS = 30.0  # how long a report waits for the workers to take up its model
log = logging.getLogger(__name__)


class Trainer:
    def __init__(self, store: Store, journal: str, config: TrainingConfig, run: Callable[[], Report]) -> None:
        self._store = store
        self._journal = journal
        self._config = config
        self._run = run
        self._pool = ThreadPoolExecutor(1, "training")
        self._running: Future[None] | None = None
        self._asking: list[Question] = []
        self._last: Report | None = None
        self._look_at, self._events = 0.0, 0

    def serve(self, stop: threading.Event) -> None:
        outage = Outage("training")
        while not stop.is_set():
            with outage.ridden_out():
                self._step()
            if outage.ongoing:
                stop.wait(1)

    def _step(self) -> None:
        question = next_question(self._store, layout.TRAINER_MAILBOX, 0.25)
        if question and isinstance(question.subject, questions.Train):
            self._asking.append(question)
        elif question:
            send_reply(self._store, question)
        # Whoever asks during a run gets the next one, which has seen their events.
        if (self._running is None or self._running.done()) and (self._asking or self._is_due()):
            self._running, self._asking = self._pool.submit(self._train, self._asking), []

    def _progress(self) -> Progress:
        return Progress.read(self._store.get(PROGRESS_KEYS), self._journal)

    def _is_due(self) -> bool:
        if time.monotonic() < self._look_at:
            return False
        self._look_at = time.monotonic() + _LOOK_SECONDS
        status, before = self._progress().status, self._events
        self._events = status.events
        return is_due(self._config, status.events, before, self._last or status.training, now())

    def _train(self, asking: list[Question]) -> None:
        try:
            self._last = report = self._run()
        except FreshrecError as error:
            log.error("training failed: %s", error)
            metrics.TRAINING_RUNS["failed"].inc()
            if not asking:
                self._look_at = time.monotonic() + _AFTER_FAILURE_SECONDS
            for question in asking:
                send_reply(self._store, question, error=f"training failed: {error}")
            return
        log.info(
            "trained model %s on %d events in %.1f s", report["model"], report["events"], report["seconds"]
        )
        metrics.TRAINING_RUNS["done"].inc()
        metrics.TRAINING_SECONDS.set(report["seconds"])
        give_up_at = time.monotonic() + _SWITCH_SECONDS
        while (
            not (serving := self._progress().status.model == report["model"])
            and time.monotonic() < give_up_at
        ):
            time.sleep(0.05)
        for question in asking:
            send_reply(self._store, question, report | {"serving": serving})
