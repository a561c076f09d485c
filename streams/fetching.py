"""A Faust app whose agent receives whole fetches. Every private name of Faust and aiokafka is used here.

Faust's own path costs too much for each message, and empties its queues in a rebalance, which can lose
messages that were fetched. So the consumer puts each fetch on a channel that is never emptied, and
offsets are committed only by whoever has dealt with them.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import faust
import uvloop
from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as driver

# Messages gather between fetches, since taking them one at a time would need a whole core. Asking the broker
# to wait for more bytes would do too, but it then looks at every partition again for each message.
_FETCH_SECONDS = 0.005
_IDLE_SECONDS = 0.5  # for which the broker may hold a fetch that finds nothing


class Fetch(NamedTuple):
    records: Mapping[TopicPartition, list[ConsumerRecord]]
    positions: Mapping[TopicPartition, int]  # these pass transaction markers too, unlike the records' offsets


def _pace(fetcher: Any) -> None:
    """Keeps the starts of fetches from one broker apart. A backlog's take longer than that anyway."""
    send, due_at = fetcher._proc_fetch_request, defaultdict[int, float](float)

    async def paced(assignment: Any, node: int, request: Any) -> bool:
        # Partitions whose records are still held are left out, and their next fetch must wait for this one.
        request._max_wait_ms = int(1000 * (_FETCH_SECONDS if fetcher._records else _IDLE_SECONDS))
        try:
            await asyncio.sleep(due_at[node] - time.monotonic())
        except asyncio.CancelledError:  # which the fetcher expects its requests to swallow
            return False
        due_at[node] = time.monotonic() + _FETCH_SECONDS
        return await send(assignment, node, request)

    fetcher._proc_fetch_request = paced


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        return consumer

    async def _fetch_records(self, consumer: Any, *arguments: Any, **options: Any) -> Any:
        if "_proc_fetch_request" not in vars(consumer._fetcher):  # each start of the consumer makes a new one
            _pace(consumer._fetcher)
        records: Any = await super()._fetch_records(consumer, *arguments, **options)
        subscription = consumer._subscription.subscription
        assignment = subscription.assignment if subscription else None
        states = {tp: assignment.state_value(tp) for tp in assignment.tps} if assignment else {}
        for tp, floor in self.app.floors.items():  # type: ignore[attr-defined]
            if tp in records and records[tp][0].offset < floor:
                records[tp] = [record for record in records[tp] if record.offset >= floor]
            if tp in states and states[tp].has_valid_position and states[tp].position < floor:
                consumer.seek(TopicPartition(*tp), floor)
        records = {tp: some for tp, some in records.items() if some}
        return Fetch(
            records, {tp: state.position for tp, state in states.items() if state.has_valid_position}
        )

    async def commit_assigned(self, offsets: Mapping[TopicPartition, int]) -> bool:
        consumer = self._ensure_consumer()
        try:
            if ours := {tp: offsets[tp] for tp in offsets.keys() & consumer.assignment()}:
                await consumer.commit(ours)
        except KafkaError:  # Faust's own commit would crash the app; a later one makes up for it
            return False
        return True


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> Any:
        return _ConsumerThread(self, loop=self.loop, thread_loop=uvloop.new_event_loop(), beacon=self.beacon)

    async def _getmany(self, active_partitions: Any, timeout: float) -> Any:
        fetch: Any = await super()._getmany(active_partitions, timeout)
        await self.app.fetches.put(fetch)  # type: ignore[attr-defined]
        if not fetch.records:  # as in a rebalance, when it does not wait
            await asyncio.sleep(_FETCH_SECONDS)
        return {}

    async def verify_all_partitions_active(self) -> None:
        """Faust would report each partition as stalled, since it sees none of the messages."""


def _credentials(options: Mapping[str, Any]) -> Any:
    context = options.get("ssl_context")
    if "sasl_mechanism" not in options:
        return context and faust.SSLCredentials(context)
    return faust.SASLCredentials(
        username=options["sasl_plain_username"],
        password=options["sasl_plain_password"],
        mechanism=options["sasl_mechanism"],
        ssl_context=context,
    )


class _WithoutProducer(BootStrategy):
    enable_kafka_producer = False


class FetchingApp(faust.App):
    BootStrategy = _WithoutProducer

    def __init__(
        self,
        group: str,
        servers: list[str],
        topics: list[str],
        security: Mapping[str, Any],
        floors: Mapping[Any, int],
    ) -> None:
        super().__init__(
            group,
            broker=[f"kafka://{server}" for server in servers],
            broker_credentials=_credentials(security),
            broker_heartbeat_interval=1.0,
            broker_max_poll_records=20_000,
            broker_session_timeout=6.0,
            consumer_auto_offset_reset="earliest",
            consumer_max_fetch_size=1024 * 1024,
            consumer_metadata_max_age_ms=10_000,
            stream_recovery_delay=0.0,
            stream_wait_empty=False,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self.floors = floors  # offsets before which nothing is wanted
        self.finalize()
        self.transport.Consumer = _Consumer  # type: ignore[misc]
        self.fetches = self.channel(maxsize=2)
        for name in topics:
            self.topics.add(self.topic(name, acks=False))

    def FlowControlQueue(self, maxsize: int | None = None, *, clear_on_resume: bool = False) -> Any:
        return super().FlowControlQueue(maxsize, clear_on_resume=False)

    def _create_directories(self) -> None:
        """There are no tables to keep."""

    async def commit_offsets(self, offsets: Mapping[TopicPartition, int]) -> bool:
        thread = self.consumer._thread  # type: ignore[attr-defined]
        return await thread.call_thread(thread.commit_assigned, offsets)

    def failure(self) -> BaseException | None:
        """Why the app or its consumer stopped, if either has."""
        thread = self.consumer._thread  # type: ignore[attr-defined]
        return self.crash_reason or thread.crash_reason
