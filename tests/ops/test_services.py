import subprocess
import sys
import time

import psutil
import pytest
import redis
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from ops.jars import kafka_jars
from ops.product import Product
from ops.services import Kafka, LaunchError, MissingProgram, Redis


def test_kafka_keeps_its_address_and_messages_over_a_kill(kafka, namespace):
    producer = Producer({"bootstrap.servers": kafka.address})
    producer.produce(namespace, b"kept")
    assert producer.flush(60) == 0
    producer.close()

    kafka.kill()
    assert not kafka.running
    kafka.start()

    with Consumer({"bootstrap.servers": kafka.address, "group.id": namespace}) as consumer:
        consumer.assign([TopicPartition(namespace, 0, OFFSET_BEGINNING)])
        assert consumer.poll(60).value() == b"kept"


def test_redis_keeps_its_address_and_keys_over_a_stop(redis_server, namespace):
    with redis.Redis.from_url(redis_server.url) as client:
        client.set(namespace, b"kept")
    redis_server.stop()
    assert redis_server.process.returncode == 0
    redis_server.start()
    with redis.Redis.from_url(redis_server.url) as client:
        assert client.get(namespace) == b"kept"


def test_another_server_on_the_port_is_not_taken_for_ours(redis_server, tmp_path):
    with pytest.raises(LaunchError, match="already in use"), Redis(tmp_path, redis_server.port):
        pass


@pytest.mark.usefixtures("redis_server")  # skips where Redis is not installed
def test_no_server_outlives_a_killed_launcher(tmp_path, pytestconfig):
    script = "import sys; from ops.services import Redis\nwith Redis(sys.argv[1]): input('ready\\n')"
    command = [sys.executable, "-c", script, tmp_path]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=pytestconfig.rootpath) as launcher:
        assert launcher.stdout.readline() == b"ready\n"
        children = psutil.Process(launcher.pid).children(recursive=True)
        assert any(child.name().startswith("redis") for child in children)
        launcher.kill()

    deadline = time.monotonic() + 30
    while any(map(alive, children)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(alive, children))


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("launch", "package"),
    [
        (lambda directory: Kafka(directory).start(), "default-jre-headless"),
        (lambda directory: Redis(directory).start(), "redis-server"),
        (lambda directory: kafka_jars(), "maven"),
    ],
)
def test_a_missing_program_says_what_to_install(launch, package, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(MissingProgram, match=f"apt-get install {package}"):
        launch(tmp_path)


def test_a_product_that_exits_fails_the_start_with_its_log():
    product = Product("--no-such-option")
    with pytest.raises(LaunchError, match="exited with code") as failure, product:
        pass
    assert product.log().strip()
    assert product.log() in str(failure.value)
