"""Loads files into a running service, and says what became of every record."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from freshrec.backup import backup_files
from freshrec.client import Client, Receipt, ServiceError
from freshrec.files import Record, RecordFile, Unreadable
from freshrec.terminal import printable
from recsys.errors import FreshrecError

BATCH_RECORDS = 5_000
EXAMPLES = 10
NO_WORKER_SECONDS = 60.0
POLL_SECONDS = 0.05


@dataclass
class _Batch:
    file: RecordFile
    first_line: int
    records: list[Record | bytes] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    unreadable: list[tuple[int, str]] = field(default_factory=list)


@dataclass
class _Tally:
    accepted: Counter[RecordFile] = field(default_factory=Counter)
    rejected: Counter[RecordFile] = field(default_factory=Counter)
    examples: list[str] = field(default_factory=list)
    warnings: dict[str, None] = field(default_factory=dict)  # an ordered set
    receipt: str = ""

    def add(self, batch: _Batch, receipt: Receipt) -> None:
        rejects = batch.unreadable + [(batch.lines[index], reason) for index, reason in receipt.rejected]
        self.accepted[batch.file] += receipt.accepted
        self.rejected[batch.file] += len(rejects)
        for line, reason in sorted(rejects)[: EXAMPLES - len(self.examples)]:
            self.examples.append(f"{batch.file.path} line {line}: {reason}")
        self.warnings.update(dict.fromkeys(receipt.warnings))
        self.receipt = receipt or self.receipt


def import_files(
    client: Client, events: list[Path], items: Path | None = None, users: Path | None = None
) -> bool:
    """Send items, users and then events, and return once they are served: True if none was rejected.

    Nothing is sent unless every file can be read.
    """
    files = [RecordFile(items, "items")] if items else []
    files += [RecordFile(users, "users")] if users else []
    for path in events:
        files += (
            [RecordFile(*part) for part in backup_files(path)]
            if path.is_dir()
            else [RecordFile(path, "events")]
        )
    if not (files or events):
        raise FreshrecError("Nothing to import: name a file of events, or use --items or --users.")
    for file in files:
        file.check()
    client.status()  # an absent service is better reported now than as a failed batch

    started, tally = time.monotonic(), _Tally()
    try:
        with _progress_bar() as progress:
            for file in files:
                _send_file(client, file, tally, progress)
            if tally.receipt:
                progress.add_task("publishing", total=None)
                _await_publication(client, tally.receipt)
    finally:
        for line in _summary(files, tally):
            print(printable(line))
    if tally.accepted.total():
        print(f"Imported and served in {time.monotonic() - started:.1f} s.")
    return not tally.rejected.total()


def _send_file(client: Client, file: RecordFile, tally: _Tally, progress: Progress) -> None:
    """Reads each batch while the one before is in flight. One request at a time keeps their order."""

    def send(batch: _Batch) -> None:
        try:
            tally.add(batch, client.write(file.kind, batch.records, imported=True))
        except ServiceError as error:
            where = f"The import stopped at {file.path} line {batch.first_line}"
            raise ServiceError(printable(f"{where}: {error}"), error.status) from None

    task = progress.add_task(printable(file.path.name), total=file.size)
    in_flight: Future[None] | None = None
    with ThreadPoolExecutor(max_workers=1) as sender:
        for batch in _batches(file):
            if in_flight:
                in_flight.result()
            in_flight = sender.submit(send, batch)
            progress.update(task, completed=file.position)
        if in_flight:
            in_flight.result()
    progress.update(task, completed=file.size)


def _batches(file: RecordFile) -> Iterator[_Batch]:
    entries = iter(file)
    while chunk := list(islice(entries, BATCH_RECORDS)):
        batch = _Batch(file, first_line=chunk[0][0])
        for line, record in chunk:
            if isinstance(record, Unreadable):
                batch.unreadable.append((line, record.reason))
            else:
                batch.records.append(record)
                batch.lines.append(line)
        yield batch


def _await_publication(client: Client, receipt: str) -> None:
    """A backlog may take any time, so only the lack of a worker ends the wait."""
    worker_seen = time.monotonic()
    while not (status := client.status(after=receipt)).get("published"):
        if status.get("workers") != 0:
            worker_seen = time.monotonic()
        elif time.monotonic() - worker_seen >= NO_WORKER_SECONDS:
            raise FreshrecError(
                f"The records are stored, but no worker has run for {NO_WORKER_SECONDS:g} s to serve them; "
                "start one with `freshrec worker`."
            )
        time.sleep(POLL_SECONDS)


def _progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )


def _summary(files: list[RecordFile], tally: _Tally) -> Iterator[str]:
    for file in files:
        yield f"{file.path}: {tally.accepted[file]:,} {file.kind} accepted, {tally.rejected[file]:,} rejected"
        yield from (f"  {note}" for note in file.notes)
    yield from _first("Rejected", tally.examples, tally.rejected.total())
    yield from _first("Warnings", list(tally.warnings)[:EXAMPLES], len(tally.warnings))


def _first(heading: str, examples: list[str], total: int) -> Iterator[str]:
    if examples:
        yield f"{heading}:"
        yield from (f"  {example}" for example in examples)
    if total > len(examples):
        yield f"  and {total - len(examples):,} more"
