"""The port that both journals implement. They move bytes, and raise Unavailable when they cannot.

A position counts payloads: the first is at 1, and 0 is before everything.
"""

from typing import Protocol

from recsys.errors import FreshrecError


class Gap(FreshrecError):
    def __init__(self, position: int) -> None:
        super().__init__(
            f"the journal does not hold what follows position {position}: "
            "start with the data directory that holds its snapshots"
        )


class Journal(Protocol):
    id: str  # differs for a journal that was made anew

    def append(self, payload: bytes) -> int:
        """The payload's position, once it is durable."""

    def read(self, after: int, timeout: float) -> list[tuple[int, bytes]]:
        """Some of the payloads that follow, in order. Waits up to `timeout` seconds; may raise Gap."""

    def end(self) -> int: ...

    def trim(self, through: int) -> None:
        """Drops the payloads up to and including that position."""

    def close(self) -> None: ...
