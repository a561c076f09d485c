"""The journal as a one-partition Kafka topic.

Its records go through librdkafka, which does not hold the GIL. In pure Python, each small append and
fetch would take a millisecond from ranking.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import confluent_kafka
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from kafka import TopicPartition
from kafka.admin import OffsetSpec

from recsys.errors import FreshrecError
from streams.cluster import TIMEOUT_MS, Cluster, TopicId
from streams.journals.journal import Gap

_MAX_PAYLOAD_BYTES = 32 * 1024 * 1024  # above what the largest accepted message becomes
_READ_BYTES = 2 * 1024 * 1024
_DELIVERY_MS = 2 * TIMEOUT_MS
_KEEPS_ALL = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}  # but for `trim`
_PRODUCING = {
    "enable.idempotence": True,
    "compression.type": "lz4",
    "linger.ms": 0,
    "request.timeout.ms": TIMEOUT_MS,
    "delivery.timeout.ms": _DELIVERY_MS,
}
_CONSUMING = {
    "auto.offset.reset": "error",
    "check.crcs": True,
    "enable.auto.commit": False,
    "fetch.error.backoff.ms": 100,
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 8 * 1024,
}


def check_keeps_all(cluster: Cluster, topic: str) -> None:
    held = cluster.topic_settings(topic)
    wrong = [f"{name}={value}" for name, value in _KEEPS_ALL.items() if held.get(name, value) != value]
    if int(held.get("max.message.bytes", _MAX_PAYLOAD_BYTES)) < _MAX_PAYLOAD_BYTES:
        wrong.append(f"max.message.bytes={_MAX_PAYLOAD_BYTES}")
    if wrong:
        raise FreshrecError(f"Kafka would drop records from {topic}: give it {', '.join(wrong)}")


class KafkaJournal:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._partition = TopicPartition(f"{cluster.namespace}.journal", 0)
        configs = _KEEPS_ALL | {
            "segment.ms": "3600000",  # a broker deletes what was trimmed only in whole, closed segments
            "max.message.bytes": str(_MAX_PAYLOAD_BYTES),
        }
        # An acknowledgement must outlast one broker's death: through a second copy, or else the disk.
        configs |= {"min.insync.replicas": "2"} if cluster.replicas() > 2 else {"flush.messages": "1"}
        cluster.ensure_topic(self._partition.topic, 1, configs)
        check_keeps_all(cluster, self._partition.topic)
        self._topic_id = TopicId(cluster, self._partition.topic)
        self.id = self._topic_id.checked()[:12]
        self._lock = threading.Lock()
        self._producer: Producer | None = None
        self._consumer: Consumer | None = None
        self._read_through = -1

    def append(self, payload: bytes) -> int:
        self._topic_id.checked()
        with self._lock, self._reaching():
            if self._producer is None:
                self._producer = Producer(self._options() | _PRODUCING)
            reports = []
            try:
                self._producer.produce(
                    self._partition.topic,
                    payload,
                    partition=0,
                    on_delivery=lambda *each: reports.append(each),
                )
                self._producer.flush(_DELIVERY_MS / 1000 + 1)
                error, message = reports[0] if reports else ("no answer came", None)
                if error or message is None or (offset := message.offset()) is None:
                    raise KafkaException(error or "the answer had no offset")
            except KafkaException:
                # After a failure an idempotent producer may refuse everything, so the next starts anew.
                self._close_producer()
                raise
            return offset + 1

    def read(self, after: int, timeout: float) -> list[tuple[int, bytes]]:
        self._topic_id.checked()
        with self._reaching():
            if self._consumer is None:
                # It needs the name of a group that it may describe, though it joins none.
                self._consumer = Consumer(
                    self._options() | _CONSUMING | {"group.id": self._cluster.group(self.id)}
                )
            if after != self._read_through:
                self._consumer.assign([confluent_kafka.TopicPartition(self._partition.topic, 0, after)])
            self._read_through, size = -1, 0
            payloads: list[Any] = []
            messages: list[Any] = self._consumer.consume(1, timeout)
            while messages:
                for message in messages:
                    if error := message.error():
                        raise (
                            Gap(after)
                            if error.code() == KafkaError._AUTO_OFFSET_RESET
                            else KafkaException(error)
                        )
                    payloads.append((message.offset() + 1, message.value()))
                    size += len(message)
                messages = self._consumer.consume(64, 0) if size < _READ_BYTES else []
        self._read_through = payloads[-1][0] if payloads else after
        return payloads

    def end(self) -> int:
        self._topic_id.checked()
        return self._cluster.offsets([self._partition], OffsetSpec.LATEST)[self._partition]

    def trim(self, through: int) -> None:
        with self._cluster.admin() as admin:
            admin.delete_records({self._partition: through})

    def close(self) -> None:
        self._close_producer()
        if self._consumer is not None:
            self._consumer.close()

    def _close_producer(self) -> None:
        if self._producer is not None:
            self._producer.purge()
            self._producer = None

    def _options(self) -> dict[str, Any]:
        return self._cluster.librdkafka_options() | {
            "allow.auto.create.topics": False,
            "message.max.bytes": _MAX_PAYLOAD_BYTES,
            "reconnect.backoff.max.ms": 1_000,
            "socket.nagle.disable": True,
        }

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        with self._cluster.reaching():
            try:
                yield
            except KafkaException as error:
                cause = error.args[0]
                raise OSError(cause.str() if isinstance(cause, KafkaError) else cause) from error
