"""How soon an ordinary user's list changes beside a huge bot, and beside a huge item."""

import itertools
import threading
import time
from collections.abc import Callable

import numpy as np

from benchmarks.report import Figure
from benchmarks.rig import NO_SCHEDULED_TRAINING, PATIENCE, Rig
from benchmarks.synthetic import item_id, user_id
from freshrec import Client
from ops.product import Product
from ops.services import Redis

MILLION = 1_000_000
ORDINARY_EVENTS = 200_000
RATE = 200  # of the other traffic, in events a second
PROBES = 300


def measure(rig: Rig) -> list[Figure]:
    history, items = rig.history[:ORDINARY_EVENTS], int(rig.history.items.max()) + 1
    users = [user_id(user) for user in rig.rng.choice(np.unique(history.users), PROBES)]
    cases: dict[str, Callable[[int], dict[str, str]]] = {
        "a bot with a million events": lambda k: {"user": "bot", "item": item_id(k % items)},
        "an item with a million users": lambda k: {"user": f"fan-{k}", "item": "hit"},
    }
    # Retention would soon cut the bot down.
    env = NO_SCHEDULED_TRAINING | {"FRESHREC_SNAPSHOT_MINUTES": "600"}
    with (
        Redis(rig.directory / "skew-redis") as redis,  # its own, since the rig's is weighed later
        Product("--data", rig.directory / "skew", "--redis", redis.url, env=env) as product,
    ):
        client, figures = Client(product.url), []
        client.wait(client.write("events", history.messages()), PATIENCE)
        calm = _delays(client, users, lambda k: {"user": f"other-{k}", "item": item_id(k % items)})
        for name, event in cases.items():
            client.wait(client.send(map(event, range(MILLION))), PATIENCE)
            delays = _delays(client, users, lambda k, event=event: event(MILLION + k))
            figures += [
                Figure(
                    f"Freshness beside {name}, p{p}",
                    np.percentile(delays, p),
                    "ms",
                    np.percentile(calm, p),
                    "without",
                )
                for p in (50, 99)
            ]
    return figures


def _delays(client: Client, users: list[str], event: Callable[[int], dict[str, str]]) -> list[float]:
    done, delays = threading.Event(), []

    def traffic() -> None:
        for k in itertools.takewhile(lambda _: not done.wait(2 / RATE), range(0, 100_000, 2)):
            client.send([event(k), event(k + 1)])

    (thread := threading.Thread(target=traffic)).start()
    try:
        for user in users:
            top, began = client.recommend(user, n=1)[0].item, time.perf_counter()
            client.send({"user": user, "item": top})
            while client.recommend(user, n=1)[0].item == top and time.perf_counter() < began + 5:
                time.sleep(0.001)
            delays.append(1000 * (time.perf_counter() - began))
            time.sleep(0.01)
    finally:
        done.set()
        thread.join()
    return delays
