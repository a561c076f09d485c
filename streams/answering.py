"""Answers the questions that no published list can."""

import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from recsys.audit import Audit
from recsys.errors import Unavailable
from recsys.records.values import SECOND, now
from recsys.state.profile import user_profile
from serving import questions
from serving.questions import Question, send_reply
from serving.stores.store import Store
from streams.metrics import QUESTION_SECONDS
from streams.replica import Replica

_SLICE_SECONDS = 0.02
_CLOCK_SKEW = SECOND
log = logging.getLogger(__name__)


class Answerer:
    def __init__(self, replica: Replica, store: Store) -> None:
        self.inbox: deque[Question] = deque()  # another thread appends
        self._replica = replica
        self._store = store
        self._audits = ThreadPoolExecutor(1, "audit")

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
            case questions.List(query):
                self._reply(question, lambda: self._replica.engine.answer(query, now()))
            case questions.Profile(user):
                self._reply(question, lambda: user_profile(self._replica.state, user))
            case questions.Verify():
                self._audits.submit(self._reply, question, Audit(self._replica.state).run)
            case _:
                self._reply(question, lambda: None)

    def _reply(self, question: Question, compute: Callable[[], Any]) -> None:
        with suppress(Unavailable):  # the asker times out
            try:
                answer = compute()
            except Exception as error:  # reading changes no state, so one bad question need not stop the rest
                log.exception("a question failed")
                send_reply(self._store, question, error=f"the worker could not answer: {error}")
            else:
                send_reply(self._store, question, answer)
