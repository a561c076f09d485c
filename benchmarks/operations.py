"""What an operator waits for, and the memory that Redis takes."""

import time

import numpy as np
import redis

from benchmarks.importing import import_rate
from benchmarks.report import Figure
from benchmarks.rig import NAMESPACE, NO_SCHEDULED_TRAINING, PATIENCE, Rig, seconds, timed_command
from benchmarks.synthetic import item_id, user_id
from freshrec import Client
from ops.product import Product
from serving import layout
from serving.stores.redis import RedisStore

SAMPLE = 2_000
ERASURES = 3


def measure(rig: Rig) -> list[Figure]:
    product, backup = rig.trained, rig.directory / "backup"
    client, url, status = Client(product.url), ("--url", product.url), product.settle(timeout=PATIENCE)
    figures = [
        Figure("Retraining everything from nothing", rig.training_seconds, "s"),
        *([] if rig.embedded else _redis_memory(rig, status["users"], status["items"])),
        Figure("freshrec --help", 1000 * timed_command("--help"), "ms"),
        Figure("freshrec status", 1000 * timed_command("status", *url), "ms"),
        Figure("freshrec verify", timed_command("verify", *url), "s"),
        Figure("freshrec export", timed_command("export", backup, *url), "s"),
    ]
    users = [user_id(user) for user in rig.rng.choice(rig.history.users, ERASURES)]
    erasing = np.median(
        [seconds(lambda user: client.wait(client.erase(user), PATIENCE), user) for user in users]
    )
    figures.append(Figure("Erasing a user, until published", erasing, "s"))
    figures.append(Figure("Stopping, with a snapshot", seconds(product.stop), "s"))
    figures.append(
        Figure("Restoring an export, until counted", import_rate(rig, backup, status["events"]), "events/s")
    )
    began = time.perf_counter()
    with Product("--data", rig.directory / "empty", env=NO_SCHEDULED_TRAINING):
        figures.append(Figure("Starting empty and embedded, until ready", time.perf_counter() - began, "s"))
    return [*figures, Figure("Starting from a snapshot, until ready", seconds(product.start), "s")]


def _redis_memory(rig: Rig, users: int, items: int) -> list[Figure]:
    """All that Redis uses, divided in proportion to the sizes of sampled values."""
    store = RedisStore(rig.redis.url, NAMESPACE)
    user, item = (
        np.mean([len(value) for value in store.get(keys) if value])
        for keys in (
            [layout.user_key(user_id(each)) for each in rig.rng.integers(users, size=SAMPLE)],
            [layout.item_key(item_id(each)) for each in rig.rng.integers(items, size=SAMPLE)],
        )
    )
    with redis.Redis.from_url(rig.redis.url) as client:
        kilobytes = client.info("memory")["used_memory"] / 1000 / (users * user + items * item)
    return [
        Figure("Redis memory for a user", user * kilobytes, "KB"),
        Figure("Redis memory for an item", item * kilobytes, "KB"),
    ]
