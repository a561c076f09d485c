"""The worker: a Faust service that runs the loop, on the shares that follow its intake's partitions."""

import asyncio
import signal
from collections.abc import Callable
from typing import Protocol

from mode import Service

from serving.layout import SHARES
from streams.loop import Loop
from streams.metrics import MESSAGES


class IntakeProcess(Protocol):
    def follow(self, hear: Callable[[list[int], int], None]) -> None:
        """Until it ends, keeps passing on its shares and how many more messages it has journaled."""

    def stop(self) -> None: ...


class Worker(Service):
    def __init__(self, engine_loop: Loop) -> None:
        super().__init__()
        self._engine_loop = engine_loop

    async def on_start(self) -> None:
        self.running = asyncio.ensure_future(asyncio.to_thread(self._engine_loop.run))

    async def on_stop(self) -> None:
        self._engine_loop.stop()
        await asyncio.wait([self.running])


async def run_worker(loop: Loop, intake: IntakeProcess | None, shared: bool) -> None:
    """Runs until a signal comes or something fails. Workers that share a journal divide the shares."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    if not shared:
        loop.assigned = frozenset(range(SHARES))

    def hear(shares: list[int], messages: int) -> None:
        if shared:
            loop.assigned = frozenset(shares)
        loop.messages += messages
        MESSAGES.inc(messages)

    async with (worker := Worker(loop)):
        worker.running.add_done_callback(lambda _: stop.set())
        if intake:
            following = asyncio.ensure_future(asyncio.to_thread(intake.follow, hear))
            following.add_done_callback(lambda _: stop.set())
            await stop.wait()
            intake.stop()
            await following
        await stop.wait()
    worker.running.result()
