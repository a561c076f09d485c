"""Each role, put together from the settings. Imports are local, so that a role loads only what it needs."""

import asyncio
import logging
import os
import socket
import sys
import threading
from typing import Any

import msgspec

from freshrec.backends import Backends
from freshrec.intake import IntakeChild
from freshrec.processes import Child, calm_collector, stop_on_signals
from freshrec.settings import Settings
from recsys.errors import FreshrecError
from serving.hosts import is_loopback

_SLOW_START_SECONDS = 4
_SERVER: dict[str, Any] = {
    "interface": "asgi3",
    "lifespan": "off",
    "ws": "none",
    "log_config": None,
    "access_log": False,
    "proxy_headers": False,
    "server_header": False,
    "timeout_keep_alive": 75,
    "timeout_graceful_shutdown": 3,
}

log = logging.getLogger(__name__)


def worker(settings: Settings) -> None:
    intake = IntakeChild(settings) if settings.kafka else None

    from threadpoolctl import threadpool_limits

    from recsys.warmup import warm_up
    from streams.loop import Loop
    from streams.publishing.warmup import warm_up_publishing
    from streams.schedule import UpkeepConfig
    from streams.shelf import Shelf
    from streams.worker import run_worker

    backends = Backends(settings)
    journal, store = backends.journal, backends.store
    if not settings.journal_is_on_kafka:
        backends.claim_sole_worker()
    _serve_metrics(settings)
    notice = threading.Timer(_SLOW_START_SECONDS, log.info, ["a first start compiles the kernels"])
    notice.start()
    warm_up_publishing(warm_up(settings.engine))
    notice.cancel()
    loop = Loop(
        journal,
        store,
        Shelf(backends.folder),
        settings.engine,
        UpkeepConfig(settings.snapshot_minutes * 60, settings.retention),
    )
    threadpool_limits(1, "blas")  # its products are small, and idle BLAS threads spin
    sys.setswitchinterval(0.0005)  # the threads that feed the loop must not wait long for the GIL
    calm_collector()
    asyncio.run(run_worker(loop, intake, settings.journal_is_on_kafka))


def trainer(settings: Settings) -> None:
    from streams.reports import Reports
    from streams.trainer import Trainer

    stop, backends = stop_on_signals(), Backends(settings)
    schedule = Trainer(
        backends.store,
        backends.journal,
        Reports(backends.folder),
        settings.training,
        lambda afresh: Child("training afresh" if afresh else "training", settings).result(),
    )
    _serve_metrics(settings)
    schedule.serve(stop)


def training(settings: Settings, afresh: bool = False) -> dict[str, Any]:
    os.nice(10)
    from streams.shelf import Shelf
    from streams.training_run import run_training

    backends = Backends(settings)
    calm_collector()
    return run_training(backends.journal, Shelf(backends.folder), settings.engine, afresh)


def lookup(
    settings: Settings,
    backends: Backends,
    listener: socket.socket,
    stop: threading.Event,
    is_demo: bool = False,
) -> None:
    import uvicorn

    from recsys.records.types import type_weights
    from serving.http.service import LookupConfig, lookup_app
    from serving.http.transport import JoiningProtocol

    types = type_weights(settings.engine.weights)
    app = lookup_app(
        backends.store,
        backends.journal,
        backends.source_lag,
        LookupConfig(types, settings.keys, settings.source, settings.engine.placements, is_demo),
    )
    calm_collector()
    server = uvicorn.Server(uvicorn.Config(app, http=JoiningProtocol, **_SERVER))

    def follow_stop() -> None:  # for a signal that comes before the server has its own handlers
        stop.wait()
        server.should_exit = True

    threading.Thread(target=follow_stop, name="stop", daemon=True).start()
    server.run([listener])


def bind(settings: Settings) -> socket.socket:
    """Takes the port, which refuses connections until `listen` is called."""
    _need_keys(settings)
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        raise _cannot_listen(settings, error) from None
    return listener


def listen(settings: Settings, listener: socket.socket) -> str:
    """Returns the service's address."""
    try:
        listener.listen(2048)
    except OSError as error:
        raise _cannot_listen(settings, error) from None
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"http://{f'[{host}]' if ':' in host else host}:{settings.port}"


def announce(settings: Settings, text: str) -> None:
    if settings.log_format == "json":
        log.info("%s", text)
    else:
        print(text, flush=True)


def _cannot_listen(settings: Settings, error: OSError) -> FreshrecError:
    where = f"{settings.host}:{settings.port}"
    return FreshrecError(f"cannot listen on {where}: {error.strerror}. Choose another with --port or --host")


def _need_keys(settings: Settings) -> None:
    if not (settings.keys or is_loopback(settings.host)):
        raise FreshrecError(
            f"others could reach {settings.host or 'every address'}, so it takes keys: "
            "set FRESHREC_KEYS__ADMIN to the output of `openssl rand -hex 24`"
        )


def _serve_metrics(settings: Settings) -> None:
    """For a role that has no lookup service beside it."""
    if settings.metrics_port:
        import uvicorn

        from serving.http.app import metrics_app

        alone = msgspec.structs.replace(settings, port=settings.metrics_port)
        listen(alone, listener := bind(alone))
        server = uvicorn.Server(uvicorn.Config(metrics_app(settings.keys), **_SERVER))
        threading.Thread(target=server.run, args=([listener],), name="metrics", daemon=True).start()
