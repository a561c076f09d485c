"""An operator's calls, which a worker or the trainer answers at length."""

import asyncio
from collections.abc import AsyncIterator

import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from recsys.errors import FreshrecError, Unavailable
from serving import questions
from serving.http.requests import json_response, read_parameters
from serving.layout import TRAINER_MAILBOX, WORKERS_MAILBOX
from serving.lookup.asker import Asker, TimedOut
from serving.lookup.writer import JournalEnd

_LONG_CALL_SECONDS = 3600
_PING_SECONDS = 10
_PAGE_SECONDS = 60


class Operating:
    def __init__(self, asker: Asker, journal: JournalEnd) -> None:
        self._asker = asker
        self._journal = journal

    async def train(self, _request: Request) -> Response:
        return json_response(await self._ask(TRAINER_MAILBOX, questions.Train()))

    async def models(self, _request: Request) -> Response:
        return json_response(await self._ask(TRAINER_MAILBOX, questions.Models()))

    async def rollback(self, request: Request) -> Response:
        to = (await read_parameters(request, {"to"})).get("to")
        return json_response(await self._ask(TRAINER_MAILBOX, questions.Rollback(str(to) if to else None)))

    async def verify(self, _request: Request) -> Response:
        return json_response(await self._ask(WORKERS_MAILBOX, questions.Verify()))

    async def experiments(self, _request: Request) -> Response:
        return json_response(await self._ask(WORKERS_MAILBOX, questions.Experiments()))

    async def items(self, _request: Request) -> Response:
        return json_response(await self._ask(WORKERS_MAILBOX, questions.Items()))

    async def export(self, _request: Request) -> Response:
        first = await self._ask(WORKERS_MAILBOX, questions.Export())
        return StreamingResponse(self._pages(first), media_type="application/x-ndjson")

    async def _pages(self, answer: bytes) -> AsyncIterator[bytes]:
        """A line of JSON text names the part that the records after it belong to. The last is "end"."""
        while page := msgspec.json.decode(answer, type=questions.Page | None):
            yield msgspec.json.encode(page.part) + b"\n" + page.lines.encode()
            try:
                answer = await self._asker.ask(page.more, questions.Export(), _PAGE_SECONDS, position=1)
            except FreshrecError:
                return
        yield b'"end"\n'

    async def _ask(self, mailbox: str, subject: questions.Subject) -> bytes:
        try:  # make sure that someone is there before a long wait
            await self._asker.ask(mailbox, questions.Ping(), _PING_SECONDS)
        except TimedOut:
            role = mailbox.removesuffix("s")
            raise Unavailable(f"no {role} is running: start `freshrec {role}`") from None
        position = await asyncio.to_thread(self._journal.end)
        return await self._asker.ask(mailbox, subject, _LONG_CALL_SECONDS, position)
