"""Runs the intake as a member of the consumer group, and says which shares its partitions stand for."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from recsys.errors import FreshrecError, Unavailable
from serving.layout import SHARES
from streams.intake import Intake
from streams.journals.journal import Journal
from streams.topics import Topics

_STOP_SECONDS = 3
_WATCH_SECONDS = 0.1


async def run_intake(topics: Topics, journal: Journal, tell: Callable[[list[int], int], bool]) -> None:
    """`tell` gets the shares and the messages journaled since its last call, and says whether to go on."""
    intake = Intake(topics, journal)
    app, shares, told = intake.app, list[int](), 0
    unfollowed: set[int] | None = None  # the latest partitions, until the shares follow them

    async def follow_partitions(_app: Any, assigned: set[Any], **_: Any) -> None:
        nonlocal unfollowed
        unfollowed = {tp.partition for tp in assigned if tp.topic == topics.leading}

    app.on_partitions_assigned.connect(follow_partitions)  # type: ignore[arg-type]
    starting = asyncio.ensure_future(app.start())
    try:
        while tell(shares, (messages := intake.messages) - told):
            told = messages
            await asyncio.sleep(_WATCH_SECONDS)
            if failure := intake.failure or app.failure() or (starting.done() and starting.exception()):
                raise FreshrecError(f"the intake stopped: {failure}") from failure
            if (ours := unfollowed) is not None:
                with suppress(Unavailable):  # the next round tries again
                    partitions = (await asyncio.to_thread(topics.cluster.describe, topics.leading))[1]
                    shares = [share for share in range(SHARES) if share % partitions in ours]
                    unfollowed = None if unfollowed is ours else unfollowed
    finally:
        # Neither is needed for safety, and both would wait long for a broker that is gone.
        for farewell in (intake.commit, app.stop):
            with suppress(Exception):
                await asyncio.wait([asyncio.ensure_future(farewell())], timeout=_STOP_SECONDS)
