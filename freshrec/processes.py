"""Child processes that cannot outlive their parent.

A child reads its settings from its standard input, which keeps secrets out of the process list, and
exits the moment that this pipe closes, however the parent ended.
"""

import logging
import os
import subprocess
import sys
import threading
import time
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


class Child:
    def __init__(self, role: str, settings: Settings) -> None:
        self.role = role
        command = [sys.executable, "-P", "-m", "freshrec.child", role]
        # In its own session, so that Ctrl-C reaches the parent alone, which then stops it in order.
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0, start_new_session=True)
        assert self.process.stdin
        self.process.stdin.write(msgspec.json.encode(settings) + b"\n")

    def result(self) -> Any:
        """Waits for the child to end. Raises its error, if it had one."""
        assert self.process.stdin and self.process.stdout
        with self.process.stdin, self.process.stdout:
            output, code = self.process.stdout.read(), self.process.wait()
        if not output:
            raise FreshrecError(f"the {self.role} process ended with code {code}")
        outcome = msgspec.json.decode(output, type=_Outcome)
        if outcome.error:
            raise FreshrecError(outcome.error)
        return outcome.result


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


def adopt() -> tuple[Settings, int]:
    """In a child: its settings, and the descriptor for its outcome. From now on it dies with its parent."""
    line = sys.stdin.buffer.readline()
    if not line:
        os._exit(1)
    outcome = os.dup(1)
    os.dup2(2, 1)  # whatever a library prints must not pass for the outcome

    def watch_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=watch_parent, name="parent", daemon=True).start()
    return msgspec.json.decode(line, type=Settings), outcome


def report(descriptor: int, result: Any = None, error: str | None = None) -> None:
    with suppress(BrokenPipeError), open(descriptor, "wb") as pipe:
        pipe.write(msgspec.json.encode(_Outcome(result, error)))
