"""The port that both stores implement. They move bytes, and raise Unavailable when they cannot."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from serving.layout import Key

MAILBOX_SIZE = 10_000  # beyond which the oldest messages are dropped
MAILBOX_SECONDS = 120  # after which a mailbox that nobody posts to may be emptied
Outcome = Callable[[], list[bool]]  # waits for a write, and says whether each chunk was written


class Chunk(NamedTuple):
    """Writes to one share, made only if its record is still `expected`."""

    share: int
    expected: bytes | None
    record: bytes
    values: Mapping[bytes, bytes]  # an empty one deletes its field
    clear: bool = False  # first remove all that the share holds


class Store(Protocol):
    def get(self, keys: Sequence[Key]) -> list[bytes | None]: ...

    async def get_async(self, keys: Sequence[Key]) -> list[bytes | None]: ...

    def write(self, chunks: Sequence[Chunk]) -> Outcome:
        """A chunk is written whole or not at all. Call the outcome once, before writing again."""

    def fields(self, share: int) -> list[bytes]: ...

    def scrub(self) -> None:
        """Leaves no copy of what was deleted in the store's own files, as far as it can."""

    def post(self, mailbox: str, message: bytes) -> None: ...

    def collect(self, mailbox: str, timeout: float) -> bytes | None:
        """Takes the oldest message, waiting for one up to `timeout` seconds."""
