"""Request and reply through the store's mailboxes, with deadlines."""

import asyncio
import itertools
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec

from recsys.errors import FreshrecError, Unavailable
from recsys.records.values import SECOND, now
from serving.layout import reply_mailbox
from serving.questions import Question, Reply, Subject
from serving.stores.store import Store

_MAX_WAITING = 2_000
_SILENT_SECONDS = 3.0
_LONGEST_PAUSE_SECONDS = 0.2


class TimedOut(FreshrecError):
    pass


class Refused(FreshrecError):
    """The question reached someone, who could not answer it."""


class Asker:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._mailbox = reply_mailbox(secrets.token_hex(8))
        self._poster = ThreadPoolExecutor(
            2, "questions"
        )  # its own, since an outage of Kafka ties up the rest
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Reply]] = {}
        self._asked = threading.Event()
        self._timed_out_at: dict[str, float] = {}
        threading.Thread(target=self._collect, name="replies", daemon=True).start()

    def is_answered(self, mailbox: str) -> bool:
        """False for a while after a time-out, so that optional questions do not each wait for nobody."""
        return time.monotonic() > self._timed_out_at.get(mailbox, -_SILENT_SECONDS) + _SILENT_SECONDS

    async def ask(self, mailbox: str, subject: Subject, timeout: float, position: int = 0) -> bytes:
        if len(self._waiting) >= _MAX_WAITING:
            raise Unavailable("too many calls are waiting for a worker")
        question = Question(
            next(self._numbers), self._mailbox, now() + int(timeout * SECOND), position, subject
        )
        self._waiting[question.id] = future = asyncio.get_running_loop().create_future()
        self._asked.set()
        try:
            async with asyncio.timeout(timeout):
                message = msgspec.msgpack.encode(question)
                await asyncio.wrap_future(self._poster.submit(self._store.post, mailbox, message))
                reply = await future
        except TimeoutError:
            if not position:  # otherwise the worker may only be behind
                self._timed_out_at[mailbox] = time.monotonic()
            raise TimedOut(f"no answer from the {mailbox} within {timeout:g} s: see /v1/status") from None
        finally:
            del self._waiting[question.id]
        self._timed_out_at.pop(mailbox, None)
        if reply.error:
            raise Refused(reply.error)
        return reply.answer

    def _collect(self) -> None:
        while self._asked.wait():
            self._asked.clear()
            asked_at = time.monotonic()
            while self._waiting and not self._asked.is_set():
                try:
                    message = self._store.collect(self._mailbox, 0.02)
                except Unavailable:
                    time.sleep(0.1)
                    continue
                if message:
                    reply = msgspec.msgpack.decode(message, type=Reply)
                    if future := self._waiting.get(reply.id):
                        future.get_loop().call_soon_threadsafe(_settle, future, reply)
                else:  # the embedded store polls, which would slow a long job such as training
                    self._asked.wait(min((time.monotonic() - asked_at) / 20, _LONGEST_PAUSE_SECONDS))


def _settle(future: asyncio.Future[Reply], reply: Reply) -> None:
    if not future.done():
        future.set_result(reply)
