"""The servers and data that the benchmarks share, each made when it is first needed."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import numpy as np
import psutil
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.loading import Loaded, load
from benchmarks.report import BenchmarkError
from benchmarks.synthetic import Events, Shop, Size
from freshrec import Client
from ops.product import Product
from ops.server import Server
from ops.services import Kafka, Redis

NAMESPACE = "bench"
EVENTS_TOPIC = f"{NAMESPACE}.events"
PARTITIONS = 8
HISTORY_SECONDS = 30 * 86_400
NO_SCHEDULED_TRAINING = {"FRESHREC_TRAINING__AUTOMATIC": "false"}
_HOME = {"boosts": [{"where": "price<10", "factor": 2}], "per_category": 3, "variants": {"a": {}, "b": {}}}
PLACEMENTS = {"home": _HOME}
PATIENCE = 3600.0  # seconds for any one step; the large size needs many minutes


class Program(Server):
    """`python -m ARGS…`, which is ready once it has printed `marker`."""

    def __init__(
        self, directory: Path, *args: object, marker: str, port: int | None = None, **env: str
    ) -> None:
        super().__init__(directory / f"{args[0]}.log", port, os.environ | env)
        self._command = [sys.executable, "-u", "-m", *map(str, args)]
        self._marker = marker

    def _prepare(self) -> list[str]:
        return self._command

    def _ready(self) -> bool:
        return self._marker in self._latest_log()


class Rig(ExitStack):
    """Leaving it stops every server and deletes their data."""

    def __init__(self, size: Size, seed: int, embedded: bool = False) -> None:
        super().__init__()
        self.embedded = embedded
        self.training_seconds = 0.0
        self.seed = seed
        self.rng = np.random.default_rng(seed)
        self.shop = Shop(size, seed)
        self.history = self.shop.events(size.events, end=time.time(), seconds=HISTORY_SECONDS)
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="freshrec-bench-")))

    def new_events(self, count: int) -> Events:
        return self.shop.events(count, end=time.time(), seconds=1)

    @cached_property
    def kafka(self) -> Kafka:
        return self.enter_context(Kafka(self.directory / "kafka"))

    @cached_property
    def redis(self) -> Redis:
        redis = self.enter_context(Redis(self.directory / "redis"))
        self.callback(redis.kill)  # a stop would first save gigabytes that are about to be deleted
        return redis

    def create_topic(self, name: str, partitions: int = PARTITIONS) -> None:
        admin = AdminClient({"bootstrap.servers": self.kafka.address})
        admin.create_topics([NewTopic(name, partitions)])[name].result(60)

    @cached_property
    def backlog(self) -> str:
        """The events topic, holding the history as one unkeyed JSON event a message."""
        self.create_topic(EVENTS_TOPIC)
        with Producer({"bootstrap.servers": self.kafka.address}) as producer:
            for batch in self.history.batches(50_000):  # half of what the client's queue holds
                for message in batch.messages():
                    producer.produce(EVENTS_TOPIC, message)
                if producer.flush(60):
                    raise BenchmarkError("Kafka did not take the backlog.")
        return EVENTS_TOPIC

    @cached_property
    def settings(self) -> dict[str, str]:
        own = {"namespace": NAMESPACE, "data": str(self.directory / "freshrec")}
        return own if self.embedded else own | {"kafka": self.kafka.address, "redis": self.redis.url}

    @cached_property
    def product(self) -> Product:
        """Not yet started."""
        self._compile_kernels()
        product = Product(
            *(f"--{name}={value}" for name, value in self.settings.items()),
            env=NO_SCHEDULED_TRAINING | {"FRESHREC_ENGINE__PLACEMENTS": json.dumps(PLACEMENTS)},
        )
        product.start_timeout = product.stop_timeout = PATIENCE
        self.callback(product.close)
        return product

    @cached_property
    def loaded(self) -> Loaded:
        """Starts the product on the backlog, and lets it catch up."""
        self.backlog  # noqa: B018 (it must be there before the product starts)
        return load(self.product, len(self.history), PATIENCE)

    @cached_property
    def trained(self) -> Product:
        """The product, with the history, the items' attributes and a model."""
        product, client = self.product, Client(self.product.url)
        if self.embedded:
            product.start()
            client.write("events", self.history.messages(), imported=True)
        else:
            self.loaded  # noqa: B018
        client.write("items", self.shop.item_messages())
        product.settle(len(self.history), PATIENCE)
        self.training_seconds = timed_command("train", "--url", product.url)
        if product.settle(timeout=PATIENCE)["model"] is None:
            raise BenchmarkError("Training left no model active.")
        return product

    def _compile_kernels(self) -> None:
        """Runs a few events through a throwaway product, so that no figure includes Numba's compiler."""
        sample = self.history[:2_000]
        file = self.directory / "sample.jsonl"
        file.write_bytes(b"\n".join(sample.messages()))
        with Product("--data", self.directory / "warm-up", env=NO_SCHEDULED_TRAINING) as product:
            timed_command("import", file, "--url", product.url)
            product.settle(len(sample))


def command(*args: object) -> list[str]:
    return [sys.executable, "-m", "freshrec", *map(str, args)]


def timed_command(*args: object) -> float:
    began = time.perf_counter()
    done = subprocess.run(command(*args), capture_output=True, text=True, timeout=PATIENCE)
    if done.returncode:
        raise BenchmarkError(f"freshrec {args[0]} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began


def seconds(work: Callable[..., object], *args: object) -> float:
    began = time.perf_counter()
    work(*args)
    return time.perf_counter() - began


def child(product: Product, role: str) -> psutil.Process:
    return next(
        each for each in psutil.Process(product.process.pid).children(True) if role in each.cmdline()[-1]
    )
