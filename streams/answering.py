"""Answers the questions that no published list can."""

import logging
import secrets
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from recsys.answering.explain import explain
from recsys.audit import Audit
from recsys.errors import Unavailable
from recsys.records.values import SECOND, now
from recsys.state.export import export_pages, latest_events, user_profile
from recsys.state.snapshot import Snapshot
from serving import questions
from serving.layout import reply_mailbox
from serving.questions import Question, next_question, send_reply
from serving.stores.store import Store
from streams.metrics import QUESTION_SECONDS
from streams.replica import Replica

_SLICE_SECONDS = 0.02
_CLOCK_SKEW = SECOND
_EXPORT_PATIENCE_SECONDS = 60
log = logging.getLogger(__name__)


class Answerer:
    def __init__(self, replica: Replica, store: Store) -> None:
        self.inbox: deque[Question] = deque()  # another thread appends
        self._replica = replica
        self._store = store
        self._audits = ThreadPoolExecutor(1, "audit")
        self._exports = ThreadPoolExecutor(2, "export")

    def step(self) -> bool:
        """Answers, for a bounded time, those whose position is reached. Returns whether it answered any."""
        end, answered = time.monotonic() + _SLICE_SECONDS, False
        for _ in range(len(self.inbox)):
            question = self.inbox.popleft()
            if now() > question.deadline + _CLOCK_SKEW:
                continue
            if question.position > self._replica.position:
                self.inbox.append(question)
                continue
            with QUESTION_SECONDS.time():
                self._answer(question)
            answered = True
            if time.monotonic() > end:
                break
        return answered

    def _answer(self, question: Question) -> None:
        match question.subject:
            case questions.List(query) if query.kind == "explain":
                self._reply(question, lambda: explain(self._replica.engine, query, now()))
            case questions.Experiments():
                self._reply(question, self._replica.state.experiments.report)
            case questions.List(query):
                self._reply(question, lambda: self._replica.engine.answer(query, now()))
            case questions.Profile(user):
                self._reply(question, lambda: user_profile(self._replica.state, user))
            case questions.Verify():
                self._audits.submit(self._reply, question, Audit(self._replica.state).run)
            case questions.Export():
                self._exports.submit(self._export, question, Snapshot.of(self._replica.state))
            case questions.Rejects(after):
                rejects = self._replica.state.rejects
                self._reply(question, rejects.summary if after is None else lambda: rejects.page(after))
            case questions.Latest(n):
                self._reply(question, lambda: latest_events(self._replica.state, n))
            case questions.Items():
                names, withdrawn = self._replica.state.items.names, self._replica.state.catalog.withdrawn
                self._reply(
                    question, lambda: [name for item, name in enumerate(names) if item not in withdrawn]
                )
            case _:
                self._reply(question, lambda: None)

    def _export(self, question: Question, snapshot: Snapshot) -> None:
        """Each page says where to ask for the next, so the reader sets the pace and one worker gives all."""
        mailbox = reply_mailbox(secrets.token_hex(8))
        for part, lines in export_pages(snapshot):
            send_reply(self._store, question, questions.Page(part, lines.decode(), mailbox))
            give_up_at = time.monotonic() + _EXPORT_PATIENCE_SECONDS
            while not (following := next_question(self._store, mailbox, 1)):
                if time.monotonic() > give_up_at:
                    return
            question = following
        send_reply(self._store, question)

    def _reply(self, question: Question, compute: Callable[[], Any]) -> None:
        with suppress(Unavailable):  # the asker times out
            try:
                answer = compute()
            except Exception as error:  # reading changes no state, so one bad question need not stop the rest
                log.exception("a question failed")
                send_reply(self._store, question, error=f"the worker could not answer: {error}")
            else:
                send_reply(self._store, question, answer)
