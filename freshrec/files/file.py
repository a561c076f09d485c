"""A file of records. Opening it reads it through, so that what is wrong or in doubt shows first."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import polars as pl
import webencodings

from freshrec.files.catalog import CatalogReader
from freshrec.files.documents import Record, document_format
from freshrec.files.events import EventReader
from freshrec.files.opening import STANDARD_INPUT, Content
from freshrec.files.options import Account, Options, Problem, Unreadable
from recsys.errors import FreshrecError
from recsys.records.entries import Kind
from recsys.records.values import iso, parse_time

_RECORDS_AT_ONCE = 20_000
_SURELY_MICROSECONDS = 10**14


class Chunk(NamedTuple):
    records: list[bytes]  # JSON
    lines: list[int]
    problems: list[Problem]
    merges: list[Record]


class RecordFile:
    def __init__(self, path: str | os.PathLike[str], kind: Kind, options: Options | None = None) -> None:
        self.kind, options = kind, options or Options()
        self.name = "standard input" if str(path) == STANDARD_INPUT else str(Path(path).expanduser())
        self.account = Account()
        with self._reading():
            if not webencodings.lookup(options.encoding):
                raise Unreadable(
                    f"there is no encoding {options.encoding!r}: try utf-8, utf-16, windows-1252 or shift_jis"
                )
            self.content = Content(Path(path).expanduser(), options.encoding)
            form = document_format(self.content, kind, self.name)
            self._reader = (
                EventReader(self.content, form, options)
                if kind == "events"
                else CatalogReader(self.content, form, kind, options)
            )

    def chunks(self, named: bool = False) -> Iterator[Chunk]:
        """With `named`, an event with no time and no id gets an id from the file's content and its row."""
        reader, account = self._reader, self._start()
        with self._reading():
            if isinstance(reader, EventReader):
                for frame in (
                    part
                    for whole in reader.frames(account)
                    for part in whole.iter_slices(2 * _RECORDS_AT_ONCE)
                ):
                    yield self._chunk(
                        _encode(frame, reader.digest if named else None), frame["line"].to_list()
                    )
            else:
                records = reader.records(account)
                while some := list(islice(records, _RECORDS_AT_ONCE)):
                    yield self._chunk(
                        [msgspec.json.encode(record) for _, record in some], [line for line, _ in some]
                    )
        if account.problems or account.merges:
            yield self._chunk([], [])

    def describe(self) -> list[str]:
        return [f"read as {'; '.join(self._reader.how)}", *self.remarks()]

    def remarks(self) -> list[str]:
        """What a reader might not expect."""
        left_out = [
            f"left out {count:,} {'row' if count == 1 else 'rows'} {why}"
            for why, count in self.account.left_out.items()
        ]
        return [*self._reader.notes, *self.account.notes, *left_out]

    def _start(self) -> Account:
        self.account = Account()
        return self.account

    def _chunk(self, records: list[bytes], lines: list[int]) -> Chunk:
        account = self.account
        merges = [{"merge": guest, "into": user} for guest, user in account.merges]
        chunk, account.problems, account.merges = (
            Chunk(records, lines, sorted(account.problems, key=lambda each: each.line), merges),
            [],
            {},
        )
        return chunk

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (Unreadable, pl.exceptions.PolarsError) as error:
            raise FreshrecError(f"Cannot read {self.name}: {str(error).splitlines()[0]}.") from None


def _encode(frame: pl.DataFrame, digest: str | None) -> list[bytes]:
    if digest and frame["time"].has_nulls():
        made = pl.when(pl.col("time").is_null()).then(pl.format("{}-{}", pl.lit(digest), "row"))
        frame = frame.with_columns(id=pl.coalesce("id", made))
    if (frame["time"] < _SURELY_MICROSECONDS).any():
        frame = frame.with_columns(
            pl.col("time").cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.6fZ")
        )
    filled = [column.name for column in frame.drop("row", "line") if column.null_count() < len(column)]
    return frame.select(filled).write_ndjson().encode().splitlines() if filled else []


def read_events(path: str | os.PathLike[str], **options: Any) -> list[Record]:
    """The events of a file. It takes the options of `freshrec import`, and warns of what it leaves out."""
    return _read(path, "events", options)


def read_items(path: str | os.PathLike[str], **options: Any) -> list[Record]:
    """The items of a file. In a table, `|` separates categories."""
    return _read(path, "items", options)


def read_users(path: str | os.PathLike[str], **options: Any) -> list[Record]:
    """The users of a file."""
    return _read(path, "users", options)


def _read(path: str | os.PathLike[str], kind: Kind, options: dict[str, Any]) -> list[Record]:
    file, records, problems, accounts = RecordFile(path, kind, Options(**options)), [], [], dict[str, str]()
    for chunk in file.chunks():
        records += msgspec.json.decode(b"[" + b",".join(chunk.records) + b"]")
        problems += chunk.problems
        accounts = {each["merge"]: each["into"] for each in reversed(chunk.merges)} | accounts
    if kind == "events":
        records = [_tidy(event, accounts) for event in records]
    remarks = file.remarks()
    if problems:
        examples = "; ".join(f"line {each.line}: {each.reason}" for each in problems[:5])
        remarks.append(f"{len(problems):,} rejected and left out: {examples}")
    elif not records:
        remarks.append(f"it holds no {kind}")
    for remark in remarks:
        warnings.warn(f"{file.name}: {remark}", stacklevel=3)
    return records


def _tidy(event: Record, accounts: dict[str, str]) -> Record:
    event["user"] = accounts.get(event["user"], event["user"])
    if (time := event.get("time")) is not None:
        event["time"] = iso(time if type(time) is int else parse_time(time))
    if name := event.get("type"):
        event["type"] = name.strip().lower()
    return {field: value for field, value in event.items() if value is not None and value != ""}
