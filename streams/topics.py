"""The topics that the intake reads, and from where."""

from collections.abc import Sequence
from typing import NamedTuple

from kafka import OffsetAndMetadata, TopicPartition
from kafka.admin import OffsetSpec

from recsys.errors import FreshrecError
from recsys.records.entries import Kind
from recsys.records.mapping import Mapper, Source
from recsys.records.values import parse_time
from streams.cluster import Cluster, Denied

Offsets = dict[TopicPartition, int]


class Reading(NamedTuple):
    kind: Kind
    source: tuple[str, Mapper] | None = None
    start: str = "earliest"


def own_and_foreign(cluster: Cluster, sources: Sequence[Source]) -> dict[str, Reading]:
    foreign = {
        each.topic: Reading("events", (each.label, Mapper(each)), each.start)
        for each in sources
        if each.topic
    }
    return {cluster.events_topic: Reading("events")} | foreign | {cluster.catalog_topic: Reading("catalog")}


class Topics:
    """freshrec's own two are made if they are missing. Beside a source, they may stay missing."""

    def __init__(self, cluster: Cluster, sources: Sequence[Source] = (), partitions: int = 8) -> None:
        self.cluster, self.readings = cluster, own_and_foreign(cluster, sources)
        for topic, reading in list(self.readings.items()):
            try:
                if not reading.source:
                    cluster.ensure_topic(topic, partitions if reading.kind == "events" else 1)
                cluster.describe(topic)
            except Denied:
                if reading.source or (reading.kind == "events" and len(self.readings) == 2):
                    raise
                del self.readings[topic]

    @property
    def leading(self) -> str:
        """The shares follow its partitions."""
        return next(iter(self.readings))

    def floors(self, journal: str) -> Offsets:
        """Where each `start` lay when it was first read. A group that nobody joins remembers it."""
        group, floors = self.cluster.group(journal) + ".start", Offsets()
        for topic, reading in self.readings.items():
            if reading.start != "earliest":
                partitions = self.cluster.partitions(topic)
                if not (found := self._committed(group, partitions)):
                    found = self._starts(partitions, reading.start)
                    with self.cluster.admin() as admin:
                        errors = admin.alter_group_offsets(
                            group, {tp: OffsetAndMetadata(at, "", -1) for tp, at in found.items()}
                        )
                    if self._committed(group, partitions).keys() != found.keys():
                        raise FreshrecError(
                            f"cannot record where {topic} starts in the group {group}: {errors}"
                        )
                floors |= found
        return floors

    def lag(self, journal: str) -> int:
        """Messages that the intake has not yet journaled and committed."""
        partitions = [partition for topic in self.readings for partition in self.cluster.partitions(topic)]
        ends = self.cluster.offsets(partitions, OffsetSpec.LATEST)
        passed = (
            self.cluster.offsets(partitions, OffsetSpec.EARLIEST),
            self.floors(journal),
            self._committed(self.cluster.group(journal), partitions),
        )
        return sum(
            max(end - max(each.get(partition, 0) for each in passed), 0) for partition, end in ends.items()
        )

    def _starts(self, partitions: list[TopicPartition], start: str) -> Offsets:
        ends = self.cluster.offsets(partitions, OffsetSpec.LATEST)
        found = {} if start == "latest" else self.cluster.offsets(partitions, parse_time(start) // 1000)
        return ends | {partition: offset for partition, offset in found.items() if offset >= 0}

    def _committed(self, group: str, partitions: list[TopicPartition]) -> Offsets:
        with self.cluster.admin() as admin:
            found = admin.list_group_offsets({group: partitions})[group]
        return {partition: each.offset for partition, each in found.items() if each.offset >= 0}
