"""The worker: a Faust service that runs the loop, beside the intake when there is a Kafka to read."""

import asyncio
import signal
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mode import Service

from recsys.errors import FreshrecError, Unavailable
from serving.layout import SHARES
from streams.journals.journal import Journal
from streams.loop import Loop

if TYPE_CHECKING:
    from streams.topics import Topics

_STOP_SECONDS = 3
_WATCH_SECONDS = 0.1


class Worker(Service):
    def __init__(self, engine_loop: Loop) -> None:
        super().__init__()
        self._engine_loop = engine_loop

    async def on_start(self) -> None:
        # Off the event loop, which must stay free for heartbeats and fetches.
        self.running = asyncio.ensure_future(asyncio.to_thread(self._engine_loop.run))

    async def on_stop(self) -> None:
        self._engine_loop.stop()
        await asyncio.wait([self.running])


async def run_worker(loop: Loop, journal: Journal, topics: "Topics | None", shared: bool) -> None:
    """Runs until a signal comes or something fails. Workers that share a journal divide the shares."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    if not shared:
        loop.assigned = frozenset(range(SHARES))
    worker = Worker(loop)
    async with worker:
        worker.running.add_done_callback(lambda _: stop.set())
        if topics:
            await _run_intake(loop, journal, topics, shared, stop)
        await stop.wait()
    worker.running.result()


async def _run_intake(
    loop: Loop, journal: Journal, topics: "Topics", shared: bool, stop: asyncio.Event
) -> None:
    from streams.intake import Intake  # an embedded worker starts sooner without Kafka's clients

    intake = Intake(topics, journal)
    app = intake.app

    unfollowed: set[int] | None = None  # the latest partitions, until the shares follow them

    async def follow_partitions(_app: Any, assigned: set[Any], **_: Any) -> None:
        nonlocal unfollowed
        unfollowed = {tp.partition for tp in assigned if tp.topic == topics.leading}

    if shared:
        app.on_partitions_assigned.connect(follow_partitions)  # type: ignore[arg-type]
    starting = asyncio.ensure_future(app.start())
    try:
        while not stop.is_set():
            if failure := intake.failure or app.failure() or (starting.done() and starting.exception()):
                raise FreshrecError(f"the intake stopped: {failure}") from failure
            if (ours := unfollowed) is not None:
                with suppress(Unavailable):  # the next round tries again
                    partitions = (await asyncio.to_thread(topics.cluster.describe, topics.leading))[1]
                    loop.assigned = frozenset(share for share in range(SHARES) if share % partitions in ours)
                    unfollowed = None if unfollowed is ours else unfollowed
            loop.messages = intake.messages
            await asyncio.sleep(_WATCH_SECONDS)
    finally:
        # Neither is needed for safety, and both would wait long for a broker that is gone.
        for farewell in (intake.commit, app.stop):
            with suppress(Exception):
                await asyncio.wait([asyncio.ensure_future(farewell())], timeout=_STOP_SECONDS)
