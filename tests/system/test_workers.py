"""Three workers in one consumer group."""

import json
import signal
from contextlib import ExitStack

import httpx
import pytest
from confluent_kafka import Producer

from freshrec import Client, ServiceError
from ops.product import Product, Role
from ops.services import Kafka
from tests.support import names, random_events
from tests.system.conftest import MANUAL, deployment, eventually

OFTEN = MANUAL | {"FRESHREC_SNAPSHOT_MINUTES": "0.005"}


@pytest.mark.parametrize("backend", ["services", "cluster"])
def test_workers_join_split_the_work_and_leave(request, tmp_path, kafka, backend):
    options, producer = deployment(request, backend, tmp_path), Producer({"bootstrap.servers": kafka.address})

    def produce(seed):
        for k, event in enumerate(random_events(seed, 800, users=400)):
            producer.produce(
                f"{options[3]}.events", json.dumps(event | {"id": f"{seed}-{k}"}), partition=k % 8
            )
        assert producer.flush(30) == 0

    def sharing(count):
        work = lookup.status()["work"]
        return work if len(work) == count and sum(each["shares"] for each in work) == 64 else None

    with ExitStack() as stack:
        first = stack.enter_context(Role("worker", *options, env=OFTEN))
        lookup = stack.enter_context(Product(*options, command="lookup"))
        client = Client(lookup.url)
        for seed in (1, 2, 3):  # until the journal is trimmed, so that the newcomers need a snapshot
            produce(seed)
            position = int(client.send({"user": "a", "item": seed}).rpartition("-")[2])
            eventually(lambda: any(int(path.stem) >= position for path in tmp_path.rglob("snapshots/*.zip")))  # noqa: B023
        others = [stack.enter_context(Role("worker", *options, env=OFTEN)) for _ in range(2)]
        eventually(lambda: sharing(3))
        produce(4)
        lookup.settle(3203)
        eventually(lambda: (work := sharing(3)) and all(each["messages"] and each["lists"] for each in work))
        assert all(client.verify() == client.verify() | {"equal": True, "events": 3203} for _ in range(3))

        first.stop()
        others[0].kill()
        produce(5)
        lookup.settle(4003)
        eventually(lambda: sharing(1))
        assert client.similar("0", "count") == client.similar(
            "0", "count", after=client.send({"user": "b", "item": "z"})
        )


def test_a_worker_frozen_while_the_journal_is_trimmed_starts_again_from_a_snapshot(request, tmp_path):
    options = deployment(request, "services", tmp_path)
    with (
        Role("worker", *options, env=OFTEN) as one,
        Role("worker", *options, env=OFTEN) as two,
        Product(*options, command="lookup") as lookup,
    ):
        client = Client(lookup.url)
        eventually(lambda: lookup.status()["workers"] == 2)
        one.process.send_signal(signal.SIGSTOP)
        try:
            for item in range(5):
                client.wait(receipt := client.send({"user": "a", "item": item}))
                eventually(lambda: any(tmp_path.rglob(f"*0{receipt.rpartition('-')[2]}.zip")))
        finally:
            one.process.send_signal(signal.SIGCONT)
        two.stop()
        assert len(client.similar(0, after=client.send({"user": "a", "item": "last"}), timeout=60)) == 5
        assert "starts again from the newest snapshot" in one.log()


def test_lookups_go_on_and_readyz_tells_the_truth_while_kafka_or_the_worker_is_down(
    kafka, redis_server, tmp_path, namespace
):
    with Kafka(tmp_path / "kafka") as broker, ExitStack() as stack:
        options = [
            "--data",
            tmp_path,
            "--namespace",
            namespace,
            "--kafka",
            broker.address,
            "--redis",
            redis_server.url,
        ]
        worker = stack.enter_context(Role("worker", *options))
        lookup = stack.enter_context(Product(*options, command="lookup"))
        client, http = (
            Client(lookup.url, retries=0),
            stack.enter_context(httpx.Client(base_url=lookup.url, trust_env=False, timeout=30)),
        )
        client.wait(client.send([{"user": "a", "item": "x"}, {"user": "a", "item": "y"}]))

        def check(cause):
            eventually(lambda: cause in http.get("/readyz").text)
            assert (http.get("/readyz").status_code, http.get("/readyz?for=lookups").status_code) == (
                503,
                200,
            )
            assert names(client.similar("x")) == ["y"]

        worker.kill()
        broker.kill()
        check("journal does not answer")
        with pytest.raises(ServiceError) as refusal:
            client.send({"user": "a", "item": "z"})
        assert refusal.value.status == 503
        broker.start()
        check("no live worker")
