"""Runs Kafka, Redis, freshrec and Prometheus on loopback until Ctrl-C or SIGTERM."""

import argparse
import shutil
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from ops.product import Product
from ops.server import HOST, LaunchError, Server
from ops.services import Kafka, Prometheus, Redis


def run(directory: Path, port: int, kafka_port: int, redis_port: int, prometheus_port: int) -> None:
    kafka = Kafka(directory / "kafka", kafka_port)
    redis = Redis(directory / "redis", redis_port)
    product = Product(
        *("--kafka", kafka.address, "--redis", redis.url, "--data", directory / "freshrec"),
        port=port,
        log_path=directory / "freshrec.log",
    )
    servers: list[tuple[str, Server, str, str]] = [
        ("Redis", redis, redis.url, "--redis-port"),
        ("Kafka", kafka, kafka.address, "--kafka-port"),
        ("freshrec", product, product.url, "--port"),
    ]
    if shutil.which("prometheus"):
        prometheus = Prometheus(directory / "prometheus", product.address, prometheus_port)
        servers.append(("Prometheus", prometheus, prometheus.url, "--prometheus-port"))
    else:
        print("Prometheus is not installed, so it is left out.", flush=True)
    for _, server, _, flag in servers:
        _check_free(server.port, flag)
    with ExitStack() as started:
        for name, server, address, _ in servers:
            started.enter_context(server)
            print(f"{name:<12}{address}", flush=True)
        print(f"Data and logs are in {directory}. Ctrl-C stops everything.", flush=True)
        while True:
            for name, server, _, _ in servers:
                if not server.running:
                    raise LaunchError(f"{name} stopped by itself; see {server.log_path}.")
            time.sleep(0.5)


def _check_free(port: int, flag: str) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise LaunchError(f"Port {port} is not free. Choose another with {flag}.") from error


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ops.stack", description=__doc__)
    parser.add_argument("--directory", type=Path, default=Path(".stack"), help="holds the data and logs")
    for flag, default in [
        ("--port", 8080),
        ("--kafka-port", 9092),
        ("--redis-port", 6380),
        ("--prometheus-port", 9091),
    ]:
        # Redis and Prometheus are off their usual ports, which a system service often fills.
        parser.add_argument(flag, type=int, default=default, help="default %(default)s; 0 picks a free one")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            run(**vars(parser.parse_args()))
    except LaunchError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
