"""Real services and data sets, shared by every test."""

import os
import shutil
import threading
import uuid
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import Browser, Page, sync_playwright

from ops import services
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


@pytest.fixture(scope="session")
def redis_cluster(redis_server: Server, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """One of three nodes. It follows `redis_server` in being skipped where Redis is missing."""
    with services.redis_cluster(tmp_path_factory.mktemp("cluster")) as nodes:
        yield nodes[0]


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


@pytest.fixture
def browser() -> Iterator[Browser]:
    """One for each test, since Playwright's event loop would be in the way of others."""
    chromium = _program("chromium")
    with sync_playwright() as playwright:
        yield (browser := playwright.chromium.launch(executable_path=chromium))
        browser.close()


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The address of an empty web site on loopback."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path_factory.mktemp("site"))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="session")
def promtool() -> str:
    """Prometheus comes with it."""
    return _program("promtool")


def _program(name: str) -> str:
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path
