"""The embedded store."""

import time
from collections.abc import Sequence
from pathlib import Path

from serving.layout import RECORD_FIELD, Key
from serving.stores.database import Database, poll
from serving.stores.store import MAILBOX_SECONDS, MAILBOX_SIZE, Chunk, Outcome

_VALUES = (
    "CREATE TABLE IF NOT EXISTS published (share INT, field BLOB, value BLOB, PRIMARY KEY (share, field))"
)
_MAIL = """
CREATE TABLE IF NOT EXISTS mail (id INTEGER PRIMARY KEY, mailbox TEXT, posted REAL, message BLOB);
CREATE INDEX IF NOT EXISTS by_mailbox ON mail (mailbox, id);
CREATE INDEX IF NOT EXISTS by_age ON mail (posted)
"""
_GET = "SELECT value FROM published WHERE share = ? AND field = ?"
_SET = "INSERT INTO published VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
_DELETE = "DELETE FROM published WHERE share = ? AND field = ?"
_DROP_OLD = "DELETE FROM mail WHERE posted < ?"
_OLDEST = "SELECT min(id) FROM mail WHERE mailbox = ?"


class SqliteStore:
    def __init__(self, directory: Path) -> None:
        self._values = Database(directory / "store.db", _VALUES)
        self._mail = Database(directory / "mail.db", _MAIL)  # apart, so that questions never wait for lists

    def get(self, keys: Sequence[Key]) -> list[bytes | None]:
        with self._values.reading() as connection:
            rows = [connection.execute(_GET, key).fetchone() for key in keys]
        return [row[0] if row else None for row in rows]

    async def get_async(self, keys: Sequence[Key]) -> list[bytes | None]:
        return self.get(keys)  # quicker than a hop to another thread

    def write(self, chunks: Sequence[Chunk]) -> Outcome:
        written = []
        with self._values.writing() as connection:
            for share, expected, record, values, clear in chunks:
                (held,) = connection.execute(_GET, (share, RECORD_FIELD)).fetchone() or (None,)
                written.append(held in (expected, record))
                if held == expected:
                    if clear:
                        connection.execute("DELETE FROM published WHERE share = ?", (share,))
                    rows = [*values.items(), (RECORD_FIELD, record)]
                    connection.executemany(_SET, [(share, field, value) for field, value in rows if value])
                    connection.executemany(_DELETE, [(share, field) for field, value in rows if not value])
        return lambda: written

    def fields(self, share: int) -> list[bytes]:
        with self._values.reading() as connection:
            return [
                row[0] for row in connection.execute("SELECT field FROM published WHERE share = ?", (share,))
            ]

    def scrub(self) -> None:
        with self._mail.writing() as connection:
            connection.execute(_DROP_OLD, (time.time() - MAILBOX_SECONDS,))
        self._values.scrub()
        self._mail.scrub()

    def post(self, mailbox: str, message: bytes) -> None:
        with self._mail.writing() as connection:
            row = mailbox, time.time(), message
            newest = connection.execute("INSERT INTO mail VALUES (NULL, ?, ?, ?)", row).lastrowid or 0
            connection.execute(_DROP_OLD, (time.time() - MAILBOX_SECONDS,))
            connection.execute(
                "DELETE FROM mail WHERE mailbox = ? AND id <= ?", (mailbox, newest - MAILBOX_SIZE)
            )

    def collect(self, mailbox: str, timeout: float) -> bytes | None:
        return poll(lambda: self._take(mailbox), timeout)

    def _take(self, mailbox: str) -> bytes | None:
        with self._mail.reading() as connection:
            if connection.execute(_OLDEST, (mailbox,)).fetchone()[0] is None:
                return None
            taken = connection.execute(
                f"DELETE FROM mail WHERE id = ({_OLDEST}) RETURNING message", (mailbox,)
            )
            rows = taken.fetchall()
        return rows[0][0] if rows else None
