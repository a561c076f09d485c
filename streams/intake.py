"""The Faust agent that parses whole fetches and writes them to the journal, in order."""

import asyncio
import time
from collections.abc import AsyncIterable, Iterator

from aiokafka import ConsumerRecord, TopicPartition

from recsys.errors import Unavailable
from recsys.records.entries import Entry, encode_entries
from recsys.records.parsing import BatchBuilder
from recsys.records.values import HOUR, now
from streams.cluster import TopicId
from streams.fetching import Fetch, FetchingApp
from streams.journals.journal import Journal
from streams.outages import Outage
from streams.topics import Topics

_APPEND_BYTES = 1024 * 1024
_COMMIT_SECONDS = 0.25
_RETRY_SECONDS = 0.5
_GIVE_UP_SECONDS = 600


class Intake:
    def __init__(self, topics: Topics, journal: Journal) -> None:
        self._journal = journal
        self._readings, cluster = topics.readings, topics.cluster
        self._topic_ids = {topic: TopicId(cluster, topic) for topic in self._readings}
        self._next_offsets: dict[TopicPartition, int] = {}
        self._journaled: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._outage = Outage("intake")
        self.messages = 0
        self.failure: Exception | None = None
        self.app = FetchingApp(
            cluster.group(journal.id),
            cluster.servers,
            list(self._readings),
            cluster.security.client_options(),
            topics.floors(journal.id),
        )
        self.app.agent(self.app.fetches, name="intake")(self._agent)
        self.app.task(self._keep_committing)

    async def commit(self) -> None:
        """Only what the journal has acknowledged is ever committed."""
        due = {tp: offset for tp, offset in self._journaled.items() if self._committed.get(tp) != offset}
        if due and await self.app.commit_offsets(due):
            self._committed |= due

    async def _keep_committing(self) -> None:
        while not self.app.should_stop:
            await asyncio.sleep(_COMMIT_SECONDS)
            await self.commit()

    async def _agent(self, fetches: AsyncIterable[Fetch]) -> None:
        try:
            async for fetch in fetches:
                await self._take(fetch)
        except Exception as error:
            # Faust would restart the agent at the next fetch, which would then overtake this one.
            self.failure = error
            await asyncio.Event().wait()

    async def _take(self, fetch: Fetch) -> None:
        if fetch.records:
            await asyncio.to_thread(self._journal_fetch, fetch)
            self.messages += sum(map(len, fetch.records.values()))
        self._journaled.update(fetch.positions)

    def _journal_fetch(self, fetch: Fetch) -> None:
        give_up_at = time.monotonic() + _GIVE_UP_SECONDS
        while True:
            # A fetch may be journaled twice, in whole or part: the engine drops offsets that it has passed.
            with self._outage.ridden_out():
                for entries in self._appends(fetch):
                    self._journal.append(encode_entries(entries))
            if not self._outage.ongoing:
                return
            if self.app.should_stop or time.monotonic() > give_up_at:
                raise Unavailable("gave up writing to the journal; what was not written will be read again")
            time.sleep(_RETRY_SECONDS)

    def _appends(self, fetch: Fetch) -> Iterator[list[Entry]]:
        """The fetch in pieces of bounded size. No message is split, so an offset identifies its rows."""
        entries: list[Entry] = []
        arrival, size = now(), 0
        for tp, records in fetch.records.items():
            kind, source, _ = self._readings[tp.topic]
            origin, builder = self._origin(tp, records), None
            for record in records:
                stamp = record.timestamp * 1000
                if builder is None:
                    builder = BatchBuilder(kind, arrival, origin, source)
                    builder.batch.sent = stamp if arrival - HOUR < stamp < arrival else 0
                    entries.append(builder.batch)
                builder.add_message(record.value, stamp if 0 < stamp < arrival else arrival, record.offset)
                size += record.serialized_value_size + 8
                if size + builder.extra_bytes > _APPEND_BYTES:
                    yield entries
                    entries, size, builder = [], 0, None
            size += builder.extra_bytes if builder else 0
        if entries:
            yield entries

    def _origin(self, tp: TopicPartition, records: list[ConsumerRecord]) -> str:
        follows_on = records[0].offset == self._next_offsets.get(tp)
        topic_id = self._topic_ids[tp.topic].checked(at_once=not follows_on)
        self._next_offsets[tp] = records[-1].offset + 1
        return f"{topic_id}/{tp.partition}"
