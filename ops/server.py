"""A child process that listens on loopback, logs to a file and cannot outlive its launcher."""

import shutil
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"
LOG_TAIL = 6000


class LaunchError(RuntimeError):
    """A server could not be started; the message says why."""


class MissingProgram(LaunchError):
    """A program is not on PATH; the message says what to install."""


def require(program: str, *, apt: str, brew: str) -> str:
    """The path of `program`."""
    path = shutil.which(program)
    if path is None:
        raise MissingProgram(
            f"{program} was not found. Install it with `apt-get install {apt}` or `brew install {brew}`."
        )
    return path


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


class Server(ABC):
    """After `stop()` or `kill()`, `start()` brings it back on the same port with the same data."""

    start_timeout = 60.0
    stop_timeout = 30.0
    process: subprocess.Popen[bytes]

    def __init__(self, log_path: Path, port: int | None = None, env: Mapping[str, str] | None = None) -> None:
        self.port = port or free_port()
        self.address = f"{HOST}:{self.port}"
        self.log_path = log_path
        self._env = env
        self._log_start = 0
        self._watchdogs: list[subprocess.Popen[bytes]] = []

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Writes whatever the server needs on disk, and returns its command line."""

    @abstractmethod
    def _ready(self) -> bool: ...

    @property
    def running(self) -> bool:
        return hasattr(self, "process") and self.process.poll() is None

    def start(self) -> None:
        """Returns once the server is ready. Does nothing if it is running."""
        if self.running:
            return
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        self._spawn(self._prepare())
        try:
            self._wait_until_ready()
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """SIGTERM. A server that ignores it is killed, and that is an error."""
        if not self.running:
            return
        self.process.terminate()
        try:
            self.process.wait(self.stop_timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise TimeoutError(self._report(f"ignored SIGTERM for {self.stop_timeout:g} s")) from None

    def kill(self) -> None:
        """SIGKILL to the server's first process only, as in a crash."""
        if self.running:
            self.process.kill()
            self.process.wait()

    def close(self) -> None:
        """Stops the server, then kills whatever any of its runs left behind."""
        try:
            self.stop()
        finally:
            while self._watchdogs:
                self._watchdogs.pop().communicate()

    def log(self) -> str:
        """The output of every run so far."""
        return self.log_path.read_text(errors="replace")

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _spawn(self, command: list[str]) -> None:
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._env, process_group=0
            )
        # The watchdog shares the server's process group, and kills the group when its input closes.
        # The kernel closes that pipe however the launcher ends, SIGKILL included.
        watchdog = ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"]
        self._watchdogs.append(
            subprocess.Popen(watchdog, stdin=subprocess.PIPE, process_group=self.process.pid)
        )

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + self.start_timeout
        while self.running:
            if self._ready():
                return
            if time.monotonic() > deadline:
                raise LaunchError(self._report(f"was not ready after {self.start_timeout:g} s"))
            time.sleep(0.05)
        raise LaunchError(self._report(f"exited with code {self.process.returncode}"))

    def _latest_log(self) -> str:
        with self.log_path.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def _report(self, what: str) -> str:
        name = type(self).__name__
        return f"{name} on {self.address} {what}. Its log ends:\n{self._latest_log()[-LOG_TAIL:]}"
