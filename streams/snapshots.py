"""When snapshots are taken, and the trimming of the journal behind them."""

import logging
import threading
import time

from recsys.errors import Unavailable
from recsys.state.snapshot import Snapshot
from streams.journals.journal import Journal
from streams.replica import Replica
from streams.shelf import Shelf

log = logging.getLogger(__name__)


class Snapshotter:
    def __init__(self, replica: Replica, shelf: Shelf, journal: Journal, interval_seconds: float) -> None:
        self._replica = replica
        self._shelf = shelf
        self._journal = journal
        self._interval = interval_seconds
        self._saved_position = replica.position
        self._started_at = time.monotonic()
        self._thread = threading.Thread()

    def step(self) -> None:
        if time.monotonic() > self._started_at + self._interval and not self._thread.is_alive():
            self._start(trim=True)

    def finish(self) -> None:
        """Takes a last one, so that the next start has nothing to replay."""
        self._join()
        self._start(trim=False)  # stopping should not wait for a journal that may be gone already
        self._join()

    def _join(self) -> None:
        if self._thread.is_alive():
            self._thread.join()

    def _start(self, trim: bool) -> None:
        if self._replica.position > self._saved_position:
            self._started_at = time.monotonic()
            arguments = Snapshot.of(self._replica.state), self._replica.position, trim
            self._thread = threading.Thread(target=self._save, args=arguments, name="snapshot")
            self._thread.start()

    def _save(self, snapshot: Snapshot, position: int, trim: bool) -> None:
        try:
            unneeded = self._shelf.save_snapshot(snapshot, position)
            self._saved_position = position
            if trim and unneeded:
                self._journal.trim(unneeded)
        except Unavailable as error:
            log.warning("%s", error)
