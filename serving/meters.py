"""How every role makes its metrics, so that each exists from the start and is right with several processes.

A metric belongs to one role's module, which no other role's process imports.
"""

import os
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

import psutil
from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    generate_latest,
    multiprocess,
    values,
)

if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
    # Nothing here forks, so no count need make a system call to see whether its process has changed.
    values.ValueClass = values.MultiProcessValue(cache(os.getpid))

_MEMORY = Gauge("freshrec_memory_bytes", "Resident memory.", ["role"], multiprocess_mode="mostrecent")
_LIMIT = Gauge(
    "freshrec_memory_limit_bytes", "The container's or machine's memory.", multiprocess_mode="mostrecent"
)


def counters(name: str, meaning: str, **labels: tuple[str, ...]) -> dict[str, Counter]:
    """By their labels' values, with spaces between."""
    counter = Counter(name, meaning, list(labels))
    return {" ".join(values): counter.labels(*values) for values in product(*labels.values())}


def gauge(name: str, meaning: str, *labels: str) -> Gauge:
    made = Gauge(name, meaning, labels, multiprocess_mode="mostrecent")
    if not labels:
        made.set(0)
    return made


def measure_memory(role: str) -> None:
    limit = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # no container, or no limit
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    _MEMORY.labels(role).set(psutil.Process().memory_info().rss)
    _LIMIT.set(limit)


def exposition() -> bytes:
    """Under `serve`, the processes share a folder of metrics, and this shows them all."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)
    return generate_latest(registry)
