"""Topics, their ids and their offsets, through kafka-python's admin client."""

import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import confluent_kafka
from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import ConfigResource, OffsetSpec
from kafka.errors import (
    ClusterAuthorizationFailedError,
    KafkaError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
)
from kafka.protocol.consumer import IsolationLevel

from recsys.errors import FreshrecError, Unavailable
from streams.security import KafkaSecurity

TIMEOUT_MS = 5_000
_MAX_REPLICAS = 3
_ID_CHECK_SECONDS = 1.0
_REFUSALS = (ClusterAuthorizationFailedError, PolicyViolationError, TopicAuthorizationFailedError)


class Denied(Unavailable):
    """A topic is missing, or a right to it."""


class Cluster:
    def __init__(self, servers: str, namespace: str, security: KafkaSecurity | None = None) -> None:
        self.servers = [server.strip() for server in servers.removeprefix("kafka://").split(",")]
        self.namespace = namespace
        self.events_topic, self.catalog_topic = f"{namespace}.events", f"{namespace}.catalog"
        self.security = security or KafkaSecurity()
        self._lock = threading.Lock()
        with self.reaching():
            try:
                self._admin = KafkaAdminClient(**self.client_options(), request_timeout_ms=TIMEOUT_MS)
            except KafkaError as error:
                raise OSError(self._refusal() or error) from error

    def client_options(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": self.servers,
            "bootstrap_timeout_ms": TIMEOUT_MS,
            "client_id": self.namespace,
            "reconnect_backoff_max_ms": 1_000,
        } | self.security.client_options()

    def librdkafka_options(self) -> dict[str, Any]:
        return {
            "bootstrap.servers": ",".join(self.servers),
            "client.id": self.namespace,
            "enable.metrics.push": False,
            "log_level": 0,  # a failure reaches the caller, who reports it once
        } | self.security.librdkafka_options()

    def _refusal(self) -> str | None:
        """kafka-python reports a refused password or certificate as a time-out; librdkafka says why."""
        errors: list[confluent_kafka.KafkaError] = []
        probe = confluent_kafka.Producer(self.librdkafka_options() | {"error_cb": errors.append})
        probe.poll(TIMEOUT_MS / 1000)
        if errors and errors[0].code() == confluent_kafka.KafkaError._ALL_BROKERS_DOWN:
            return "the connection was closed: does this listener need [kafka_security]?"
        return errors[0].str().split(": ", 1)[-1] if errors else None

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

    def group(self, journal: str) -> str:
        """The intake's. It is named after the journal, so that a new journal reads the topics again."""
        return f"{self.namespace}.intake.{journal}"

    def replicas(self) -> int:
        with self.admin() as admin:
            return min(len(admin.describe_cluster()["brokers"]), _MAX_REPLICAS)

    def exists(self, topic: str) -> bool:
        with self.admin() as admin:
            return topic in admin.list_topics()

    def ensure_topic(
        self, topic: str, partitions: int, configs: Mapping[str, str] | None = None, only_check: bool = False
    ) -> None:
        """Creates it if it is missing. One that exists is left as it is."""
        if self.exists(topic):
            return
        options = {
            "num_partitions": partitions,
            "replication_factor": self.replicas(),
            "configs": configs or {},
        }
        with self.admin() as admin:
            try:
                with suppress(TopicAlreadyExistsError):
                    admin.create_topics({topic: options}, validate_only=only_check)
            except _REFUSALS:
                cure = ', or set journal = "embedded"' if topic.endswith(".journal") else ""
                raise Denied(
                    f"the topic {topic} is missing, and may not be created: have it created{cure}"
                ) from None
            if not only_check:
                admin.wait_for_topics([topic])

    def describe(self, topic: str) -> tuple[str, int]:
        """A topic's UUID and its number of partitions."""
        described = self._described(topic)
        return uuid.UUID(str(described["topic_id"])).hex, len(described["partitions"])

    def partitions(self, topic: str) -> list[TopicPartition]:
        return [TopicPartition(topic, number) for number in range(self.describe(topic)[1])]

    def rights(self, topic: str) -> set[str]:
        return set(self._described(topic)["authorized_operations"])

    def _described(self, topic: str) -> dict[str, Any]:
        with self.admin() as admin:
            (described,) = admin.describe_topics([topic])
        if described["error_code"]:
            raise Denied(f"the topic {topic} is missing or may not be read")
        return described

    def topic_settings(self, topic: str) -> dict[str, str]:
        """Empty if they may not be read."""
        found = {}
        with self.admin() as admin, suppress(*_REFUSALS):
            found = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        return {name: each["value"] for name, each in found.get("topic", {}).get(topic, {}).items()}

    def offsets(self, partitions: list[TopicPartition], which: OffsetSpec | int) -> dict[TopicPartition, int]:
        with self.admin() as admin:
            wanted = dict.fromkeys(partitions, which)
            found = admin.list_partition_offsets(wanted, IsolationLevel.READ_COMMITTED, TIMEOUT_MS)
        return {partition: each.offset for partition, each in found.items()}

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
