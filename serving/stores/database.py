"""A SQLite file that several threads and processes share."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from recsys.errors import Unavailable


class Database:
    def __init__(self, path: Path, schema: str, durable: bool = False) -> None:
        self._path = path
        self._durable = durable
        self._local = threading.local()
        with self.reading() as connection:
            # Two processes that switch a new file to WAL at once get "locked" with no wait.
            poll(lambda: _try_wal(connection), 10)
            connection.executescript(f"BEGIN IMMEDIATE; {schema}; COMMIT")

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        try:
            if not hasattr(self._local, "connection"):
                connection = sqlite3.connect(self._path, timeout=30, isolation_level=None)
                connection.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'NORMAL'}")
                connection.execute("PRAGMA page_size = 16384")
                connection.execute("PRAGMA secure_delete = ON")
                self._local.connection = connection
            yield self._local.connection
        except sqlite3.Error as error:
            raise Unavailable(f"cannot use {self._path}: {error}") from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self.reading() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def scrub(self) -> None:
        """Empties the write-ahead log, which still holds earlier versions of pages."""
        with self.reading() as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _try_wal(connection: sqlite3.Connection) -> bool:
    try:
        connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.OperationalError:
        return False
    return True


def poll[Found](look: Callable[[], Found], timeout: float) -> Found:
    """Looks until something is found, less often the longer nothing is: SQLite cannot wake a reader."""
    start = time.monotonic()
    while not (found := look()) and (waited := time.monotonic() - start) < timeout:
        time.sleep(min(0.0005 + waited / 20, 0.004))
    return found
