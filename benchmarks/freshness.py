"""From a Kafka produce to a changed plain lookup, while other events keep arriving."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import msgspec
import numpy as np
import redis
from confluent_kafka import Producer

from benchmarks.report import BenchmarkError, Figure
from benchmarks.rig import EVENTS_TOPIC, Program, Rig
from benchmarks.synthetic import Events, user_id
from ops.server import HOST

RATE = 1_000
WARM_UP_SECONDS = 3
# During the first, the broker's JVM may still be compiling, which takes most of a core for seconds at a time.
ROUNDS = ("as traffic starts", "in steady traffic")
PROBES = 500
PROBING_SECONDS = 40
PROBE_TIMEOUT = 5
POLL_SECONDS = 0.001
AGAINST = "the transport alone: two topics, then Redis"

Shown = Callable[[str], list[str]]  # a user's items, best first


def baseline(rig: Rig) -> list[np.ndarray]:
    source, journal = "relay.events", "relay.journal"
    rig.create_topic(source)
    rig.create_topic(journal, partitions=1)
    args = (rig.kafka.address, source, journal, rig.redis.url)
    with (
        Program(rig.directory, "benchmarks.baselines.relay", *args, marker="relaying"),
        redis.Redis.from_url(rig.redis.url) as store,
    ):
        # Stands in for a list of one item, which goes once the relay has stored an event on it.
        return _rounds(rig, source, lambda user: [] if store.get(f"relay:{user}") == b"top" else ["top"])


def measure(rig: Rig, baseline: list[np.ndarray]) -> list[Figure]:
    # http.client, because a heavier client's own time would be a good part of the figure.
    with closing(HTTPConnection(HOST, rig.trained.port, timeout=PROBE_TIMEOUT)) as connection:

        def shown(user: str) -> list[str]:
            connection.request("GET", f"/v1/recommendations?user={user}")
            response = connection.getresponse()
            body = response.read()
            if response.status != 200:
                raise BenchmarkError(f"A lookup answered {response.status}: {body.decode()}")
            return [entry["item"] for entry in msgspec.json.decode(body)["items"]]

        rounds = _rounds(rig, EVENTS_TOPIC, shown)
    return [
        Figure(
            f"Freshness at {RATE:,} events/s, {when}, {name} of {len(delays)} probes",
            _milliseconds(delays, quantile),
            "ms",
            _milliseconds(alone, quantile),
            AGAINST,
        )
        for when, delays, alone in zip(ROUNDS, rounds, baseline, strict=True)
        for name, quantile in [("median", 0.5), ("p99", 0.99)]
    ]


def _milliseconds(delays: np.ndarray, quantile: float) -> float:
    return 1000 * float(np.quantile(delays, quantile, method="higher"))


def _rounds(rig: Rig, topic: str, shown: Shown) -> list[np.ndarray]:
    users = rig.rng.choice(np.unique(rig.history.users), (len(ROUNDS), PROBES), replace=False)
    return [_delays(rig, topic, shown, each) for each in users]


def _delays(rig: Rig, topic: str, shown: Shown, users: np.ndarray) -> np.ndarray:
    others = rig.new_events(2 * RATE * (WARM_UP_SECONDS + PROBING_SECONDS + PROBE_TIMEOUT))
    others = others[~np.isin(others.users, users)]  # only its probe may change a probed user's history
    config = {"bootstrap.servers": rig.kafka.address, "linger.ms": 0, "socket.nagle.disable": True}
    delays = []
    with Producer(config) as producer, _traffic(producer, topic, others):
        time.sleep(WARM_UP_SECONDS)
        deadline = time.perf_counter() + PROBING_SECONDS
        for user in users:
            delays.append(_probe(producer, topic, user_id(user), shown))
            if time.perf_counter() > deadline:
                break
            time.sleep(rig.rng.uniform(0, 0.02))  # or probes would fall in step with the worker's loop
    return np.array(delays)


def _probe(producer: Producer, topic: str, user: str, shown: Shown) -> float:
    """Seconds until the user's top item, once they have chosen it, leaves their list; infinite if never."""
    if not (items := shown(user)):
        raise BenchmarkError(f"The known user {user} has no recommendations.")
    began = time.perf_counter()
    producer.produce(topic, msgspec.json.encode({"user": user, "item": items[0]}))
    while items[0] in shown(user):
        if time.perf_counter() - began > PROBE_TIMEOUT:
            return math.inf
        time.sleep(POLL_SECONDS)
    return time.perf_counter() - began


@contextmanager
def _traffic(producer: Producer, topic: str, events: Events) -> Iterator[None]:
    """Produces `events` at RATE in the background. They state no time, so each is as new as its message."""
    messages = [
        msgspec.json.encode({key: record[key] for key in ("user", "item", "type")})
        for record in events.records()
    ]
    done = threading.Event()

    def produce() -> None:
        began = time.perf_counter()
        for number, message in enumerate(messages):
            if done.wait(max(0.0, began + number / RATE - time.perf_counter())):
                return
            producer.produce(topic, message)
            producer.poll(0)

    thread = threading.Thread(target=produce)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
