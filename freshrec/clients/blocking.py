"""The client for ordinary code."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import wraps
from typing import Concatenate, Self

import httpx

from freshrec.clients import calls
from freshrec.clients.batches import Batch
from freshrec.clients.connection import DEFAULT_URL, Connection, Outcome, Steps, read


def _method[**P, T](
    call: Callable[Concatenate[Connection, P], Steps[T]],
) -> Callable[Concatenate[Client, P], T]:
    @wraps(call)
    def method(self: Client, /, *arguments: P.args, **options: P.kwargs) -> T:
        steps = call(self, *arguments, **options)
        outcome: Outcome = None
        while True:
            try:
                step = steps.send(outcome)
                if isinstance(step, httpx.Request):
                    outcome = self._http.send(step)
                else:
                    time.sleep(step)
            except httpx.HTTPError as error:
                outcome = error
            except StopIteration as end:
                return end.value

    return method


class Client(Connection):
    """Sends records to a service and asks it for lists. Threads may share one."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        timeout: float = 30.0,
        *,
        key: str | None = None,
        retries: int = 3,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        super().__init__(url, timeout, key, retries)
        self._http = httpx.Client(transport=transport, **self._http_options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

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

    @contextmanager
    def batch(self, seconds: float = 0.1) -> Iterator[Batch]:
        """Events added to it are sent together by a thread. Leaving sends the rest, or raises."""
        batch, done = Batch(), threading.Event()

        def keep_sending() -> None:
            while not done.wait(seconds):
                with batch.sending(patient=True) as events:
                    batch.note(self.write("events", events, repeatable=True))

        (thread := threading.Thread(target=keep_sending, name="freshrec batch", daemon=True)).start()
        try:
            yield batch
        finally:
            done.set()
            thread.join()
            with batch.sending() as events:
                batch.note(self.write("events", events, repeatable=True))

    def export(self) -> Iterator[bytes]:
        """The lines of `GET /v1/export`."""
        request, rest = self._request("GET", "/v1/export", calls.LONG_CALL_SECONDS), b""
        try:
            with closing(self._http.send(request, stream=True)) as response:
                if not response.is_success:
                    response.read()
                    read(response, dict)
                for chunk in response.iter_bytes():
                    *lines, rest = (rest + chunk).split(b"\n")
                    yield from lines
        except httpx.HTTPError as error:
            raise self._failure(error, request) from None
