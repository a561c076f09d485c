"""Every role on one machine: the lookup service here, and the worker and trainer as children."""

import os
import tempfile
import threading
from collections.abc import Callable

import msgspec

from freshrec import roles
from freshrec.backends import Backends
from freshrec.processes import Supervised, stop_on_signals
from freshrec.settings import Settings
from recsys.records.values import now
from serving.progress import PROGRESS_KEYS, Progress

Companion = Callable[[str, threading.Event], None]


def serve_all(settings: Settings, companion: Companion | None = None) -> None:
    """Runs until a signal comes. `companion` gets a thread, the address, and the event that ends it."""
    stop, listener, backends = stop_on_signals(), roles.bind(settings), Backends(settings)
    _ = backends.store, backends.journal  # so that what cannot be reached is reported once, before any child
    with tempfile.TemporaryDirectory(prefix="freshrec-metrics-") as metrics:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics  # before anything imports prometheus_client
        inner = msgspec.structs.replace(settings, metrics_port=None)
        children = [Supervised(role, inner) for role in ("worker", "trainer")]
        try:
            if _wait_for_worker(backends, children, stop):
                url = roles.listen(settings, listener)
                if companion:
                    threading.Thread(
                        target=companion, args=(url, stop), name="companion", daemon=True
                    ).start()
                else:
                    roles.announce(settings, f"freshrec is serving at {url}. Ctrl-C stops it.")
                roles.lookup(settings, backends, listener, stop, is_demo=companion is not None)
        finally:
            stop.set()
            for child in children:
                child.signal_stop()
            for child in children:
                child.wait()


def _wait_for_worker(backends: Backends, children: list[Supervised], stop: threading.Event) -> bool:
    started = now()
    while Progress.read(backends.store.get(PROGRESS_KEYS), backends.journal.id).newest_start < started:
        for child in children:
            if child.failure:
                raise child.failure
        if stop.wait(0.02):
            return False
    for child in children:
        child.restarting = True
    return True
