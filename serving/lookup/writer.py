"""Appends requests to the journal. Those that arrive during one append share the next."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Protocol

from recsys.errors import Unavailable
from recsys.records.entries import Batch, encode_entries

_APPEND_BYTES = 1024 * 1024
_GATHER_SECONDS = 0.002
_MAX_QUEUED_BYTES = 64 * 1024 * 1024


class JournalEnd(Protocol):
    """As much of the journal as a lookup process needs."""

    id: str

    def append(self, payload: bytes) -> int: ...

    def end(self) -> int: ...


class _Queued(NamedTuple):
    batch: Batch
    size: int
    done: asyncio.Future[int]


class Writer:
    def __init__(self, append: Callable[[bytes], int]) -> None:
        self._append = append
        self._queue: deque[_Queued] = deque()
        self._queued_bytes = 0
        self._task: asyncio.Task[None] | None = None
        self._expected, self._gathered = 0, asyncio.Event()

    def write(self, batch: Batch, size: int) -> asyncio.Future[int]:
        """The batch's position, once it is durable."""
        if self._queued_bytes > _MAX_QUEUED_BYTES:
            raise Unavailable("writes are arriving faster than the journal takes them")
        loop = asyncio.get_running_loop()
        self._queue.append(queued := _Queued(batch, size, loop.create_future()))
        self._queued_bytes += size
        if len(self._queue) == self._expected:
            self._gathered.set()
        if self._task is None:
            self._task = loop.create_task(self._drain())
        return queued.done

    async def _drain(self) -> None:
        while self._queue:
            group = [self._queue.popleft()]
            size = group[0].size
            while self._queue and size + self._queue[0].size <= _APPEND_BYTES:
                group.append(self._queue.popleft())
                size += group[-1].size
            try:
                position = await asyncio.to_thread(
                    self._append, encode_entries([each.batch for each in group])
                )
            except Exception as error:
                # Those still queued fail too, or each would wait out a time-out of its own.
                for each in [*group, *self._queue]:
                    if not each.done.done():
                        each.done.set_exception(error)
                self._queue.clear()
                self._queued_bytes = 0
            else:
                self._queued_bytes -= size
                for each in group:
                    if not each.done.done():
                        each.done.set_result(position)
                if len(group) + len(self._queue) > 2 and self._queued_bytes < _APPEND_BYTES // 16:
                    await self._gather(len(group))
        self._task = None

    async def _gather(self, answered: int) -> None:
        """Busy senders come straight back. An append costs as much as ten small requests, so it waits."""
        self._expected = len(self._queue) + answered
        self._gathered.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(_GATHER_SECONDS):
                await self._gathered.wait()
