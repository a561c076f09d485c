"""Reads files into a log, through the parser that the service uses."""

from collections.abc import Callable, Iterator
from pathlib import Path

from freshrec.encoding import to_json
from freshrec.files import Kind, RecordFile, Unreadable
from recsys.config import EngineConfig
from recsys.errors import FreshrecError
from recsys.evaluation.log import Log
from recsys.records.entries import Batch
from recsys.records.parsing import BatchBuilder
from recsys.records.types import unknown_type_warning
from recsys.records.values import now

Note = Callable[[str], None]


def read_log(
    events: Path,
    items: Path | None,
    users: Path | None,
    config: EngineConfig,
    note: Note,
    test: Path | None = None,
) -> Log:
    described: list[tuple[Path | None, Kind]] = [(items, "items"), (users, "users")]
    catalog = [_read(path, kind, note) for path, kind in described if path]
    log = Log.of(
        _read(events, "events", note), catalog, config, _read(test, "events", note) if test else None
    )
    for name in log.unknown_types()[:10]:
        note(unknown_type_warning(name))
    if log.timed.any() and not log.timed.all():
        note(f"{events}: {(~log.timed).sum():,} events have no time, and are taken as the latest")
    return log


def _read(path: Path, kind: Kind, note: Note) -> Batch:
    file, lines, problems = RecordFile(path, kind), [], []

    def records() -> Iterator[bytes]:
        for line, record in file:
            if isinstance(record, Unreadable):
                problems.append((line, record.reason))
            else:
                lines.append(line)
                yield record if isinstance(record, bytes) else to_json(record)

    builder = BatchBuilder(kind, arrival := now())
    builder.add_records(records(), arrival)
    problems += [(lines[reject.index], reject.reason) for reject in builder.batch.rejects]
    first = "; the first is line {}: {}".format(*min(problems)) if problems else ""
    if not builder.batch.accepted:
        raise FreshrecError(f"{path} holds no {'valid ' if problems else ''}{kind}{first}")
    for text in file.notes:
        note(f"{path}: {text}")
    if problems:
        note(f"{path}: {len(problems):,} rejected and left out{first}")
    return builder.batch
