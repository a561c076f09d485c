"""Holds a job to a share of the time, or to times when the machine has room for it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

_WATCHED_SECONDS = 0.5
_SPARE_CORES = 0.75


class Duty:
    def __init__(self) -> None:
        self._ended = 0.0
        self._took = 0.0

    def is_due(self, share: float) -> bool:
        return time.monotonic() >= self._ended + self._took * (1 / share - 1)

    @contextmanager
    def running(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self._ended = time.monotonic()
            self._took = self._ended - start


class Headroom:
    def __init__(self) -> None:
        self._looked_at, self._idle_seconds = time.monotonic(), _idle_seconds()
        self._is_ample = True

    def is_ample(self) -> bool:
        """Whether most of a core has been idle lately. Training, or a flood of lookups, leaves none."""
        if (passed := time.monotonic() - self._looked_at) > _WATCHED_SECONDS:
            before, self._idle_seconds = self._idle_seconds, _idle_seconds()
            self._is_ample = self._idle_seconds - before > _SPARE_CORES * passed
            self._looked_at += passed
        return self._is_ample


def _idle_seconds() -> float:
    return psutil.cpu_times().idle
