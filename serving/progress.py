"""How far the workers have got, as their records in the store show it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from recsys.records.values import SECOND, now
from serving import layout
from serving.layout import LAYOUT_VERSION, SHARES, Key, ShareRecord, WorkerStatus

_ALIVE = 10 * SECOND

# The status comes last, so that its counts are never older than the records.
PROGRESS_KEYS: list[Key] = [*map(layout.record_key, range(SHARES)), layout.STATUS]


class Progress(NamedTuple):
    completed: int  # -1 until every share has been published once
    workers: list[dict[str, Any]]  # each live one's share of the work
    tended: bool  # every share has a live worker
    newest_start: int  # of a worker
    status: WorkerStatus

    @classmethod
    def read(cls, values: Sequence[bytes | None], journal: str) -> Progress:
        decoded = [layout.decode(value, ShareRecord) for value in values[:SHARES]]
        records = [
            record
            for record in decoded
            if record and (record.journal, record.layout) == (journal, LAYOUT_VERSION)
        ]
        alive = [record for record in records if now() - record.time < _ALIVE]
        completed = min(record.completed for record in records) if len(records) == SHARES else -1
        status = layout.decode(values[-1], WorkerStatus) if records else None
        newest_start = max((record.started for record in records), default=0)
        return cls(completed, _work(alive), len(alive) == SHARES, newest_start, status or WorkerStatus())


def _work(records: list[ShareRecord]) -> list[dict[str, Any]]:
    latest = {record.worker: record for record in sorted(records, key=lambda record: record.writes)}
    shares = Counter(record.worker for record in records)
    return [
        {"worker": worker, "shares": shares[worker], "lists": record.lists, "messages": record.messages}
        for worker, record in sorted(latest.items())
    ]
