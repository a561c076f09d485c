"""Both ends of a worker's intake, which has a process of its own so that it never holds the engine's GIL."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from freshrec.backends import Backends
from freshrec.processes import Child, Parent, calm_collector, stop_on_signals
from freshrec.settings import Settings
from recsys.errors import FreshrecError

_SILENCE_SECONDS = 6  # after which a frozen worker's partitions go to the others


class IntakeChild:
    """It loads meanwhile, and joins the consumer group only once it is followed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._child = Child("intake", settings)
        self._lock = threading.Lock()
        self._is_stopping = False

    def follow(self, hear: Callable[[list[int], int], None]) -> None:
        try:
            while self._child.result(hear):  # this worker was frozen
                hear([], 0)
                with self._lock:
                    if self._is_stopping:
                        return
                    self._child = Child("intake", self._settings)
        except FreshrecError:
            if not self._is_stopping:
                raise

    def stop(self) -> None:
        with self._lock:
            self._is_stopping = True
            self._child.process.terminate()


def intake(parent: Parent) -> bool:
    """Returns whether it ended only because its worker had fallen silent."""
    import uvloop

    from streams.membership import run_intake

    # Its threads wake each other thousands of times a second, and would otherwise interrupt the ranking.
    with suppress(AttributeError, OSError):  # only Linux offers it
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    backends = Backends(parent.settings)
    topics, journal = backends.topics, backends.journal
    assert topics
    parent.tell([], 0)
    parent.has_answered.wait()
    stop = stop_on_signals()

    def tell(shares: list[int], messages: int) -> bool:
        parent.tell(shares, messages)
        return not stop.is_set() and parent.unanswered_seconds() < _SILENCE_SECONDS

    calm_collector()
    # Not uvloop.run, which at the end would wait for tasks that Faust leaves behind.
    uvloop.new_event_loop().run_until_complete(run_intake(topics, journal, tell))
    return not stop.is_set()
