"""From an independent Kafka client, through Faust, into Redis."""

import csv
import gzip
import json
from collections import defaultdict
from contextlib import closing

import pytest
import redis
from confluent_kafka import Producer

import freshrec as freshrec_package
from freshrec import Client
from ops.product import Product
from streams.cluster import Cluster
from tests.support import names, scores
from tests.system.conftest import MANUAL, deployment, eventually, freshrec


@pytest.fixture
def options(request, tmp_path):
    return deployment(request, "services", tmp_path)


@pytest.fixture
def produce(kafka, options):
    producer = Producer({"bootstrap.servers": kafka.address, "queue.buffering.max.messages": 1_000_000})

    def produce(records, topic="events"):
        for record in records:
            is_raw = record is None or isinstance(record, bytes)
            producer.produce(f"{options[3]}.{topic}", record if is_raw else json.dumps(record))
        assert producer.flush(60) == 0

    return produce


def test_online_retail(options, produce, data_dir):
    with gzip.open(data_dir / "online-retail" / "events.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    with Product(*options, env=MANUAL) as product:
        produce(rows)
        assert (len(rows), product.settle(386_250)["rejected"]) == (396_337, 0)
        result = freshrec("verify", "--json", "--url", product.url)
        assert result.returncode == 0
        assert json.loads(result.stdout)["checks"]["row sums"] == {"compared": 3659, "different": 0}

        buyers = defaultdict(set)
        for row in rows:
            buyers[row["item"]].add(row["user"])
        published = scores(Client(product.url).similar("22423", "count"))
        shared = {item: len(users & buyers["22423"]) for item, users in buyers.items() if item != "22423"}
        assert published.items() <= shared.items()
        assert list(published.values()) == sorted(shared.values(), reverse=True)[:10]


def test_bad_messages_do_not_stop_the_stream(options, produce):
    with Product(*options, env=MANUAL) as product:
        produce(
            [b"\xff\x00", None, [{"user": "a", "item": "x"}, {"user": "a"}], b"{", {"user": "a", "item": "y"}]
        )
        produce([{"item": "y", "title": "Why"}, {"title": "of nothing"}], "catalog")
        assert product.settle(2)["rejected"] == 4
        assert Client(product.url).similar("x", details=True)[0].attributes == {"title": "Why"}


def test_kill_9_in_a_backlog_loses_nothing_and_counts_nothing_twice(options, produce):
    with Product(*options, env=MANUAL) as product:
        product.stop()
        # No times and no ids, so that only their offsets tell a message that is read again.
        produce({"user": k % 5000, "item": k % 499} for k in range(400_000))
        product.start()
        eventually(lambda: product.status()["events"])
        product.kill()
        product.start()
        product.settle(400_000)
        assert Client(product.url).verify()["equal"]


def test_a_flushed_redis_is_filled_again(options, produce, redis_server):
    with Product(*options, env=MANUAL) as product:
        produce([{"user": "a", "item": "x"}, {"user": "a", "item": "y"}])
        product.settle(2)
        redis.Redis.from_url(redis_server.url).flushall()
        product.settle(2)
        assert names(Client(product.url).similar("x")) == ["y"]


def test_a_kafka_topic_can_feed_an_embedded_journal(options, produce):
    with Product(*options[:6], env=MANUAL | {"FRESHREC_JOURNAL": "embedded"}) as product:
        produce([{"user": "a", "item": "x"}, {"user": "a", "item": "y"}])
        product.settle(2)
        assert names(Client(product.url).similar("x")) == ["y"]


def test_rejects_that_outgrow_their_messages_do_not_block_the_journal(options, kafka):
    with Product(*options, env=MANUAL) as product:
        settings = {"compression.type": "gzip", "linger.ms": 500, "batch.size": 5_000_000}
        producer = Producer({"bootstrap.servers": kafka.address, "message.max.bytes": 5_000_000} | settings)
        for message in [b"[" + b"1," * 49_999 + b"1]"] * 10 + [b'{"user": "a", "item": "x"}']:
            producer.produce(f"{options[3]}.events", message, partition=0)
        producer.flush(30)
        assert product.settle(1)["rejected"] == 500_000


def test_a_recreated_topic_is_read_from_its_start(options, kafka):
    def produce(count):
        producer = Producer({"bootstrap.servers": kafka.address})
        for item in range(count):
            producer.produce(topic, json.dumps({"user": "a", "item": item}), partition=0)
        producer.flush(30)

    topic, cluster = f"{options[3]}.events", Cluster(kafka.address, options[3])
    with Product(*options, env=MANUAL) as product, closing(cluster):
        produce(100)
        product.settle(100)
        with cluster.admin() as admin:
            admin.delete_topics([topic])
            eventually(lambda: topic not in admin.list_topics())
        cluster.ensure_topic(topic, 8)
        produce(50)
        product.settle(150)


def test_the_producer_checks_records_and_delivers_them(options, kafka):
    with Product(*options, env=MANUAL) as product:
        with freshrec_package.Producer(kafka.address, options[3]) as producer:
            with pytest.raises(freshrec_package.FreshrecError, match="index 1 is bad: item is missing"):
                producer.send([{"user": "b", "item": "x"}, {"user": "b"}])
            producer.send({"user": "a", "item": item} for item in "xxy")
            producer.send_catalog({"item": "y", "title": "Why"})
        product.settle(3)
        assert Client(product.url).similar("x", details=True)[0].attributes == {"title": "Why"}
