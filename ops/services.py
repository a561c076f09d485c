"""A real Kafka, Redis and Prometheus, each keeping its data and log in one directory."""

import base64
import json
import re
import subprocess
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ops.jars import kafka_jars
from ops.server import HOST, LOG_TAIL, LaunchError, MissingProgram, Server, free_port, require

__all__ = ["Kafka", "LaunchError", "MissingProgram", "Prometheus", "Redis"]

JAVA_VERSION = 17
JAVA_OPTIONS = [
    "-Xmx512m",
    "-XX:+UseSerialGC",  # no collector threads to compete with the product on a small machine
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",  # it announces readiness
]


class Kafka(Server):
    """One node that is both broker and controller. Clients connect to `address`."""

    start_timeout = 120.0

    def __init__(
        self, directory: Path | str, port: int | None = None, settings: Mapping[str, object] = {}
    ) -> None:
        """`settings` are added to the broker's, and so is a listener among them."""
        self.directory, self._extra = Path(directory).absolute(), dict(settings)
        super().__init__(self.directory / "kafka.log", port)

    def _prepare(self) -> list[str]:
        java = [_java(), *JAVA_OPTIONS, "-cp", str(kafka_jars() / "*")]
        config = self.directory / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in self._settings().items()))
        if not (self.directory / "data" / "meta.properties").exists():
            _format_storage(java, config)
        return [*java, "kafka.Kafka", str(config)]

    def _ready(self) -> bool:
        return "Kafka Server started" in self._latest_log()

    def _settings(self) -> dict[str, object]:
        controller = f"{HOST}:{free_port()}"
        more = f",{self._extra['listeners']}" if "listeners" in self._extra else ""
        return self._extra | {
            "node.id": 1,
            "process.roles": "broker,controller",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}{more}",
            "advertised.listeners": f"PLAINTEXT://{self.address}{more}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": self.directory / "data",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
        }


class Redis(Server):
    """Clients connect to `url`. `stop()` saves the data; `kill()` rolls it back to the last save."""

    def __init__(
        self, directory: Path | str, port: int | None = None, options: Sequence[object] = ()
    ) -> None:
        self.directory, self._options = Path(directory).absolute(), options
        super().__init__(self.directory / "redis.log", port)
        self.url = f"redis://{self.address}"

    def _prepare(self) -> list[str]:
        return [
            require("redis-server", apt="redis-server", brew="redis"),
            *("--bind", HOST, "--port", str(self.port)),
            *("--dir", str(self.directory), "--save", "3600", "1"),
            *map(str, self._options),
        ]

    def _ready(self) -> bool:
        # A PING could be answered by some other Redis that already holds the port.
        return "Ready to accept connections" in self._latest_log()


class Prometheus(Server):
    """Scrapes one target with the project's alerts, and answers at `url`."""

    def __init__(self, directory: Path, target: str, port: int | None = None, seconds: int = 5) -> None:
        self.directory, self._target, self._seconds = directory.absolute(), target, seconds
        super().__init__(self.directory / "prometheus.log", port)
        self.url = f"http://{self.address}"

    def _prepare(self) -> list[str]:
        settings = {
            "global": {"scrape_interval": f"{self._seconds}s", "evaluation_interval": "15s"},
            "rule_files": [str(Path(__file__).with_name("prometheus") / "alerts.yml")],
            "scrape_configs": [{"job_name": "freshrec", "static_configs": [{"targets": [self._target]}]}],
        }
        (config := self.directory / "prometheus.yml").write_text(json.dumps(settings))  # which is YAML too
        program = require("prometheus", apt="prometheus", brew="prometheus")
        return [
            program,
            f"--config.file={config}",
            f"--storage.tsdb.path={self.directory / 'data'}",
            f"--web.listen-address={self.address}",
        ]

    def _ready(self) -> bool:
        return "Server is ready to receive web requests" in self._latest_log()


@contextmanager
def redis_cluster(directory: Path) -> Iterator[list[Redis]]:
    """Three masters, each of whose `url` reaches the whole cluster."""
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(
                Redis(directory / name, options=["--cluster-enabled", "yes", "--cluster-port", free_port()])
            )
            for name in "abc"
        ]
        command = [require("redis-cli", apt="redis-tools", brew="redis"), "--cluster", "create"]
        subprocess.run(
            [*command, *(node.address for node in nodes), "--cluster-yes"],
            capture_output=True,
            check=True,
            timeout=60,
        )
        deadline = time.monotonic() + 60
        while not all("Cluster state changed: ok" in node.log() for node in nodes):
            if time.monotonic() > deadline:
                raise LaunchError(f"The Redis Cluster in {directory} did not form.")
            time.sleep(0.05)
        yield nodes


def _java() -> str:
    apt, brew = "default-jre-headless", "openjdk"
    java = require("java", apt=apt, brew=brew)
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', banner)
    if version is None or int(version[1]) < JAVA_VERSION:
        raise MissingProgram(
            f"Kafka needs Java {JAVA_VERSION} or later, which {java} is not. "
            f"Install it with `apt-get install openjdk-{JAVA_VERSION}-jre-headless` or `brew install {brew}`."
        )
    return java


def _format_storage(java: list[str], config: Path) -> None:
    cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
    command = [*java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", f"--config={config}"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise LaunchError(f"Kafka could not format its storage:\n{(done.stdout + done.stderr)[-LOG_TAIL:]}")
