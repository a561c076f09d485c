"""The calls that list bad records, and try them again under today's mappings."""

import asyncio

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from recsys.records.entries import Reject
from recsys.records.parsing import KEPT_REJECT_BYTES, BatchBuilder
from recsys.records.values import now
from serving import questions
from serving.http.requests import json_response
from serving.http.writing import Writing
from serving.layout import WORKERS_MAILBOX
from serving.lookup.asker import Asker
from serving.lookup.receipts import receipt
from serving.lookup.writer import JournalEnd

_PATIENCE_SECONDS = 30


class Rejects:
    def __init__(self, asker: Asker, journal: JournalEnd, writing: Writing) -> None:
        self._asker = asker
        self._journal = journal
        self._writing = writing

    async def summary(self, _request: Request) -> Response:
        return json_response(
            await self._ask(questions.Rejects(None), await asyncio.to_thread(self._journal.end))
        )

    async def retry(self, _request: Request) -> Response:
        """Each that now reads is written with its number, so it counts once however often this is called."""
        position = end = await asyncio.to_thread(self._journal.end)
        tried = mended = after = 0
        while page := msgspec.json.decode(await self._ask(questions.Rejects(after), end), type=list[Reject]):
            builders = [
                (builder, len(reject.record)) for reject in page if (builder := self._read_again(reject))
            ]
            written = [
                self._writing.writer.write(each.batch, size + each.extra_bytes) for each, size in builders
            ]
            position = max([position, *await asyncio.gather(*written)])
            tried, mended, after = tried + len(page), mended + len(builders), page[-1].number
        return json_response(
            {"tried": tried, "accepted": mended, "receipt": receipt(self._journal.id, position)}
        )

    def _read_again(self, reject: Reject) -> BatchBuilder | None:
        sources = self._writing.sources
        if len(reject.record) >= KEPT_REJECT_BYTES or (reject.source and reject.source not in sources):
            return None
        builder = BatchBuilder(reject.kind, now(), source=sources.get(reject.source))
        builder.add_records([reject.record], reject.time or builder.batch.arrival)
        builder.batch.retried = reject.number
        return None if builder.batch.rejects else builder

    async def _ask(self, subject: questions.Subject, position: int) -> bytes:
        return await self._asker.ask(WORKERS_MAILBOX, subject, _PATIENCE_SECONDS, position)
