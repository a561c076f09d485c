"""freshrec itself, started through its command line as a user would start it."""

import os
import shutil
import sys
import tempfile
import time
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import httpx

from ops.server import Server, free_port


class Product(Server):
    """`python -m freshrec COMMAND --port PORT ARGS…`, with `env` added to the environment.

    It is ready when `/readyz` answers 200. The log is temporary unless `log_path` is given.
    """

    start_timeout = 180.0  # a first start compiles the kernels

    def __init__(
        self,
        *args: object,
        command: str = "serve",
        env: Mapping[str, str] | None = None,
        port: int | None = None,
        log_path: Path | None = None,
        program: Sequence[str] = (sys.executable, "-m", "freshrec"),
    ) -> None:
        if log_path is None:
            scratch = tempfile.mkdtemp(prefix="freshrec-")
            weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
            log_path = Path(scratch, f"{command}.log")
        super().__init__(log_path, port, {**os.environ, "PYTHONUNBUFFERED": "1", **(env or {})})
        self.url = f"http://{self.address}"
        self._command = [*program, command, "--port", str(self.port), *map(str, args)]
        # Plain HTTP on loopback: no proxy, and no idle connection to go stale over a restart.
        self._http = httpx.Client(
            headers={"authorization": f"Bearer {key}"}
            if (key := (env or {}).get("FRESHREC_KEYS__ADMIN"))
            else {},
            base_url=self.url,
            timeout=30,
            trust_env=False,
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def status(self) -> dict[str, Any]:
        return self._http.get("/v1/status").raise_for_status().json()

    def settle(self, events: int | None = None, timeout: float = 120.0) -> dict[str, Any]:
        """Waits until all is journaled and published, with exactly `events` held. Returns that status."""
        wanted = {"lag": 0, "source_lag": 0} | ({} if events is None else {"events": events})
        deadline = time.monotonic() + timeout
        last: object = None
        while self.running:
            try:
                last = status = self.status()
                if wanted.items() <= status.items():
                    return status
            except httpx.HTTPError as error:  # Kafka or Redis may be on their way back
                last = error
            if time.monotonic() > deadline:
                raise TimeoutError(self._report(f"did not reach {wanted} in {timeout:g} s; last: {last}"))
            time.sleep(0.05)
        raise RuntimeError(self._report(f"exited with code {self.process.returncode}"))

    def _prepare(self) -> list[str]:
        return self._command

    def _ready(self) -> bool:
        try:
            return self._http.get("/readyz", timeout=2).status_code == 200
        except httpx.TransportError:
            return False


class Role(Product):
    """A lone worker or trainer. It counts as ready once it runs; its metrics are at `url`."""

    def __init__(
        self, command: str, *args: object, env: Mapping[str, str] | None = None, log_path: Path | None = None
    ) -> None:
        port = free_port()
        env = {"FRESHREC_METRICS_PORT": str(port), **(env or {})}
        super().__init__(*args, command=command, env=env, port=port, log_path=log_path)

    def _ready(self) -> bool:
        return True
