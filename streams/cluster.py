"""Topics, their ids and their offsets, through kafka-python's admin client."""

import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import ConfigResource, OffsetSpec
from kafka.errors import KafkaError, TopicAlreadyExistsError
from kafka.protocol.consumer import IsolationLevel

from recsys.errors import FreshrecError, Unavailable

TIMEOUT_MS = 5_000
_MAX_REPLICAS = 3
_ID_CHECK_SECONDS = 1.0


class Cluster:
    def __init__(self, servers: str, namespace: str) -> None:
        self.servers = [server.strip() for server in servers.removeprefix("kafka://").split(",")]
        self.namespace = namespace
        self.events_topic, self.catalog_topic = f"{namespace}.events", f"{namespace}.catalog"
        self._lock = threading.Lock()
        with self.reaching():
            self._admin = KafkaAdminClient(**self.client_options(), request_timeout_ms=TIMEOUT_MS)

    def client_options(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": self.servers,
            "bootstrap_timeout_ms": TIMEOUT_MS,
            "client_id": self.namespace,
            "reconnect_backoff_max_ms": 1_000,
        }

    def group(self, journal: str) -> str:
        """Named after the journal, so that a new journal reads the topics from their start."""
        return f"{self.namespace}.intake.{journal}"

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except (KafkaError, OSError, ValueError) as error:
            raise Unavailable(f"cannot use Kafka at {','.join(self.servers)}: {str(error)[:200]}") from error

    @contextmanager
    def admin(self) -> Iterator[KafkaAdminClient]:
        with self.reaching():
            if not self._lock.acquire(timeout=TIMEOUT_MS / 1000):
                raise TimeoutError("an earlier request is still unanswered")
            try:
                yield self._admin
            finally:
                self._lock.release()

    def replicas(self) -> int:
        with self.admin() as admin:
            return min(len(admin.describe_cluster()["brokers"]), _MAX_REPLICAS)

    def ensure_topic(self, topic: str, partitions: int, configs: Mapping[str, str] | None = None) -> None:
        """Creates it if it is missing. One that exists is left as it is."""
        options = {
            "num_partitions": partitions,
            "replication_factor": self.replicas(),
            "configs": configs or {},
        }
        with self.admin() as admin:
            if topic not in admin.list_topics():
                with suppress(TopicAlreadyExistsError):
                    admin.create_topics({topic: options})
                admin.wait_for_topics([topic])

    def ensure_sources(self, partitions: int) -> None:
        self.ensure_topic(self.events_topic, partitions)
        self.ensure_topic(self.catalog_topic, 1)

    def describe(self, topic: str) -> tuple[str, int]:
        """A topic's UUID and its number of partitions."""
        with self.admin() as admin:
            (described,) = admin.describe_topics([topic])
            if described["error_code"]:
                raise ValueError(f"the topic {topic} is missing or may not be read")
            return uuid.UUID(str(described["topic_id"])).hex, len(described["partitions"])

    def topic_settings(self, topic: str) -> dict[str, str]:
        """Empty if they may not be read."""
        with self.admin() as admin:
            found = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        return {name: each["value"] for name, each in found.get("topic", {}).get(topic, {}).items()}

    def offsets(self, partitions: list[TopicPartition], which: OffsetSpec) -> dict[TopicPartition, int]:
        with self.admin() as admin:
            wanted = dict.fromkeys(partitions, which)
            found = admin.list_partition_offsets(wanted, IsolationLevel.READ_COMMITTED, TIMEOUT_MS)
        return {partition: each.offset for partition, each in found.items()}

    def source_lag(self, journal: str) -> int:
        """Messages that the intake has not yet journaled and committed."""
        topics, group = (self.events_topic, self.catalog_topic), self.group(journal)
        partitions = [TopicPartition(topic, k) for topic in topics for k in range(self.describe(topic)[1])]
        ends = self.offsets(partitions, OffsetSpec.LATEST)
        done = self.offsets(partitions, OffsetSpec.EARLIEST)
        with self.admin() as admin:
            for partition, committed in admin.list_group_offsets({group: partitions})[group].items():
                done[partition] = max(done[partition], committed.offset)
        return sum(max(ends[partition] - done[partition], 0) for partition in partitions)

    def close(self) -> None:
        self._admin.close()


class TopicId:
    """A topic's UUID. One that is deleted and made again reuses its offsets, so the reader must restart."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster = cluster
        self._topic = topic
        self._id, self._checked_at = cluster.describe(topic)[0], time.monotonic()

    def checked(self, at_once: bool = False) -> str:
        if at_once or time.monotonic() > self._checked_at + _ID_CHECK_SECONDS:
            if self._cluster.describe(self._topic)[0] != self._id:
                raise FreshrecError(f"the topic {self._topic} was deleted and made again: restart freshrec")
            self._checked_at = time.monotonic()
        return self._id
