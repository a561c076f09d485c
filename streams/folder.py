"""A journal's own folder in the directory that workers and the trainer share."""

import os
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import IO

import fsspec

from recsys.errors import Unavailable


class Folder:
    def __init__(self, location: str, journal: str) -> None:
        """`location` is a path, or any URL that fsspec can write to."""
        self.files, root = fsspec.url_to_fs(location, use_listings_cache=False)
        self.root = f"{root}/{journal}"

    def names(self, subfolder: str, suffix: str) -> list[str]:
        """In order, and without the suffix."""
        found = (path.rpartition("/")[2] for path in self.files.find(f"{self.root}/{subfolder}"))
        return sorted(name.removesuffix(suffix) for name in found if name.endswith(suffix))

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"cannot use {self.root}: {error}") from error

    @contextmanager
    def creating(self, path: str) -> Iterator[IO[bytes]]:
        """The file appears whole and on disk, or not at all."""
        folder = path.rpartition("/")[0]
        partial = f"{path}.{secrets.token_hex(4)}.partial"
        try:
            self.files.makedirs(folder, exist_ok=True)
            for left in self.files.find(folder):
                if left.endswith(".partial"):  # from a writer that was killed, or that has been replaced
                    with suppress(FileNotFoundError):
                        self.files.rm(left)
            with self.files.open(partial, "wb") as file:
                yield file
                if local := getattr(self.files, "local_file", False):
                    file.flush()
                    os.fsync(file.fileno())
            self.files.mv(partial, path)
            if local:
                descriptor = os.open(folder, os.O_RDONLY)
                os.fsync(descriptor)
                os.close(descriptor)
        except OSError as error:
            with suppress(OSError):
                self.files.rm(partial)
            raise Unavailable(f"cannot write {path}: {error}") from error


def keep_models(folder: Folder, names: Collection[str | None]) -> None:
    """Deletes all others."""
    with folder.reaching():
        for name in set(folder.names("models", ".zip")).difference(names):
            folder.files.rm(f"{folder.root}/models/{name}.zip")
