"""Checks the settings against the services that they name. It creates and consumes nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from kafka import KafkaConsumer, TopicPartition
from kafka.admin import OffsetSpec

from freshrec.settings import Settings
from recsys.errors import FreshrecError
from recsys.records.parsing import BatchBuilder
from recsys.records.values import iso, now
from serving.stores.redis import RedisStore
from streams.cluster import Cluster, Denied
from streams.journals.kafka import check_keeps_all
from streams.topics import Reading, own_and_foreign

OK, WARNING, FAULT = "ok", "warning", "FAULT"
_SAMPLE, _SHOWN_EVENTS = 5, 3
_DAY_MS = 86_400_000


class Finding(NamedTuple):
    level: str
    text: str


def examine(settings: Settings) -> Iterator[Finding]:
    yield from _guarded(lambda: _directory(settings))
    yield from (
        _guarded(lambda: _kafka(settings))
        if settings.kafka
        else [Finding(OK, "no Kafka is set, so the journal is embedded")]
    )
    yield from (
        _guarded(lambda: _redis(settings))
        if settings.redis
        else [Finding(OK, "no Redis is set, so the store is embedded")]
    )


def _guarded(check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except FreshrecError as error:
        yield Finding(FAULT, str(error))


def _directory(settings: Settings) -> Iterator[Finding]:
    path = Path(settings.data).expanduser().absolute()
    nearest = next(each for each in (path, *path.parents) if each.exists())
    usable = nearest.is_dir() and os.access(nearest, os.W_OK)
    yield Finding(
        OK if usable else FAULT, f"the data directory {path} {'can' if usable else 'cannot'} be written"
    )


def _kafka(settings: Settings) -> Iterator[Finding]:
    with closing(Cluster(settings.kafka or "", settings.namespace, settings.kafka_security)) as cluster:
        yield Finding(OK, f"Kafka at {settings.kafka} answers")
        yield from _guarded(lambda: _group(cluster))
        if settings.journal_is_on_kafka:
            yield from _guarded(lambda: _journal(cluster))
        readings = own_and_foreign(cluster, settings.source)
        for topic, reading in readings.items():
            needed = bool(reading.source) or (reading.kind == "events" and len(readings) == 2)
            yield from _guarded(lambda: _topic(cluster, topic, reading, needed))  # noqa: B023 (run at once)


def _group(cluster: Cluster) -> Iterator[Finding]:
    group = f"{cluster.namespace}.intake.doctor"
    with cluster.admin() as admin:
        admin.list_group_offsets(group)
    yield Finding(OK, f"the consumer groups {cluster.namespace}.intake.* may be used")


def _journal(cluster: Cluster) -> Iterator[Finding]:
    topic = f"{cluster.namespace}.journal"
    if not cluster.exists(topic):
        cluster.ensure_topic(topic, 1, only_check=True)
        yield Finding(OK, f"{topic} will be created")
        return
    check_keeps_all(cluster, topic)
    if lacking := {"READ", "WRITE", "DELETE"} - cluster.rights(topic):
        raise Denied(f"{topic} takes the rights {', '.join(sorted(lacking))} too")
    yield Finding(OK, f"{topic} keeps everything, and may be read, written and trimmed")


def _topic(cluster: Cluster, topic: str, reading: Reading, needed: bool) -> Iterator[Finding]:
    if not (reading.source or cluster.exists(topic)):
        try:
            cluster.ensure_topic(topic, 1, only_check=True)
        except Denied as error:
            yield Finding(FAULT if needed else WARNING, str(error))
        else:
            yield Finding(OK, f"{topic} will be created")
        return
    partitions, configs = cluster.partitions(topic), cluster.topic_settings(topic)
    if "READ" not in cluster.rights(topic):
        raise Denied(f"{topic} may be seen but not read: it takes the right READ")
    kept = int(configs.get("retention.ms", -2))
    period = {-2: "for a time that may not be seen", -1: "for good"}.get(
        kept, f"for {kept / _DAY_MS:.3g} days"
    )
    yield Finding(OK, f"{topic} has {len(partitions)} partitions, and keeps messages {period}")
    if 0 <= kept < _DAY_MS:
        yield Finding(WARNING, f"{topic} loses events if no worker runs for {kept / 60_000:.0f} minutes")
    if "compact" in configs.get("cleanup.policy", ""):
        yield Finding(WARNING, f"{topic} is compacted, so it keeps only the last message of each key")
    for time, message in _latest(cluster, partitions):
        yield _how_read(reading, message, time)


def _latest(cluster: Cluster, partitions: list[TopicPartition]) -> list[tuple[int, bytes | None]]:
    firsts, ends = (cluster.offsets(partitions, which) for which in (OffsetSpec.EARLIEST, OffsetSpec.LATEST))
    filled, found = [each for each in partitions if ends[each] > firsts[each]], []
    options = cluster.client_options() | {"enable_auto_commit": False, "isolation_level": "read_committed"}
    with cluster.reaching(), closing(KafkaConsumer(**options, allow_auto_create_topics=False)) as consumer:
        consumer.assign(filled)
        for partition in filled:
            consumer.seek(partition, max(ends[partition] - 2 * _SAMPLE, firsts[partition]))
        for _ in range(20):
            if all(consumer.position(each) >= ends[each] for each in filled):
                break
            found += [record for records in consumer.poll(500).values() for record in records]
    found.sort(key=lambda record: record.timestamp)
    return [(record.timestamp * 1000, record.value) for record in found[-_SAMPLE:]]


def _how_read(reading: Reading, message: bytes | None, time: int) -> Finding:
    builder = BatchBuilder(reading.kind, now(), source=reading.source)
    builder.add_message(message, max(time, 0), 0)
    batch, events = builder.batch, builder.batch.events
    rows = list(zip(events.users, events.types, events.items, events.times, strict=True))
    parts = [f"{user!r} {kind} {item!r} at {iso(when)}" for user, kind, item, when in rows[:_SHOWN_EVENTS]]
    parts += [f"{len(rows) - _SHOWN_EVENTS} more"] * (len(rows) > _SHOWN_EVENTS)
    parts += [
        f"{each.subject} {each.id!r}{each.into and f' into {each.into!r}'}"
        for each in batch.changes[:_SHOWN_EVENTS]
    ]
    parts += ["skipped"] * bool(batch.skipped) + [f"rejected: {each.reason}" for each in batch.rejects[:1]]
    return Finding(
        WARNING if batch.rejects else OK,
        f"  {(message or b'')[:100].decode(errors='replace')} → {'; '.join(parts)}",
    )


def _redis(settings: Settings) -> Iterator[Finding]:
    store = RedisStore(settings.redis or "", settings.namespace)
    yield Finding(OK, f"Redis at {store.address} answers")
    with store.reaching():
        # Deleting a field that is not there needs the right to write, and writes nothing.
        store.client.eval("return redis.call('HDEL', KEYS[1], 'doctor')", 1, f"{settings.namespace}:doctor")
    yield Finding(OK, "Redis runs scripts that write")
    with store.reaching():
        memory = store.client.info("memory")
    for node in [memory] if "maxmemory" in memory else memory.values():
        if node["maxmemory"] and node["maxmemory_policy"].startswith("allkeys"):
            yield Finding(
                FAULT,
                f"Redis evicts by {node['maxmemory_policy']}, which drops lists: set noeviction",
            )
        else:
            limit = node["maxmemory_human"] if node["maxmemory"] else "no limit"
            yield Finding(OK, f"Redis evicts no lists, and uses {node['used_memory_human']} of {limit}")
