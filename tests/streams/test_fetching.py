"""The private parts of Faust that the intake leans on, against a real broker."""

import asyncio

import pytest
from confluent_kafka import Producer

from recsys.errors import Unavailable
from recsys.records.entries import decode_entries
from streams.cluster import Cluster
from streams.intake import Intake
from streams.topics import Topics


class MemoryJournal:
    id = "0"

    def __init__(self, failures=()):
        self.users, self.failures = [], list(failures)

    def append(self, payload):
        if self.failures:
            raise self.failures.pop()
        self.users += [user for batch in decode_entries(payload) for user in batch.events.users]


@pytest.fixture
def cluster(kafka, namespace):
    cluster = Cluster(kafka.address, namespace)
    Topics(cluster, partitions=3)
    yield cluster
    cluster.close()


def produce(producer, cluster, users):
    for user in users:
        producer.produce(cluster.events_topic, b'{"user": %d, "item": 1}' % user)
    assert producer.flush(30) == 0


def run(cluster, journal, meanwhile=lambda app: None):
    """Until nothing is left uncommitted, or the intake has failed."""

    async def main():
        intake = Intake(topics := Topics(cluster), journal)
        await intake.app.start()
        async with asyncio.timeout(60):
            while not intake.failure and await asyncio.to_thread(topics.lag, journal.id):
                meanwhile(intake.app)
                await asyncio.sleep(0.002)
        await intake.commit()
        await intake.app.stop()
        return intake.failure

    return asyncio.run(main())


def test_no_fetch_is_lost_when_faust_empties_its_queues(cluster, kafka):
    produce(Producer({"bootstrap.servers": kafka.address}), cluster, range(90_000))
    journal = MemoryJournal()
    assert run(cluster, journal, lambda app: (app.flow_control.clear(), app.flow_control.resume())) is None
    assert len(set(journal.users)) == 90_000


def test_aborted_transactions_do_not_count_and_the_lag_still_reaches_zero(cluster, kafka, namespace):
    producer = Producer({"bootstrap.servers": kafka.address, "transactional.id": namespace})
    producer.init_transactions(30)
    for user, end in enumerate([producer.abort_transaction, producer.commit_transaction] * 2):
        producer.begin_transaction()
        produce(producer, cluster, [user])
        end(30)
    journal = MemoryJournal()
    while len(journal.users) < 2:  # the broker writes a transaction's marker after it has answered
        run(cluster, journal)
    assert sorted(journal.users) == ["1", "3"]


def test_an_outage_is_ridden_out_but_a_failed_append_is_never_committed(cluster, kafka):
    produce(Producer({"bootstrap.servers": kafka.address}), cluster, range(10))
    assert isinstance(run(cluster, MemoryJournal([KeyError()])), KeyError)
    assert Topics(cluster).lag("0") == 10
    journal = MemoryJournal([Unavailable("down")] * 2)
    assert run(cluster, journal) is None
    assert len(journal.users) == 10
