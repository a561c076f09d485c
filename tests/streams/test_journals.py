"""The contract of a journal, on both."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from recsys.errors import FreshrecError
from streams.cluster import Cluster
from streams.journals.journal import Gap
from streams.journals.kafka import KafkaJournal
from streams.journals.sqlite import SqliteJournal


@pytest.fixture(params=["sqlite", "kafka"])
def open_journal(request, tmp_path, namespace):
    def open_(name="a"):
        if request.param == "sqlite":
            (tmp_path / name).mkdir(exist_ok=True)
            return SqliteJournal(tmp_path / name)
        cluster = Cluster(request.getfixturevalue("kafka").address, namespace + name)
        request.addfinalizer(cluster.close)
        request.addfinalizer((journal := KafkaJournal(cluster)).close)
        return journal

    return open_


def read_all(journal, after=0):
    payloads, end = [], journal.end()
    while after < end:
        payloads += journal.read(after, 1)
        after = payloads[-1][0] if payloads else after
    return payloads


def test_payloads_come_back_in_order_from_any_position(open_journal):
    journal, large = open_journal(), random.Random(0).randbytes(12_000_000)
    assert (journal.end(), journal.read(0, 0.05)) == (0, [])
    assert [journal.append(payload) for payload in (b"a", large, b"c")] == [1, 2, 3]
    reopened = open_journal()
    assert read_all(reopened, 2) == [(3, b"c")]
    assert read_all(reopened) == [(1, b"a"), (2, large), (3, b"c")]


def test_a_journal_keeps_its_id_and_another_has_its_own(open_journal):
    assert open_journal().id == open_journal().id != open_journal("b").id


def test_concurrent_writers_each_learn_their_own_position(open_journal):
    journals = [open_journal(), open_journal()]
    with ThreadPoolExecutor(4) as pool:
        written = list(pool.map(lambda k: (journals[k % 2].append(b"%d" % k), b"%d" % k), range(60)))
    assert read_all(journals[0]) == sorted(written)


def test_a_waiting_reader_gets_a_later_append(open_journal):
    writer = threading.Timer(0.1, open_journal().append, [b"late"])
    writer.start()
    assert open_journal().read(0, 20) == [(1, b"late")]
    writer.join()


def test_reading_what_was_trimmed_or_never_written_is_an_error_not_a_skip(open_journal):
    journal = open_journal()
    for payload in (b"a", b"b"):
        journal.append(payload)
    journal.trim(2)
    assert (journal.end(), journal.append(b"c"), read_all(journal, 2)) == (2, 3, [(3, b"c")])
    for position in (1, 9):
        with pytest.raises(Gap):
            journal.read(position, 20)


def test_kafkas_retention_cannot_eat_the_journal(kafka, namespace, request):
    request.addfinalizer((cluster := Cluster(kafka.address, namespace)).close)
    cluster.ensure_topic(f"{namespace}.journal", 1)  # as an operator might, with Kafka's seven days
    with pytest.raises(FreshrecError, match=r"give it retention\.ms=-1"):
        KafkaJournal(cluster)
