"""One method for each call."""

import asyncio
import random
from collections.abc import Callable, Collection
from typing import Any

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import Request
from starlette.responses import Response

from recsys.errors import FreshrecError, Unavailable
from recsys.records.lists import list_query
from recsys.records.parsing import BatchBuilder, Kind, TooLarge, split_records
from recsys.records.types import unknown_type_warning
from recsys.records.values import now, parse_id, quoted
from serving import layout, questions
from serving.http.requests import Problem, read_body, read_parameters, take_timeout
from serving.lookup.asker import Asker, TimedOut
from serving.lookup.lists import Lists
from serving.lookup.metrics import exposition
from serving.lookup.reader import Reader
from serving.lookup.receipts import position_of, receipt
from serving.lookup.writer import JournalEnd, Writer
from serving.progress import PROGRESS_KEYS, Progress
from serving.stores.store import Store

_LONG_CALL_SECONDS = 3600
_PING_SECONDS = 10
_SHOWN_WARNINGS = 10
_encode = msgspec.json.Encoder().encode


def json_response(content: Any, status: int = 200) -> Response:
    return Response(
        content if isinstance(content, bytes) else _encode(content), status, None, "application/json"
    )


class Endpoints:
    def __init__(
        self, store: Store, journal: JournalEnd, source_lag: Callable[[], int], known_types: Collection[str]
    ) -> None:
        self._store = store
        self._journal = journal
        self._source_lag = source_lag
        self._known_types = known_types
        self._asker = Asker(store)
        self._lists = Lists(Reader(store), self._asker)
        self._writer = Writer(journal.append)

    async def list(self, kind: str, request: Request) -> Response:
        parameters = await read_parameters(request)
        position, timeout = self._take_position(parameters), take_timeout(parameters)
        try:
            query = list_query(kind, parameters)
        except ValueError as error:
            raise Problem(400, str(error)) from None
        if position is None:
            answer = await self._lists.published(query)
        else:
            answer = await self._lists.exact(query, position, timeout)
        answer.request = f"{random.getrandbits(64):016x}"
        return json_response(answer)

    async def write(self, kind: Kind, request: Request) -> Response:
        body = await read_body(request)
        try:
            records = split_records(body)
        except TooLarge as error:
            raise Problem(413, str(error)) from None
        builder = BatchBuilder(kind, arrival := now())
        builder.add_records(records, arrival)
        batch = builder.batch
        position = await self._writer.write(batch, len(body) + builder.reject_bytes)
        unknown = sorted(set(batch.events.types).difference(self._known_types))
        reply = {
            "accepted": batch.accepted,
            "rejected": [{"index": reject.index, "reason": reject.reason} for reject in batch.rejects],
            "receipt": receipt(self._journal.id, position),
            "warnings": [unknown_type_warning(name) for name in unknown[:_SHOWN_WARNINGS]],
        }
        if not records:
            reply["warnings"] = ["the body holds no records"]
        return json_response(reply, 202 if batch.accepted else 422)

    async def user(self, request: Request) -> Response:
        parameters = await read_parameters(request, {"user", "after", "timeout"})
        try:
            user = parse_id(parameters.get("user"), "user")
        except ValueError as error:
            raise Problem(400, str(error)) from None
        position = self._take_position(parameters) or await asyncio.to_thread(self._journal.end)
        subject, timeout = questions.Profile(user), take_timeout(parameters)
        profile = await self._asker.ask(layout.WORKERS_MAILBOX, subject, timeout, position)
        if profile == b"null":
            raise Problem(404, f"nothing is held about the user {quoted(user)}")
        return json_response(profile)

    async def status(self, request: Request) -> Response:
        position = self._take_position(await read_parameters(request, {"after"}))
        # Upstream first: an event on its way is then seen by one of the two lags.
        try:
            source_lag, end = await asyncio.to_thread(lambda: (self._source_lag(), self._journal.end()))
            problem = None
        except FreshrecError as error:
            source_lag, end, problem = None, None, str(error)
        progress = await self._progress()
        status = msgspec.structs.asdict(progress.status) | {
            "lag": None if end is None else max(end - progress.completed, 0),
            "source_lag": source_lag,
            "workers": progress.workers,
            "journal": self._journal.id,
            "problem": problem,
        }
        if position is not None:
            status["published"] = progress.completed >= position
        return json_response(status)

    async def train(self, _request: Request) -> Response:
        return await self._ask_at_length(layout.TRAINER_MAILBOX, questions.Train())

    async def models(self, _request: Request) -> Response:
        return await self._ask_at_length(layout.TRAINER_MAILBOX, questions.Models())

    async def rollback(self, request: Request) -> Response:
        to = (await read_parameters(request, {"to"})).get("to")
        return await self._ask_at_length(layout.TRAINER_MAILBOX, questions.Rollback(str(to) if to else None))

    async def verify(self, _request: Request) -> Response:
        return await self._ask_at_length(layout.WORKERS_MAILBOX, questions.Verify())

    async def healthy(self, _request: Request) -> Response:
        return json_response({"alive": True})

    async def ready(self, _request: Request) -> Response:
        if not (await self._progress()).tended:
            raise Problem(503, "some lists have no live worker")
        return json_response({"ready": True})

    async def metrics(self, _request: Request) -> Response:
        return Response(exposition(), headers={"content-type": CONTENT_TYPE_LATEST})

    async def _progress(self) -> Progress:
        return Progress.read(await self._store.get_async(PROGRESS_KEYS), self._journal.id)

    async def _ask_at_length(self, mailbox: str, subject: questions.Subject) -> Response:
        try:  # make sure that someone is there before a long wait
            await self._asker.ask(mailbox, questions.Ping(), _PING_SECONDS)
        except TimedOut:
            role = mailbox.removesuffix("s")
            raise Unavailable(f"no {role} is running: start `freshrec {role}`") from None
        position = await asyncio.to_thread(self._journal.end)
        return json_response(await self._asker.ask(mailbox, subject, _LONG_CALL_SECONDS, position))

    def _take_position(self, parameters: dict[str, Any]) -> int | None:
        if "after" not in parameters:
            return None
        try:
            return position_of(str(parameters.pop("after")), self._journal.id)
        except ValueError as error:
            raise Problem(400, str(error)) from None
