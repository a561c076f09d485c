"""Collects the ranker's rows in a second process: it is mostly Python, and a thread would wait for the GIL.

The process is neither forked, which TensorFlow's threads forbid, nor spawned by `multiprocessing`, which
would run a user's script again. It ends when its input closes, however its parent ended.
"""

import gc
import io
import os
import subprocess
import sys
import threading
from contextlib import AbstractContextManager, suppress
from queue import SimpleQueue
from typing import IO

import msgspec
import numpy as np

from recsys.config import EngineConfig
from recsys.errors import FreshrecError
from recsys.state.snapshot import Snapshot
from recsys.training.model import Model, Parts
from recsys.training.replay import Replay
from recsys.training.rows import WIDTH, Row, RowCollector, collect_rows

_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.decode


class Apart(AbstractContextManager["Apart"]):
    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            process_group=0,  # so that Ctrl-C reaches the parent alone
        )
        self._sending = threading.Thread(target=self._send_log, name="sending the log")
        self._sending.start()

    def collect_rows(self, config: EngineConfig, fitted: Parts, first: int, last: int) -> RowCollector:
        assert self._process.stdin and self._process.stdout
        name, model = Model(fitted).encode()
        collector, answers = RowCollector(), self._process.stdout
        try:
            self._sending.join()
            _send(self._process.stdin, _encode((config, name, first, last)), model)
            collector.names, collector.asked, count = _decode(
                _receive(answers), type=tuple[tuple[list[str], list[str]], int, int]
            )
            for _ in range(count):
                raw, best, offsets, labels = (
                    np.frombuffer(_receive(answers), np.float32) for _ in Row._fields
                )
                collector.rows.append(Row(raw.reshape(-1, WIDTH), best, offsets, labels.reshape(WIDTH, -1)))
        except BrokenPipeError, EOFError:
            raise FreshrecError(f"training's second process ended with code {self._process.wait()}") from None
        return collector

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._sending.join()
        with suppress(BrokenPipeError), self._process:
            pass

    def _send_log(self) -> None:
        assert self._process.stdin
        self._replay.snapshot().write(file := io.BytesIO())
        with suppress(BrokenPipeError):  # which `collect_rows` will meet too
            _send(self._process.stdin, _encode(self._replay.config), file.getvalue())


def _send(pipe: IO[bytes], *messages: bytes) -> None:
    for message in messages:
        pipe.writelines((len(message).to_bytes(8), message))
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytearray:
    size = int.from_bytes(head := pipe.read(8))
    if len(message := bytearray(pipe.read(size))) < size or len(head) < 8:
        raise EOFError
    return message


def _serve() -> None:
    messages = SimpleQueue[bytearray]()
    given, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints is no answer

    def listen() -> None:
        try:
            while True:
                messages.put(_receive(given))
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    config = _decode(messages.get(), type=EngineConfig)
    replay = Replay(Snapshot.read(io.BytesIO(messages.get()), "of the log").restore(config))
    gc.collect()  # a state refers to itself
    gc.freeze()
    config, name, first, last = _decode(messages.get(), type=tuple[EngineConfig, str, int, int])
    collector = collect_rows(replay, config, Model.read(name, io.BytesIO(messages.get())).parts, first, last)
    _send(answers, _encode((collector.names, collector.asked, len(collector.rows))))
    for row in collector.rows:
        _send(answers, *(array.astype(np.float32, copy=False).tobytes() for array in row))


if __name__ == "__main__":
    _serve()
