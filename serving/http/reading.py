"""The calls that read lists and users."""

import asyncio
import random
import time
from bisect import bisect_left

from starlette.requests import Request
from starlette.responses import Response

from recsys.records.lists import list_query
from recsys.records.placements import Placements
from recsys.records.values import quoted
from serving import layout, questions
from serving.http.requests import (
    Problem,
    converted,
    json_response,
    read_parameters,
    take_id,
    take_position,
    take_timeout,
)
from serving.http.shapes import Latest
from serving.lookup.asker import Asker
from serving.lookup.lists import Lists
from serving.lookup.served import ServedLog
from serving.lookup.writer import JournalEnd


class Reading:
    def __init__(
        self,
        lists: Lists,
        asker: Asker,
        journal: JournalEnd,
        placements: Placements,
        served: ServedLog,
        latencies: list[int],
    ) -> None:
        self._lists = lists
        self._asker = asker
        self._journal = journal
        self._placements = placements
        self._served = served
        self._latencies = latencies

    async def list(self, kind: str, request: Request) -> Response:
        began, parameters = time.perf_counter(), await read_parameters(request)
        position, timeout = take_position(parameters, self._journal.id), take_timeout(parameters)
        try:
            query = list_query(kind, parameters)
            arm = self._placements.resolve(query)
        except ValueError as error:
            raise Problem(400, str(error)) from None
        if kind == "explain":
            subject = questions.List(query)
            return json_response(
                await self._asker.ask(layout.WORKERS_MAILBOX, subject, timeout, position or 0)
            )
        if position is None:
            answer = await self._lists.published(query, arm)
        else:
            answer = await self._lists.exact(query, position, timeout)
        answer.request = f"{random.getrandbits(64):016x}"
        if arm.variant:
            answer.variant = arm.variant
            if query.user is not None:
                answer.request += f".{arm.label}"
                self._served.add(query.user, arm.label)
        self._latencies[bisect_left(layout.SECONDS_BUCKETS, time.perf_counter() - began)] += 1
        return json_response(answer)

    async def latest(self, request: Request) -> Response:
        n = converted((await read_parameters(request, {"n"})).get("n", 20), Latest, "n must be from 1 to 100")
        return json_response(
            await self._asker.ask(layout.WORKERS_MAILBOX, questions.Latest(n), take_timeout({}))
        )

    async def user(self, request: Request) -> Response:
        parameters = await read_parameters(request, {"user", "after", "timeout"})
        user, timeout = take_id(parameters, "user"), take_timeout(parameters)
        position = take_position(parameters, self._journal.id) or await asyncio.to_thread(self._journal.end)
        profile = await self._asker.ask(layout.WORKERS_MAILBOX, questions.Profile(user), timeout, position)
        if profile == b"null":
            raise Problem(404, f"nothing is held about the user {quoted(user)}")
        return json_response(profile)
