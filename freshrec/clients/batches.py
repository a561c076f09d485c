"""Events that wait to be sent together."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from freshrec.clients.bodies import Record, with_ids
from freshrec.clients.results import Receipt, ServiceError
from freshrec.encoding import to_json
from recsys.errors import FreshrecError

MAX_WAITING = 100_000


class Batch:
    def __init__(self) -> None:
        self.receipt: Receipt | None = None  # of the latest that were sent
        self._waiting: list[bytes] = []
        self._failure: ServiceError | None = None

    def add(self, event: Record) -> None:
        """Returns at once."""
        if len(self._waiting) >= MAX_WAITING:
            raise FreshrecError(
                f"{MAX_WAITING:,} events are waiting to be sent: {self._failure or 'they come too fast'}"
            )
        self._waiting += map(to_json, with_ids([event]))

    @contextmanager
    def sending(self, patient: bool = False) -> Iterator[list[bytes]]:
        """They stay until they are acknowledged."""
        events = self._waiting.copy()
        try:
            yield events
        except ServiceError as error:
            self._failure = error
            if not patient:
                raise
        else:
            del self._waiting[: len(events)]

    def note(self, receipt: Receipt) -> None:
        self.receipt = receipt or self.receipt
        if receipt.rejected:
            warnings.warn(
                f"{len(receipt.rejected):,} events were rejected; the first: {receipt.rejected[0].reason}",
                stacklevel=2,
            )
