"""The calls that say how the service is doing."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from recsys.errors import FreshrecError, Unavailable
from serving.http.requests import Problem, json_response, read_parameters, take_position
from serving.http.shapes import Status
from serving.lookup.history import History, Point
from serving.lookup.writer import JournalEnd
from serving.progress import PROGRESS_KEYS, Progress
from serving.stores.store import Store

_PROBE_SECONDS = 3


class _Probe[Found]:
    """A blocking look at Kafka. Those who ask during one share the next, so an outage ties up one thread."""

    def __init__(self, look: Callable[[], Found]) -> None:
        self._look = look
        self._thread = ThreadPoolExecutor(1, "probe")
        self._next: asyncio.Future[Found | FreshrecError] | None = None

    async def __call__(self) -> Found:
        if (shared := self._next) is None:
            self._next = shared = asyncio.get_running_loop().create_future()
            self._thread.submit(self._run, shared)
        done, _ = await asyncio.wait([shared], timeout=_PROBE_SECONDS)
        found = shared.result() if done else Unavailable(f"the journal did not answer in {_PROBE_SECONDS} s")
        if isinstance(found, FreshrecError):
            raise Unavailable(str(found))
        return found

    def _run(self, shared: asyncio.Future[Found | FreshrecError]) -> None:
        self._next, found = None, None
        try:
            found = self._look()
        except FreshrecError as error:
            found = error  # type: ignore[assignment]
        shared.get_loop().call_soon_threadsafe(shared.set_result, found)  # type: ignore[arg-type]


class Charts(msgspec.Struct):
    points: list[Point]
    demo: bool


class Health:
    def __init__(
        self,
        store: Store,
        journal: JournalEnd,
        source_lag: Callable[[], int],
        history: History,
        is_demo: bool,
    ) -> None:
        self._store = store
        self._journal = journal
        self._history, self._is_demo = history, is_demo
        self._end = _Probe(journal.end)
        # Upstream first: an event on its way is then seen by one of the two lags.
        self._lags = _Probe(lambda: (source_lag(), journal.end()))

    async def status(self, request: Request) -> Response:
        position = take_position(await read_parameters(request, {"after"}), self._journal.id)
        try:
            (source_lag, end), problem = await self._lags(), None
        except Unavailable as error:
            source_lag, end, problem = None, None, str(error)
        progress = await self._progress()
        status = Status(
            **msgspec.structs.asdict(progress.status),
            lag=None if end is None else max(end - progress.completed, 0),
            source_lag=source_lag,
            workers=len(progress.workers),
            work=progress.workers,
            journal=self._journal.id,
            problem=problem,
        )
        if position is not None:
            status.published = progress.completed >= position
        return json_response(status)

    async def history(self, _request: Request) -> Response:
        return json_response(Charts(list(self._history.points), self._is_demo))

    async def ready(self, request: Request) -> Response:
        """It takes no key, so it names no address."""
        purpose = (await read_parameters(request, {"for"})).get("for", "all")
        if purpose not in ("all", "lookups"):
            raise Problem(400, "for must be all or lookups")
        try:
            progress = await self._progress()
        except Unavailable:
            raise Problem(503, "the store does not answer") from None
        if progress.completed < 0:
            raise Problem(503, "some lists have yet to be published")
        if purpose == "all":
            try:
                await self._end()
            except Unavailable:
                raise Problem(503, "the journal does not answer, so nothing can be written") from None
            if not progress.tended:
                raise Problem(503, "some lists have no live worker, so they are not kept current")
        return json_response({"ready": True})

    async def _progress(self) -> Progress:
        return Progress.read(await self._store.get_async(PROGRESS_KEYS), self._journal.id)
