"""Joins concurrent reads into one round trip, and keeps the copy of the catalogue in step with it."""

import asyncio
from collections.abc import Sequence

from serving.layout import CATALOG_HEAD, Key
from serving.lookup.catalog import CatalogCopy
from serving.stores.store import Store

Values = dict[Key, bytes | None]


class Reader:
    def __init__(self, store: Store) -> None:
        self.catalog = CatalogCopy()
        self._store = store
        self._keys: Values = {}
        self._waiting: list[asyncio.Future[Values]] = []
        self._task: asyncio.Task[None] | None = None

    def read(self, keys: Sequence[Key]) -> asyncio.Future[Values]:
        """Values for at least these keys."""
        for key in keys:
            self._keys[key] = None
        loop = asyncio.get_running_loop()
        self._waiting.append(future := loop.create_future())
        if self._task is None:
            self._task = loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            # The head comes last, so that the catalogue is never older than the lists.
            keys, waiting = [*self._keys, CATALOG_HEAD], self._waiting
            self._keys, self._waiting = {}, []
            try:
                values = dict(zip(keys, await self._store.get_async(keys), strict=True))
                await self.catalog.follow(self._store, values[CATALOG_HEAD])
            except Exception as error:
                for future in waiting:
                    if not future.done():
                        future.set_exception(error)
            else:
                for future in waiting:
                    if not future.done():
                        future.set_result(values)
        self._task = None
