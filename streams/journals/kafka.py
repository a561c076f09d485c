"""The journal as a one-partition Kafka topic."""

import threading

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import OffsetOutOfRangeError

from recsys.errors import FreshrecError
from streams.cluster import TIMEOUT_MS, Cluster, TopicId
from streams.journals.journal import Gap

_MAX_PAYLOAD_BYTES = 32 * 1024 * 1024  # above what the largest accepted message becomes
_DELIVERY_MS = 2 * TIMEOUT_MS
_KEEPS_ALL = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}  # but for `trim`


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
        self._producer: KafkaProducer | None = None
        self._consumer: KafkaConsumer | None = None
        self._read_through = -1

    def append(self, payload: bytes) -> int:
        self._topic_id.checked()
        with self._lock, self._cluster.reaching():
            self._producer = self._producer or KafkaProducer(
                **self._cluster.client_options(),
                allow_auto_create_topics=False,
                compression_type="lz4",
                max_request_size=_MAX_PAYLOAD_BYTES,
                max_block_ms=TIMEOUT_MS,
                request_timeout_ms=TIMEOUT_MS,
                delivery_timeout_ms=_DELIVERY_MS,
            )
            try:
                sent = self._producer.send(self._partition.topic, payload, partition=0)
                return sent.get(timeout=_DELIVERY_MS / 1000 + 1).offset + 1
            except Exception:
                # After a failure an idempotent producer may refuse everything, so the next starts anew.
                self._producer.close(timeout=0)
                self._producer = None
                raise

    def read(self, after: int, timeout: float) -> list[tuple[int, bytes]]:
        self._topic_id.checked()
        with self._cluster.reaching():
            if self._consumer is None:
                self._consumer = KafkaConsumer(
                    **self._cluster.client_options(),
                    allow_auto_create_topics=False,
                    auto_offset_reset="none",
                    enable_auto_commit=False,
                    max_poll_records=10_000,
                )
                self._consumer.assign([self._partition])
            if after != self._read_through:
                self._consumer.seek(self._partition, after)
            self._read_through = -1
            try:
                records = self._consumer.poll(timeout_ms=int(timeout * 1000)).get(self._partition, [])
            except OffsetOutOfRangeError:
                raise Gap(after) from None
        self._read_through = records[-1].offset + 1 if records else after
        return [(record.offset + 1, record.value) for record in records]

    def end(self) -> int:
        self._topic_id.checked()
        return self._cluster.offsets([self._partition], OffsetSpec.LATEST)[self._partition]

    def trim(self, through: int) -> None:
        with self._cluster.admin() as admin:
            admin.delete_records({self._partition: through})

    def close(self) -> None:
        if self._producer:
            self._producer.close(timeout=1)
        if self._consumer:
            self._consumer.close()
