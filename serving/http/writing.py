"""The calls that write to the journal. Each answers once its records are durable."""

from collections.abc import Collection

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from recsys.records.parsing import BatchBuilder, Kind, TooLarge, split_records
from recsys.records.types import unknown_type_warning
from recsys.records.values import now
from serving.http.requests import (
    Problem,
    json_response,
    read_body,
    read_parameters,
    read_query,
    take_flag,
    take_id,
)
from serving.http.shapes import Rejected, Written
from serving.lookup.receipts import receipt
from serving.lookup.writer import JournalEnd, Writer

_SHOWN_WARNINGS = 10


class Writing:
    def __init__(self, journal: JournalEnd, known_types: Collection[str]) -> None:
        self._journal = journal
        self._known_types = known_types
        self._writer = Writer(journal.append)

    async def write(self, kind: Kind, request: Request) -> Response:
        imported = take_flag(read_query(request), "imported")
        return await self._store(kind, await read_body(request), imported)

    async def erase(self, request: Request) -> Response:
        user = take_id(await read_parameters(request, {"user"}), "user")
        return await self._store("catalog", msgspec.json.encode({"erase": user}))

    async def merge(self, request: Request) -> Response:
        parameters = await read_parameters(request, {"user", "into"})
        record = {"merge": take_id(parameters, "user"), "into": take_id(parameters, "into")}
        return await self._store("catalog", msgspec.json.encode(record))

    async def _store(self, kind: Kind, body: bytes, imported: bool = False) -> Response:
        try:
            records = split_records(body)
        except TooLarge as error:
            raise Problem(413, str(error)) from None
        builder = BatchBuilder(kind, arrival := now())
        builder.add_records(records, arrival)
        batch, builder.batch.imported = builder.batch, imported
        position = await self._writer.write(batch, len(body) + builder.reject_bytes)
        unknown = sorted(set(batch.events.types).difference(self._known_types))[:_SHOWN_WARNINGS]
        reply = Written(
            batch.accepted,
            [Rejected(reject.index, reject.reason) for reject in batch.rejects],
            receipt(self._journal.id, position),
            list(map(unknown_type_warning, unknown)) if records else ["the body holds no records"],
        )
        return json_response(reply, 202 if batch.accepted else 422)
