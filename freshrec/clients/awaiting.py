"""The client for asyncio."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import wraps
from typing import Any, Concatenate, Self

import httpx

from freshrec.clients import calls
from freshrec.clients.batches import Batch
from freshrec.clients.connection import DEFAULT_URL, Connection, Outcome, Steps


def _method[**P, T](
    call: Callable[Concatenate[Connection, P], Steps[T]],
) -> Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]]:
    @wraps(call)
    async def method(self: AsyncClient, /, *arguments: P.args, **options: P.kwargs) -> T:
        steps = call(self, *arguments, **options)
        outcome: Outcome = None
        while True:
            try:
                step = steps.send(outcome)
                if isinstance(step, httpx.Request):
                    outcome = await self._http.send(step)
                else:
                    await asyncio.sleep(step)
            except httpx.HTTPError as error:
                outcome = error
            except StopIteration as end:
                return end.value

    return method


class AsyncClient(Connection):
    """`Client`'s methods, to be awaited."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        timeout: float = 30.0,
        *,
        key: str | None = None,
        retries: int = 3,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        super().__init__(url, timeout, key, retries)
        self._http = httpx.AsyncClient(transport=transport, **self._http_options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    send = _method(calls.send)
    send_items = _method(calls.send_items)
    send_users = _method(calls.send_users)
    write = _method(calls.write)
    erase = _method(calls.erase)
    merge = _method(calls.merge)
    recommend = _method(calls.recommend)
    candidates = _method(calls.candidates)
    similar = _method(calls.similar)
    trending = _method(calls.trending)
    rank = _method(calls.rank)
    explain = _method(calls.explain)
    user = _method(calls.user)
    status = _method(calls.status)
    wait = _method(calls.wait)
    train = _method(calls.train)
    models = _method(calls.models)
    rollback = _method(calls.rollback)
    experiments = _method(calls.experiments)
    rejects = _method(calls.rejects)
    retry_rejects = _method(calls.retry_rejects)
    sources = _method(calls.sources)
    available_items = _method(calls.available_items)
    verify = _method(calls.verify)

    @asynccontextmanager
    async def batch(self, seconds: float = 0.1) -> AsyncIterator[Batch]:
        """Events added to it are sent together by a task. Leaving sends the rest, or raises."""
        batch = Batch()

        async def keep_sending() -> None:
            while True:
                await asyncio.sleep(seconds)
                with batch.sending(patient=True) as events:
                    batch.note(await self.write("events", events, repeatable=True))

        task = asyncio.create_task(keep_sending())
        try:
            yield batch
        finally:
            task.cancel()
            await asyncio.wait([task])
            with batch.sending() as events:
                batch.note(await self.write("events", events, repeatable=True))
