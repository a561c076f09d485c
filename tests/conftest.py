"""Real services and data sets, shared by every test."""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from ops.server import MissingProgram, Server
from ops.services import Kafka, Redis

# The first example of a property may compile kernels, so nothing is judged by time.
settings.register_profile(
    "freshrec", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("freshrec")


def serve(server: Server) -> Iterator[Server]:
    try:
        server.start()
    except MissingProgram as missing:
        if os.environ.get("CI"):
            pytest.fail(str(missing), pytrace=False)
        pytest.skip(str(missing))
    with server:
        yield server


@pytest.fixture(scope="session")
def kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """A broker at `.address`. A test that kills it must start it again."""
    yield from serve(Kafka(tmp_path_factory.mktemp("kafka")))


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """A Redis at `.url`. A test that kills it must start it again."""
    yield from serve(Redis(tmp_path_factory.mktemp("redis")))


@pytest.fixture
def namespace() -> str:
    """Keeps one test's topics, groups and keys apart from the others'."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def data_dir() -> Path:
    """The folder of public data sets."""
    folder = os.environ.get("TEST_DATA_DIR")
    if not folder or not Path(folder).is_dir():
        pytest.skip("TEST_DATA_DIR does not name a folder of data sets")
    return Path(folder)
