"""Produces checked records to freshrec's own topics, through kafka-python."""

from collections.abc import Mapping
from typing import Any, Self

from kafka import KafkaProducer
from kafka.errors import KafkaError

from freshrec.clients.bodies import Record, Records, with_ids
from freshrec.encoding import to_json
from recsys.errors import FreshrecError, Unavailable
from recsys.records.entries import Kind
from recsys.records.parsing import BatchBuilder

_MAX_UNFLUSHED = 100_000  # kafka-python's own buffer has no bound


class Producer:
    """Sending returns at once. `flush`, or leaving a `with`, waits and raises if anything was not delivered.

    `options` go to KafkaProducer, for SASL and TLS among others.
    """

    def __init__(self, kafka: str, namespace: str = "freshrec", **options: Any) -> None:
        self._namespace, self._unflushed, self._failures = namespace, 0, list[Exception]()
        settings = {"linger_ms": 2, "compression_type": "lz4", "allow_auto_create_topics": False} | options
        try:
            self._producer = KafkaProducer(bootstrap_servers=kafka.split(","), **settings)
        except KafkaError as error:
            raise Unavailable(f"cannot use Kafka at {kafka}: {error}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, events: Records) -> None:
        self._produce("events", list(with_ids(_several(events))))

    def send_catalog(self, records: Records) -> None:
        """Items, users, erasures and merges."""
        self._produce("catalog", _several(records))

    def flush(self, timeout: float = 60.0) -> None:
        try:
            self._producer.flush(timeout)
        except KafkaError as error:
            raise Unavailable(f"some records are not yet delivered: {error}") from error
        self._unflushed, failures, self._failures = 0, self._failures, []
        if failures:
            raise Unavailable(f"{len(failures):,} records were not delivered; the first: {failures[0]}")

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._producer.close(timeout=1)

    def _produce(self, kind: Kind, records: list[Record]) -> None:
        """None is sent unless all are sound."""
        (builder := BatchBuilder(kind, 0)).add_records(records, 0, encode=to_json)
        if rejects := builder.batch.rejects:
            raise FreshrecError(
                f"nothing was sent, since the record at index {rejects[0].index} is bad: {rejects[0].reason}"
            )
        users, topic = builder.batch.events.users, f"{self._namespace}.{kind}"
        for place, record in enumerate(records):
            try:
                sent = self._producer.send(topic, to_json(record), users[place].encode() if users else None)
            except KafkaError as error:
                raise Unavailable(f"cannot produce to {topic}: {error}") from error
            sent.add_errback(lambda error: self._failures.append(error))
            self._unflushed += 1
            if self._unflushed >= _MAX_UNFLUSHED:
                self.flush()


def _several(records: Records) -> list[Record]:
    return [records] if isinstance(records, Mapping) else list(records)
