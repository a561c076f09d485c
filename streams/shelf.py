"""Snapshots and models in the directory that workers and the trainer share."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import fsspec

from recsys.archive import Damaged
from recsys.config import EngineConfig
from recsys.errors import Unavailable
from recsys.state.snapshot import Snapshot
from recsys.state.state import State
from recsys.training.model import Model

_KEPT_SNAPSHOTS = 2
_KEPT_MODELS = 10
log = logging.getLogger(__name__)


class Shelf:
    def __init__(self, location: str, journal: str) -> None:
        """`location` is a path, or any URL that fsspec can write to."""
        self._files, root = fsspec.url_to_fs(location, use_listings_cache=False)
        self._root = f"{root}/{journal}"

    def restore(self, config: EngineConfig) -> tuple[State, int]:
        """The state and position of the newest sound snapshot, or an empty state."""
        for position in reversed(self._snapshots()):
            path = self._snapshot_path(position)
            try:
                with self._files.open(path) as file:
                    return Snapshot.read(file, path).restore(config), position
            except FileNotFoundError:
                continue
            except Damaged as error:
                log.warning("%s; setting it aside", error)
                with suppress(OSError):
                    self._files.mv(path, path + ".damaged")  # so that it cannot justify trimming
        return State(config), 0

    def save_snapshot(self, snapshot: Snapshot, position: int) -> int:
        """Returns the position through which the journal is no longer needed."""
        with self._creating(self._snapshot_path(position)) as file:
            snapshot.write(file)
        positions = self._snapshots()
        for old in positions[:-_KEPT_SNAPSHOTS]:
            self._files.rm(self._snapshot_path(old))
        return positions[-_KEPT_SNAPSHOTS] if len(positions) >= _KEPT_SNAPSHOTS else 0

    def load_model(self, name: str) -> Model:
        try:
            return Model.decode(name, self._files.cat_file(self._model_path(name)))
        except OSError as error:
            raise Unavailable(f"cannot read model {name}: {error}") from error

    def save_model(self, model: Model, active: str | None) -> str:
        """Stores it, and drops the oldest models but never the `active` one."""
        name, content = model.encode()
        with self._creating(self._model_path(name)) as file:
            file.write(content)
        for path in sorted(self._files.find(f"{self._root}/models"), key=self._files.modified)[
            :-_KEPT_MODELS
        ]:
            if not path.endswith(f"/{active}.zip"):
                self._files.rm(path)
        return name

    def _model_path(self, name: str) -> str:
        return f"{self._root}/models/{name}.zip"

    def _snapshot_path(self, position: int) -> str:
        return f"{self._root}/snapshots/{position:012}.zip"

    def _snapshots(self) -> list[int]:
        names = [path.rpartition("/")[2] for path in self._files.find(f"{self._root}/snapshots")]
        return sorted(int(name[:-4]) for name in names if name.endswith(".zip") and name[:-4].isdigit())

    @contextmanager
    def _creating(self, path: str) -> Iterator[IO[bytes]]:
        """The file appears whole and on disk, or not at all."""
        folder = path.rpartition("/")[0]
        partial = f"{path}.{secrets.token_hex(4)}.partial"
        try:
            self._files.makedirs(folder, exist_ok=True)
            for left in self._files.find(folder):
                if left.endswith(".partial"):  # from a writer that was killed
                    self._files.rm(left)
            with self._files.open(partial, "wb") as file:
                yield file
                if local := getattr(self._files, "local_file", False):
                    file.flush()
                    os.fsync(file.fileno())
            self._files.mv(partial, path)
            if local:
                descriptor = os.open(folder, os.O_RDONLY)
                os.fsync(descriptor)
                os.close(descriptor)
        except OSError as error:
            with suppress(OSError):
                self._files.rm(partial)
            raise Unavailable(f"cannot write {path}: {error}") from error
