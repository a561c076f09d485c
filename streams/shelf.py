"""Snapshots and models, as files."""

import logging
from contextlib import suppress

from recsys.archive import Damaged
from recsys.config import EngineConfig
from recsys.errors import Unavailable
from recsys.state.snapshot import Snapshot
from recsys.state.state import State
from recsys.training.model import Model
from streams.folder import Folder

_KEPT_SNAPSHOTS = 2
_KEPT_MODELS = 10
log = logging.getLogger(__name__)


class Shelf:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._files, self._root = folder, folder.files, folder.root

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
        with self._folder.creating(self._snapshot_path(position)) as file:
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
        with self._folder.creating(self._model_path(name)) as file:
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
        return [int(name) for name in self._folder.names("snapshots", ".zip") if name.isdigit()]
