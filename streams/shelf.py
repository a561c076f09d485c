"""Snapshots and models, as files."""

import logging
from contextlib import suppress
from itertools import islice

from recsys.archive import Damaged, check_archive
from recsys.config import EngineConfig
from recsys.errors import Unavailable
from recsys.state.snapshot import Snapshot
from recsys.state.state import State
from recsys.training.model import Model
from streams.folder import Folder, keep_models
from streams.journals.journal import Gap

_KEPT_SNAPSHOTS = 2
_KEPT_MODELS = 10
log = logging.getLogger(__name__)


class Shelf:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._files, self._root = folder, folder.files, folder.root

    def restore(self, config: EngineConfig) -> tuple[State, int]:
        """The state and position of the newest sound snapshot, or an empty state."""
        tried: set[int] = set()
        while untried := set(self._snapshots()) - tried:  # a worker may be replacing them meanwhile
            tried.add(position := max(untried))
            path = self._snapshot_path(position)
            try:
                with self._files.open(path) as file:
                    return Snapshot.read(file, path).restore(config), position
            except FileNotFoundError:
                continue
            except Damaged as error:
                self._set_aside(path, error)
        return State(config), 0

    def restore_past(self, config: EngineConfig, position: int) -> tuple[State, int]:
        """For a reader that the journal was trimmed past, which happens only behind a later snapshot."""
        restored = self.restore(config)
        if restored[1] <= position:
            raise Gap(position)
        return restored

    def save_snapshot(self, snapshot: Snapshot, position: int) -> int:
        """Returns the position through which the journal is no longer needed."""
        with self._folder.creating(self._snapshot_path(position)) as file:
            snapshot.write(file)
        with self._folder.reaching():
            sound = list(islice(filter(self._is_sound, reversed(self._snapshots())), _KEPT_SNAPSHOTS))
            if len(sound) < _KEPT_SNAPSHOTS:
                return 0
            kept = [self._snapshot_path(each) for each in self._snapshots() if each >= sound[-1]]
            for path in self._files.find(f"{self._root}/snapshots"):
                if path not in kept and not path.endswith(".partial"):
                    self._files.rm(path)
        return sound[-1]

    def load_model(self, name: str, to_serve: bool = False) -> Model:
        try:
            with self._files.open(self._model_path(name)) as file:
                return Model.read(name, file, to_serve)
        except OSError as error:
            raise Unavailable(f"cannot read model {name}: {error}") from error

    def save_model(self, model: Model, active: str | None) -> str:
        """Stores it, and drops the oldest models but never the `active` one."""
        name, content = model.encode()
        with self._folder.creating(self._model_path(name)) as file:
            file.write(content)
        with self._folder.reaching():
            newest = sorted(
                self._folder.names("models", ".zip"),
                key=lambda each: self._files.modified(self._model_path(each)),
            )
        keep_models(self._folder, {active, *newest[-_KEPT_MODELS:]})
        return name

    def _is_sound(self, position: int) -> bool:
        """Reads it all back, since the journal is about to be trimmed on its word."""
        path = self._snapshot_path(position)
        try:
            with self._files.open(path) as file:
                check_archive(file, f"snapshot {path}")
        except Damaged as error:
            self._set_aside(path, error)
            return False
        return True

    def _set_aside(self, path: str, error: Damaged) -> None:
        log.warning("%s; setting it aside", error)
        with suppress(OSError):
            self._files.mv(path, path + ".damaged")  # so that it cannot justify trimming

    def _model_path(self, name: str) -> str:
        return f"{self._root}/models/{name}.zip"

    def _snapshot_path(self, position: int) -> str:
        return f"{self._root}/snapshots/{position:012}.zip"

    def _snapshots(self) -> list[int]:
        return [int(name) for name in self._folder.names("snapshots", ".zip") if name.isdigit()]
