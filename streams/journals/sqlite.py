"""The embedded journal."""

from pathlib import Path

from serving.stores.database import Database, poll
from streams.journals.journal import Gap

_SCHEMA = """
CREATE TABLE IF NOT EXISTS journal (position INTEGER PRIMARY KEY AUTOINCREMENT, payload BLOB);
CREATE TABLE IF NOT EXISTS identity AS SELECT lower(hex(randomblob(6))) AS id
"""
_END = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence"
_READ_BYTES = 1024 * 1024


class SqliteJournal:
    def __init__(self, directory: Path) -> None:
        self._database = Database(directory / "journal.db", _SCHEMA, durable=True)
        with self._database.reading() as connection:
            self.id: str = connection.execute("SELECT id FROM identity").fetchone()[0]

    def append(self, payload: bytes) -> int:
        with self._database.writing() as connection:
            return connection.execute("INSERT INTO journal (payload) VALUES (?)", (payload,)).lastrowid or 0

    def read(self, after: int, timeout: float) -> list[tuple[int, bytes]]:
        if not poll(lambda: self.end() != after, timeout):
            return []
        payloads, size = [], 0
        with self._database.reading() as connection:
            rows = connection.execute("SELECT * FROM journal WHERE position > ? ORDER BY position", (after,))
            while size < _READ_BYTES and (row := rows.fetchone()):
                payloads.append(row)
                size += len(row[1])
            rows.close()
        if not payloads or payloads[0][0] != after + 1:
            raise Gap(after)
        return payloads

    def end(self) -> int:
        with self._database.reading() as connection:
            return connection.execute(_END).fetchone()[0]

    def trim(self, through: int) -> None:
        with self._database.writing() as connection:
            connection.execute("DELETE FROM journal WHERE position <= ?", (through,))
        self._database.scrub()

    def close(self) -> None:
        pass  # each thread's connection closes with it
