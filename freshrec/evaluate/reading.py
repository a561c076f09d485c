"""Reads files into a log, through the parser that the service uses."""

from collections.abc import Callable, Mapping
from pathlib import Path

from freshrec.encoding import to_json
from freshrec.files.file import RecordFile
from freshrec.files.options import Options
from recsys.config import EngineConfig
from recsys.errors import FreshrecError
from recsys.evaluation.log import Log
from recsys.records.entries import Batch, Kind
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
    options: Mapping[str, Options] = {},
) -> Log:
    merges = BatchBuilder("catalog", now())

    def read(path: Path, kind: Kind) -> Batch:
        return _read(RecordFile(path, kind, options.get(kind)), merges, note)

    catalog = ([read(items, "items")] if items else []) + ([read(users, "users")] if users else [])
    log = Log.of(
        read(events, "events"), [*catalog, merges.batch], config, read(test, "events") if test else None
    )
    for name in log.unknown_types()[:10]:
        note(unknown_type_warning(name))
    if log.timed.any() and not log.timed.all():
        note(f"{events}: {(~log.timed).sum():,} events have no time, and are taken as the latest")
    return log


def _read(file: RecordFile, merges: BatchBuilder, note: Note) -> Batch:
    builder, problems = BatchBuilder(file.kind, arrival := now()), []
    for chunk in file.chunks():
        known = len(builder.batch.rejects)
        builder.add_records(chunk.records, arrival)
        merges.add_records(chunk.merges, arrival, encode=to_json)
        problems += [(each.line, each.reason) for each in chunk.problems]
        problems += [(chunk.lines[each.index], each.reason) for each in builder.batch.rejects[known:]]
    first = "; the first is line {}: {}".format(*min(problems)) if problems else ""
    for text in file.describe():
        note(f"{file.name}: {text}")
    if not builder.batch.accepted:
        raise FreshrecError(f"{file.name} holds no {'valid ' if problems else ''}{file.kind}{first}")
    if problems:
        note(f"{file.name}: {len(problems):,} rejected and left out{first}")
    return builder.batch
