"""Holds a job to a share of the time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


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
