"""The trainer: starts a run when one is due or asked for, activates what was promoted, and rolls back."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from recsys.errors import FreshrecError, Unavailable
from recsys.records.entries import Activation, encode_entries
from recsys.records.values import iso, now, quoted
from serving import layout, questions
from serving.layout import WorkerStatus
from serving.meters import measure_memory
from serving.progress import PROGRESS_KEYS, Progress
from serving.questions import Question, next_question, send_reply
from serving.stores.store import Store
from streams import trainer_metrics as metrics
from streams.journals.journal import Journal
from streams.outages import Outage
from streams.reports import Report, Reports
from streams.schedule import TrainingConfig, is_due, must_forget

BLEND = "blend"  # names the absence of a model
_LOOK_SECONDS = 2.0
_AFTER_FAILURE_SECONDS = 300.0
_SWITCH_SECONDS = 30.0  # how long a reply waits for the workers to take up its model
log = logging.getLogger(__name__)


class Trainer:
    def __init__(
        self,
        store: Store,
        journal: Journal,
        reports: Reports,
        config: TrainingConfig,
        run: Callable[[bool], Report],
    ) -> None:
        self._store = store
        self._journal = journal
        self._reports = reports
        self._config = config
        self._run = run
        self._pool = ThreadPoolExecutor(1, "training")
        self._running: Future[None] | None = None
        self._asking: list[Question] = []
        self._last = next((report for report in reversed(reports.all()) if "error" not in report), None)
        self._look_at, self._events = 0.0, 0

    def serve(self, stop: threading.Event) -> None:
        outage = Outage("training")
        while not stop.is_set():
            with outage.ridden_out():
                self._step()
            if outage.ongoing:
                stop.wait(1)

    def _step(self) -> None:
        if question := next_question(self._store, layout.TRAINER_MAILBOX, 0.25):
            self._take(question)
        # Whoever asks during a run gets the next one, which has seen their events.
        if (self._running is None or self._running.done()) and (self._asking or self._is_due()):
            self._running, self._asking = self._pool.submit(self._train, self._asking), []

    def _take(self, question: Question) -> None:
        if now() > question.deadline:
            return
        match question.subject:
            case questions.Train():
                self._asking.append(question)
            case questions.Models():
                send_reply(
                    self._store, question, {"serving": self._status().model, "runs": self._reports.all()}
                )
            case questions.Rollback(to):
                try:
                    send_reply(self._store, question, self._roll_back(to))
                except FreshrecError as error:
                    send_reply(self._store, question, error=str(error))
            case _:
                send_reply(self._store, question)

    def _status(self) -> WorkerStatus:
        return Progress.read(self._store.get(PROGRESS_KEYS), self._journal.id).status

    def _is_due(self) -> bool:
        if time.monotonic() < self._look_at:
            return False
        self._look_at = time.monotonic() + _LOOK_SECONDS
        measure_memory("trainer")
        before, self._events = self._events, self._status().events
        return is_due(self._config, self._events, before, self._last, now()) or self._must_forget()

    def _must_forget(self) -> bool:
        erasures = self._status().erasures
        return erasures > 0 and must_forget(self._config, erasures, self._reports.all(), now())

    def _train(self, asking: list[Question]) -> None:
        started = time.monotonic()
        try:
            afresh = self._must_forget()
            report = self._run(afresh)
            report |= {"time": _time(), "seconds": round(time.monotonic() - started, 1)}
            self._reports.add(report)
            self._last = report
            serving = report["promoted"] and self._activate(
                Activation(report["model"], report["previous"], report)
            )
            if afresh and (
                serving
                or (not report["promoted"] and self._activate(Activation(None, report["previous"], {})))
            ):
                self._reports.keep_only_model(report["model"])
        except FreshrecError as error:
            self._fail(asking, f"training failed: {error}")
            return
        verdict = (
            f"model {report['model']} is promoted" if report["promoted"] else "it is worse, and is dropped"
        )
        log.info("trained on %d events in %.1f s: %s", report["events"], report["seconds"], verdict)
        metrics.RUNS["promoted" if report["promoted"] else "worse"].inc()
        metrics.SECONDS.set(report["seconds"])
        for question in asking:
            send_reply(self._store, question, report | {"serving": serving})

    def _fail(self, asking: list[Question], error: str) -> None:
        log.error("%s", error)
        metrics.RUNS["failed"].inc()
        if not asking:
            self._look_at = time.monotonic() + _AFTER_FAILURE_SECONDS
        for question in asking:
            send_reply(self._store, question, error=error)
        with suppress(Unavailable):  # a full disk may be why it failed
            self._reports.add({"model": None, "promoted": False, "time": _time(), "error": error})

    def _roll_back(self, to: str | None) -> Report:
        """To the named model or, by default, to the one that the active model replaced."""
        active = self._status().training or {}
        if to is None and not active.get("model"):
            raise FreshrecError("no model is active, so there is nothing to roll back")
        to = to or active["previous"] or BLEND
        stored = {report["model"]: report for report in self._reports.all() if report["stored"]}
        if to != BLEND and to not in stored:
            raise FreshrecError(
                f"the model {quoted(to)} is not stored: `freshrec models` lists those that are"
            )
        report = stored.get(to, {"model": None})
        serving = self._activate(Activation(report["model"], active.get("model"), report))
        return {"model": report["model"], "previous": active.get("model"), "serving": serving}

    def _activate(self, activation: Activation) -> bool:
        """Returns whether the workers took it up in time."""
        self._journal.append(encode_entries([activation]))
        give_up_at = time.monotonic() + _SWITCH_SECONDS
        while not (serving := self._status().model == activation.model) and time.monotonic() < give_up_at:
            time.sleep(0.05)
        return serving


def _time() -> str:
    return iso(now() // 1000 * 1000)
