"""Child processes that cannot outlive their parent.

A child reads its settings from its standard input, which keeps secrets out of the process list, and
exits the moment that this pipe closes, however the parent ended.
"""

import gc
import io
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from freshrec.settings import Settings
from recsys.errors import FreshrecError

_STOP_SECONDS = 60  # time for a large snapshot
_RESTART_SECONDS = 1
log = logging.getLogger(__name__)


class _Outcome(msgspec.Struct):
    result: Any = None
    error: str | None = None
    news: list[Any] | None = None  # if given, the child goes on


class Child:
    def __init__(self, role: str, settings: Settings) -> None:
        self.role = role
        command = [sys.executable, "-P", "-m", "freshrec.child", role]
        # In its own group, so that Ctrl-C reaches the parent alone, which then stops it in order. Not in its
        # own session: Linux may share the processor out by session, and then ignores the trainer's niceness.
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0, process_group=0)
        assert self.process.stdin
        self.process.stdin.write(msgspec.json.encode(settings) + b"\n")

    def result(self, hear: Callable[..., None] = lambda *_: None) -> Any:
        """Waits for the child to end, and hears what it tells meanwhile. Raises its error, if it had one."""
        assert self.process.stdin and self.process.stdout
        with self.process.stdin as answers, io.BufferedReader(self.process.stdout) as lines:  # type: ignore[type-var]
            for line in lines:
                if (outcome := msgspec.json.decode(line, type=_Outcome)).news is None:
                    self.process.wait()
                    if outcome.error:
                        raise FreshrecError(outcome.error)
                    return outcome.result
                hear(*outcome.news)
                with suppress(BrokenPipeError):
                    answers.write(b".")
            raise FreshrecError(f"the {self.role} process ended with code {self.process.wait()}")


class Supervised:
    """Keeps a role running. Until `restarting` is set, its first failure is final."""

    def __init__(self, role: str, settings: Settings) -> None:
        self.restarting = False
        self.failure: FreshrecError | None = None
        self._settings = settings
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._child = Child(role, settings)
        self._thread = threading.Thread(target=self._watch, name=role, daemon=True)
        self._thread.start()

    def signal_stop(self) -> None:
        with self._lock:
            self._stopping.set()
            self._child.process.terminate()

    def wait(self) -> None:
        self._thread.join(_STOP_SECONDS)
        self._child.process.kill()

    def _watch(self) -> None:
        while True:
            try:
                self._child.result()
                failure = FreshrecError("it was told to stop")
            except FreshrecError as error:
                failure = error
            if self._stopping.is_set():
                return
            if not self.restarting:
                self.failure = failure
                return
            log.error("restarting the %s: %s", self._child.role, failure)
            time.sleep(_RESTART_SECONDS)
            with self._lock:
                if self._stopping.is_set():
                    return
                self._child = Child(self._child.role, self._settings)


class Parent:
    """Made once, in a child, which from then on dies with its parent."""

    def __init__(self) -> None:
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # a terminal may stop a background group that logs
        if not (line := sys.stdin.buffer.readline()):
            os._exit(1)
        self.settings = msgspec.json.decode(line, type=Settings)
        self.has_answered = threading.Event()
        self._told_at: float | None = None  # the first time since its last answer
        self._pipe = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # whatever a library prints must not pass for the outcome
        threading.Thread(target=self._listen, name="parent", daemon=True).start()

    def tell(self, *news: Any) -> None:
        self._told_at = self._told_at or time.monotonic()
        self._send(_Outcome(news=list(news)))

    def unanswered_seconds(self) -> float:
        return time.monotonic() - (self._told_at or time.monotonic())

    def report(self, result: Any = None, error: str | None = None) -> None:
        self._send(_Outcome(result, error))

    def _send(self, outcome: _Outcome) -> None:
        with suppress(BrokenPipeError):
            self._pipe.write(msgspec.json.encode(outcome) + b"\n")
            self._pipe.flush()

    def _listen(self) -> None:
        while os.read(0, 1):
            self._told_at = None
            self.has_answered.set()
        os._exit(1)


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


def calm_collector() -> None:
    """Batches make many short-lived objects, and each full collection would walk every id."""
    gc.freeze()
    gc.set_threshold(100_000, 50, 1000)
