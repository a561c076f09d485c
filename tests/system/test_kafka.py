"""From an independent Kafka client, through Faust, into Redis."""

import csv
import gzip
import json
from collections import defaultdict

import pytest
import redis
from confluent_kafka import Producer

from freshrec import Client
from ops.product import Product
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
