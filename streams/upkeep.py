"""One worker's periodic chores, off its loop: a snapshot, trimming the journal behind it, and expiry."""

import logging
import threading
import time

from recsys.errors import Unavailable
from recsys.records.entries import Expiry, encode_entries
from recsys.records.values import HOUR, now
from recsys.state.retention import kept
from recsys.state.snapshot import Snapshot
from serving.stores.store import Store
from streams.journals.journal import Journal
from streams.replica import Replica
from streams.schedule import RetentionConfig, UpkeepConfig
from streams.shelf import Shelf

_DAY = 24 * HOUR
_WORTH_REBUILDING = 0.1  # of the log

log = logging.getLogger(__name__)


class Upkeep:
    def __init__(
        self, replica: Replica, shelf: Shelf, journal: Journal, store: Store, config: UpkeepConfig
    ) -> None:
        self._replica = replica
        self._shelf = shelf
        self._journal = journal
        self._store = store
        self._config = config
        self._saved_position = replica.position
        self._nudged_at = self._expiry_at = 0  # the positions of its own entries
        self._started_at = time.monotonic()
        self._thread = threading.Thread()

    def step(self) -> None:
        if (
            time.monotonic() > self._started_at + self._config.snapshot_seconds
            and not self._thread.is_alive()
        ):
            self._start(whole=True)

    def finish(self) -> None:
        """Takes a last snapshot, so that the next start has nothing to replay."""
        self._join()
        self._start(whole=False)  # stopping should not wait for a journal that may be gone already
        self._join()

    def _join(self) -> None:
        if self._thread.is_alive():
            self._thread.join()

    def _start(self, whole: bool) -> None:
        replica = self._replica
        if replica.settled == replica.position >= self._expiry_at:
            self._started_at = time.monotonic()
            arguments = Snapshot.of(replica.state), replica.position, whole
            self._thread = threading.Thread(target=self._run, args=arguments, name="upkeep")
            self._thread.start()

    def _run(self, snapshot: Snapshot, position: int, whole: bool) -> None:
        try:
            if position > self._saved_position:
                unneeded = self._shelf.save_snapshot(snapshot, position)
                if whole and unneeded:
                    self._journal.trim(unneeded)
                self._saved_position = position
            if not whole:
                return
            if expiry := due_expiry(snapshot, self._config.retention, now()):
                self._expiry_at = self._journal.append(encode_entries([expiry]))
            elif snapshot.facts.erased and position != self._nudged_at:
                # Erased data goes with the second snapshot after it, which a silent stream would never bring.
                self._nudged_at = position + 1
                self._journal.append(encode_entries([]))
            if snapshot.facts.erased:
                self._store.scrub()
        except Unavailable as error:
            log.warning("%s", error)


def due_expiry(snapshot: Snapshot, config: RetentionConfig, time: int) -> Expiry | None:
    """An expiry recounts everything, so it waits for a tenth of the log, a day, or a tenth of the period."""
    period = int(config.days * _DAY)
    expiry = Expiry(time, max(time - period, 0), config.events_per_user)
    events, users = kept(snapshot, expiry)
    dropped = len(events) - events.sum()
    undated = len(events) > 0 and snapshot.events[:1]["arrived"][0] == 0
    is_overdue = time - snapshot.facts.expired_at > min(_DAY, period // 10)
    if dropped > _WORTH_REBUILDING * len(events):
        return expiry
    lapsed = (~events & ~snapshot.dead).any() or len(snapshot.users) - len(snapshot.forgotten) > users.sum()
    return expiry if is_overdue and (lapsed or undated) else None
