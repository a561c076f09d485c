"""Loads files into a running service, and says what became of every record."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from freshrec.backup import backup_files
from freshrec.clients.blocking import Client
from freshrec.clients.results import Receipt, ServiceError
from freshrec.files.file import Chunk, RecordFile
from freshrec.files.options import Options
from freshrec.terminal import printable
from recsys.errors import FreshrecError
from recsys.records.values import parse_id

EXAMPLES = 10
NO_WORKER_SECONDS = 60.0
POLL_SECONDS = 0.05


@dataclass
class _Tally:
    accepted: Counter[RecordFile] = field(default_factory=Counter)
    rejected: Counter[RecordFile] = field(default_factory=Counter)
    examples: list[str] = field(default_factory=list)
    warnings: dict[str, None] = field(default_factory=dict)  # an ordered set
    receipt: str = ""

    def add(self, file: RecordFile, chunk: Chunk, receipt: Receipt) -> None:
        rejects = [(each.line, each.reason) for each in chunk.problems]
        rejects += [(chunk.lines[index], why) for index, why in receipt.rejected if index < len(chunk.lines)]
        self.accepted[file] += receipt.accepted
        self.rejected[file] += len(rejects)
        for line, reason in sorted(rejects)[: EXAMPLES - len(self.examples)]:
            self.examples.append(f"{file.name} line {line}: {reason}")
        self.warnings.update(dict.fromkeys(receipt.warnings))
        self.receipt = receipt or self.receipt


def import_files(
    client: Client,
    events: list[Path],
    items: Path | None = None,
    users: Path | None = None,
    options: Mapping[str, Options] = {},
    replace: bool = False,
) -> bool:
    """Sends items, users and then events, and returns once they are served: True if none was rejected.

    Nothing is sent unless every file can be read.
    """
    started, tally = time.monotonic(), _Tally()
    files = [RecordFile(items, "items", options.get("items"))] if items else []
    files += [RecordFile(users, "users", options.get("users"))] if users else []
    for path in events:
        is_backup = path.is_dir()
        files += (
            [RecordFile(*part) for part in backup_files(path)]
            if is_backup
            else [RecordFile(path, "events", options.get("events"))]
        )
    listed: set[str] = set()
    client.status()  # an absent service is better reported now than as a failed batch
    try:
        with _progress_bar() as progress:
            for file in files:
                chunks = _listing(file, listed) if replace and file is files[0] else file.chunks(named=True)
                _send_file(client, file, chunks, tally, progress)
            if replace:
                _withdraw_others(client, files[0], listed, tally)
            if tally.receipt:
                progress.add_task("publishing", total=None)
                _await_publication(client, tally.receipt)
    finally:
        for line in _summary(files, tally):
            print(printable(line))
    if tally.accepted.total():
        print(f"Imported and served in {time.monotonic() - started:.1f} s.")
    return not tally.rejected.total() and all(
        tally.accepted[file] or not file.account.left_out for file in files
    )


def _send_file(
    client: Client, file: RecordFile, chunks: Iterator[Chunk], tally: _Tally, progress: Progress
) -> None:
    """Reads each chunk while the one before is in flight. One request at a time keeps their order."""

    def send(chunk: Chunk) -> None:
        bad = [each.record for each in chunk.problems if each.record]  # so that `freshrec rejects` has them
        try:
            tally.receipt = client.write("catalog", chunk.merges, imported=True) or tally.receipt
            tally.add(file, chunk, client.write(file.kind, chunk.records + bad, imported=True))
        except ServiceError as error:
            where = (
                f"The import stopped at {file.name} line {min(chunk.lines, default=1)}, and can be run again"
            )
            raise ServiceError(printable(f"{where}: {error}"), error.status) from None

    task = progress.add_task(printable(Path(file.name).name), total=file.content.size)
    in_flight: Future[None] | None = None
    with ThreadPoolExecutor(max_workers=1) as sender:
        for chunk in chunks:
            if in_flight:
                in_flight.result()
            in_flight = sender.submit(send, chunk)
            progress.update(task, completed=file.content.position)
        if in_flight:
            in_flight.result()
    progress.update(task, completed=file.content.size)


def _listing(file: RecordFile, listed: set[str]) -> Iterator[Chunk]:
    """An item in the file is available unless it says otherwise, though an earlier file withdrew it."""
    for chunk in file.chunks():
        records = [{"available": None} | msgspec.json.decode(record) for record in chunk.records]
        for record in records:
            if isinstance(record.get("item"), str | int | float) and record["item"] != "":
                listed.add(
                    parse_id(record["item"], "item") if type(record["item"]) is not str else record["item"]
                )
        yield chunk._replace(records=list(map(msgspec.json.encode, records)))


def _withdraw_others(client: Client, file: RecordFile, listed: set[str], tally: _Tally) -> None:
    if tally.rejected[file] or not listed:
        why = "has rejected rows" if tally.rejected[file] else "holds no items"
        raise FreshrecError(f"{file.name} {why}, so --replace has withdrawn nothing")
    absent = [{"item": item, "available": False} for item in client.available_items() if item not in listed]
    tally.receipt = client.write("items", absent) or tally.receipt
    file.account.notes[f"{len(absent):,} items that it lacks are now unavailable"] = None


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
        yield f"{file.name}: {tally.accepted[file]:,} {file.kind} accepted, {tally.rejected[file]:,} rejected"
        yield from (f"  {line}" for line in file.describe())
    yield from _first("Rejected", tally.examples, tally.rejected.total())
    yield from _first("Warnings", list(tally.warnings)[:EXAMPLES], len(tally.warnings))


def _first(heading: str, examples: list[str], total: int) -> Iterator[str]:
    if examples:
        yield f"{heading}:"
        yield from (f"  {example}" for example in examples)
    if total > len(examples):
        yield f"  and {total - len(examples):,} more"
