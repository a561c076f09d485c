"""The product's transport with no recommender in it: a topic, a second topic, then Redis."""

import sys
import threading
from collections.abc import Iterator

import msgspec
import redis
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition


def fetches(broker: str, topic: str) -> Iterator[list[bytes]]:
    consumer = Consumer({"bootstrap.servers": broker, "group.id": topic, "enable.auto.commit": False})
    partitions = consumer.list_topics(topic, timeout=30).topics[topic].partitions
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in partitions])
    while True:
        if (first := consumer.poll(1)) is not None:
            yield [message.value() for message in [first, *consumer.consume(1000, 0)] if not message.error()]


def forward(broker: str, source: str, journal: str) -> None:
    producer = Producer({"bootstrap.servers": broker, "linger.ms": 0, "socket.nagle.disable": True})
    for events in fetches(broker, source):
        producer.produce(journal, b"[%b]" % b",".join(events))
        producer.flush(30)


def main(broker: str, source: str, journal: str, redis_url: str) -> None:
    threading.Thread(target=forward, args=(broker, source, journal), daemon=True).start()
    store = redis.Redis.from_url(redis_url)
    print("relaying")
    for batches in fetches(broker, journal):
        events = [event for batch in batches for event in msgspec.json.decode(batch)]
        if events:
            store.mset({f"relay:{event['user']}": event["item"] for event in events})


if __name__ == "__main__":
    main(*sys.argv[1:])
