"""Counts the lists that each user is served in an experiment, and journals the counts once a second."""

import asyncio
from collections import Counter

from recsys.errors import FreshrecError
from recsys.records.entries import Batch
from recsys.records.values import now
from serving.lookup.writer import Writer

_SECONDS = 1.0
_MAX_WAITING = 200_000  # users; during a longer outage of the journal, more are not counted
_AT_ONCE = 20_000


class ServedLog:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._counts: Counter[tuple[str, str]] = Counter()
        self._task: asyncio.Task[None] | None = None

    def add(self, user: str, arm: str) -> None:
        if len(self._counts) < _MAX_WAITING:
            self._counts[user, arm] += 1
        if self._task is None:
            self._task = asyncio.get_running_loop().create_task(self._keep_writing())

    async def _keep_writing(self) -> None:
        while self._counts:
            await asyncio.sleep(_SECONDS)
            waiting, self._counts = [(*key, count) for key, count in self._counts.items()], Counter()
            for first in range(0, len(waiting), _AT_ONCE):
                served = waiting[first : first + _AT_ONCE]
                try:
                    await self._writer.write(
                        Batch(now(), served=served), sum(len(each[0]) + 60 for each in served)
                    )
                except FreshrecError:
                    self._counts.update({(user, arm): count for user, arm, count in waiting[first:]})
                    break
        self._task = None
