"""The lookup service's metrics."""

import os

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)

REQUEST_SECONDS = Histogram(
    "freshrec_http_request_seconds", "Time taken to answer a request.", ["path"], buckets=_SECONDS
)
ERRORS = Counter("freshrec_http_errors_total", "Requests answered with an error.", ["status"])
FALLBACKS = Counter("freshrec_lookup_fallbacks_total", "Plain calls that a worker had to compute.")
for _status in ("400", "401", "403", "404", "413", "429", "500", "503", "504"):
    ERRORS.labels(_status)


def exposition() -> bytes:
    """Under `serve`, the processes share a folder of metrics, and this shows them all."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)
    return generate_latest(registry)
