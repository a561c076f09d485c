import subprocess
import sys
import time
import uuid

import pytest

from ops.product import Product

MANUAL = {"FRESHREC_TRAINING__AUTOMATIC": "false"}


def deployment(request, backend, directory):
    """The options of an embedded deployment, or of one on Kafka and Redis."""
    options = ["--data", directory, "--namespace", f"test-{uuid.uuid4().hex[:12]}"]
    if backend in ("services", "cluster"):
        options += ["--kafka", request.getfixturevalue("kafka").address]
        options += [
            "--redis",
            request.getfixturevalue("redis_server" if backend == "services" else "redis_cluster").url,
        ]
    return options


def freshrec(*arguments):
    command = [sys.executable, "-m", "freshrec", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)


def eventually(look, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


@pytest.fixture(scope="module", params=["embedded", "services"])
def product(request, tmp_path_factory):
    with Product(*deployment(request, request.param, tmp_path_factory.mktemp("data")), env=MANUAL) as product:
        yield product
