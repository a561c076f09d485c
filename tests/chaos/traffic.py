"""Streams events through Kafka and HTTP, and remembers which were acknowledged."""

import csv
import gzip
import itertools
import json
import os
import threading
import time
from pathlib import Path

from confluent_kafka import KafkaException, Producer

from freshrec import Client, ServiceError
from tests.support import random_events

MOST_EVENTS = 1_000_000
_TICK_SECONDS, _EVENTS_A_TICK = 0.1, 10


def interactions():
    """Online Retail's purchases where the data sets are at hand, and otherwise generated ones."""
    path = Path(os.environ.get("TEST_DATA_DIR", "no data"), "online-retail", "events.csv.gz")
    if not path.exists():
        return random_events(0, 50_000, 2_000, 500)
    with gzip.open(path, "rt") as file:
        return list(itertools.islice(csv.DictReader(file), 200_000))


class Traffic:
    """Each event has a `request` of its own, by which it is found again and which never marks a retry.

    Those on Kafka have no id and no time, so only their offsets can tell one that is read twice.
    """

    def __init__(self, kafka, topic, url):
        self.sent, self.acknowledged = set(), set()
        self._topic, self._client = topic, Client(url, timeout=20, retries=0)
        settings = {"enable.idempotence": True, "topic.metadata.refresh.interval.ms": 2000, "log_level": 0}
        self._producer = Producer({"bootstrap.servers": kafka, "reconnect.backoff.max.ms": 500} | settings)
        self._rows, self._numbers = interactions(), itertools.count()
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=[send]) for send in (self.produce, self._post)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        self._producer.flush(120)

    def produce(self, count=_EVENTS_A_TICK):
        for event in self._next(count):
            try:
                self._producer.produce(self._topic, json.dumps(event), on_delivery=self._delivered)
            except BufferError, KafkaException:
                continue  # never acknowledged, so it may be missing
        self._producer.poll(0)

    def _delivered(self, error, message):
        if not error:
            self.acknowledged.add(json.loads(message.value())["request"])

    def _post(self):
        events = [event | {"id": event["request"]} for event in self._next(_EVENTS_A_TICK // 2)]
        for _ in range(20):
            try:
                self._client.send(events)
            except ServiceError:
                time.sleep(0.2)
            else:
                return self.acknowledged.update(event["request"] for event in events)
        return None

    def _next(self, count):
        for number in itertools.islice(self._numbers, count):
            row = self._rows[number % len(self._rows)]
            self.sent.add(str(number))
            yield {"user": row["user"], "item": row["item"], "type": "purchase", "request": str(number)}

    def _repeat(self, send):
        while not self._stop.wait(_TICK_SECONDS) and len(self.sent) < MOST_EVENTS:
            send()
