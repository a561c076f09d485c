"""A second process for work that is mostly Python, and would only wait for the GIL on a thread.

It is neither forked, which TensorFlow's threads forbid, nor spawned by `multiprocessing`, which would run a
user's script again.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from queue import SimpleQueue
from typing import Any

from recsys.errors import FreshrecError


class Apart(AbstractContextManager["Apart"]):
    """It ends when its input closes, however its parent ended."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # so that Ctrl-C reaches the parent alone
        )

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((function, arguments), self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise FreshrecError(f"training's second process ended with code {self._process.wait()}") from None

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._process:
            pass


def _serve() -> None:
    calls, results = SimpleQueue[Any](), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints is no result

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        function, arguments = calls.get()
        pickle.dump(function(*arguments), results, pickle.HIGHEST_PROTOCOL)
        results.flush()


if __name__ == "__main__":
    import recsys.training.run  # noqa: F401 (while its parent is still fitting)

    gc.freeze()
    _serve()
