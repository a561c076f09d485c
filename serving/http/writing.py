"""The calls that write to the journal. Each answers once its records are durable."""

from collections.abc import Collection, Sequence

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from recsys.records.entries import Kind
from recsys.records.mapping import Mapper, Source
from recsys.records.parsing import BatchBuilder
from recsys.records.splitting import TooLarge, split_records
from recsys.records.types import unknown_type_warning
from recsys.records.values import now, quoted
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
    def __init__(self, journal: JournalEnd, known_types: Collection[str], sources: Sequence[Source]) -> None:
        self._journal = journal
        self._known_types = known_types
        self._described = list(sources)
        self.sources = {each.label: (each.label, Mapper(each)) for each in sources}
        self.writer = Writer(journal.append)

    async def write(self, kind: Kind, request: Request) -> Response:
        parameters = read_query(request)
        name = parameters.get("source") if kind == "events" else None
        if name is not None and name not in self.sources:
            raise Problem(400, f"the settings have no [[source]] named {quoted(name)}")
        return await self._store(kind, await read_body(request), take_flag(parameters, "imported"), name)

    async def list_sources(self, _request: Request) -> Response:
        return json_response(self._described)

    async def erase(self, request: Request) -> Response:
        user = take_id(await read_parameters(request, {"user"}), "user")
        return await self._store("catalog", msgspec.json.encode({"erase": user}))

    async def merge(self, request: Request) -> Response:
        parameters = await read_parameters(request, {"user", "into"})
        record = {"merge": take_id(parameters, "user"), "into": take_id(parameters, "into")}
        return await self._store("catalog", msgspec.json.encode(record))

    async def _store(
        self, kind: Kind, body: bytes, imported: bool = False, source: str | None = None
    ) -> Response:
        try:
            records = split_records(body)
        except TooLarge as error:
            raise Problem(413, str(error)) from None
        builder = BatchBuilder(kind, arrival := now(), source=self.sources.get(source or ""))
        builder.add_records(records, arrival)
        batch, builder.batch.imported = builder.batch, imported
        position = await self.writer.write(batch, len(body) + builder.extra_bytes)
        unknown = sorted(set(batch.events.types).difference(self._known_types))[:_SHOWN_WARNINGS]
        reply = Written(
            batch.accepted,
            [Rejected(reject.index, reject.reason) for reject in batch.rejects],
            receipt(self._journal.id, position),
            list(map(unknown_type_warning, unknown)) if records else ["the body holds no records"],
            len(batch.skipped) if source else msgspec.UNSET,
        )
        return json_response(reply, 202 if batch.accepted or batch.skipped else 422)
