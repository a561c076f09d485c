"""Streaming readers for events, items and users in CSV or JSON Lines, gzipped or not.

Ids, times and ratings are passed on as they are written: the service's parser is their one judge.
"""

import csv
import gzip
import io
import os
import re
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple, TextIO

import msgspec

from recsys.errors import FreshrecError

Kind = Literal["events", "items", "users", "catalog"]
Record = dict[str, Any]
Converters = list[tuple[str, Callable[[str], Any]]]

_USER = ("user", "userid", "visitorid", "customerid")
_ITEM = ("item", "itemid", "movieid", "productid")

# Each field's column names, the preferred first, in lower case and without spaces, "_" or "-".
COLUMNS: dict[Kind, dict[str, tuple[str, ...]]] = {
    "events": {
        "user": _USER,
        "item": _ITEM,
        "type": ("type", "eventtype", "event"),
        "time": ("time", "timestamp", "eventtime", "datetime", "date"),
        "rating": ("rating",),
        "id": ("id", "eventid"),
        "request": ("request",),
    },
    "items": {"item": (*_ITEM, "id"), "categories": ("categories", "category", "genres")},
    "users": {"user": (*_USER, "id")},
}
REQUIRED: dict[Kind, tuple[str, ...]] = {"events": ("user", "item"), "items": ("item",), "users": ("user",)}

_IDS = ("user", "item", "id", "group")
_SPREADSHEET_INTEGER = re.compile(r"-?(0|[1-9][0-9]*)\.0")
# Longer runs of digits are codes, which a float would round.
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_DRESSED_NUMBER = re.compile(r"[$€£¥] ?[\d.,]+|[\d.,]+ ?[$€£¥%]|-?[\d.]+,[\d.,]+|-?\d\.\d+[eE][+-]?\d+")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Unreadable(NamedTuple):
    """Stands in for a record where a line could not be made into one."""

    reason: str


class RecordFile:
    """Iterates as (line number, record): a dict for CSV, the undecoded line for JSON Lines, or Unreadable.

    `position` out of `size` is the progress in bytes, and `notes` says what the user should know
    about how the file was read. A file that cannot be read as a whole raises FreshrecError.
    """

    def __init__(self, path: str | os.PathLike[str], kind: Kind) -> None:
        self.path = Path(path).expanduser()
        self.kind = kind
        self.notes: list[str] = []
        self._noted: set[str] = set()
        self._raw: io.BufferedReader | None = None
        with self._open() as text:
            self.size = self.path.stat().st_size
            self._is_json = self._holds_json(text.read(4096).lstrip())

    @property
    def position(self) -> int:
        if self._raw is None:
            return 0
        return self.size if self._raw.closed else self._raw.tell()

    def check(self) -> None:
        """Raise now what reading would raise later: a bad header, broken gzip, text that is not UTF-8."""
        next(iter(self), None)
        with self._open() as text:
            while text.read(1 << 20):
                pass

    def __iter__(self) -> Iterator[tuple[int, Record | bytes | Unreadable]]:
        self.notes, self._noted = [], set()
        return self._json_lines() if self._is_json else self._csv_rows()

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            if self.path.exists() and not self.path.is_file():
                raise self._error("it is a folder or a pipe, not a file")
            with self.path.open("rb") as raw:
                self._raw = raw
                stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
                with io.TextIOWrapper(stream, encoding="utf-8-sig", newline="") as text:
                    yield text
        except UnicodeDecodeError as error:
            near = error.object[max(0, error.start - 20) : error.end + 10]
            raise self._error(f"it is not UTF-8 text (near {near!r}); save it as UTF-8") from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise self._error(f"its gzip data is damaged or cut short ({error})") from None
        except OSError as error:
            raise self._error(error.strerror or str(error)) from None

    def _error(self, cause: str) -> FreshrecError:
        return FreshrecError(f"Cannot read {self.path}: {cause}.")

    def _holds_json(self, start: str) -> bool:
        if "\0" in start:
            raise self._error("it is not UTF-8 text; save it as CSV or JSON Lines in UTF-8")
        if re.match(r"\[\s*[{\]]|\{\s*\n\s*\"", start):
            raise self._error("it is a JSON document; write one object on each line (JSON Lines)")
        return start.startswith("{") or self.path.name.lower().removesuffix(".gz").endswith(
            (".jsonl", ".ndjson")
        )

    def _json_lines(self) -> Iterator[tuple[int, bytes]]:
        unchecked = self.kind == "events"
        with self._open() as text:
            for number, line in enumerate(text, 1):
                # Files that were joined end to end have byte-order marks in the middle.
                if line := line.lstrip("\ufeff").strip():
                    encoded = line.encode()
                    if unchecked and isinstance(first := _decode(encoded), dict):
                        self._note_unread([repr(name) for name in first if name not in COLUMNS["events"]])
                        unchecked = False
                    yield number, encoded

    def _csv_rows(self) -> Iterator[tuple[int, Record | Unreadable]]:
        with self._open() as text:
            rows = _split(text)
            _, header = next(((n, row) for n, row in rows if "".join(row).strip()), (0, None))
            if header is None:
                return
            if isinstance(header, Unreadable):
                raise self._error(f"its header {header.reason}")
            fields = self._fields(header)
            ids = [name for name, _ in fields if name in _IDS]
            converters = [] if self.kind == "events" else _converters([name for name, _ in fields])
            width, short = len(header), 0
            for line, row in rows:
                if isinstance(row, Unreadable):
                    yield line, row
                    continue
                if len(row) != width:
                    if not "".join(row).strip():
                        continue
                    if len(row) > width:
                        yield line, Unreadable(f"has {len(row)} cells, but the header has {width}")
                        continue
                    short += 1
                    if short == 1:
                        self.notes.append(
                            f"rows with too few cells (first: line {line}) lack the last columns"
                        )
                    row += [""] * (width - len(row))
                record: Record = {name: cell for name, column in fields if (cell := row[column].strip())}
                if not record and not "".join(row).strip():
                    continue
                if row[-1] == header[-1] and [row[0].lstrip("\ufeff"), *row[1:]] == header:
                    continue  # files that were joined end to end repeat their header
                for name in ids:
                    if "." in record.get(name, "") and _SPREADSHEET_INTEGER.fullmatch(record[name]):
                        record[name] = record[name][:-2]
                yield line, self._convert(line, record, converters) if converters else record

    def _fields(self, header: list[str]) -> list[tuple[str, int]]:
        """Which field each column fills, as (field, column number)."""
        names = [name.strip().lower() for name in header]
        keys = [re.sub(r"[\s_-]", "", name) for name in names]
        fields = {}
        for field, spellings in COLUMNS[self.kind].items():
            if found := [keys.index(spelling) for spelling in spellings if spelling in keys]:
                fields[found[0]] = field
        if missing := [field for field in REQUIRED[self.kind] if field not in fields.values()]:
            columns = ", ".join(repr(name[:60]) for name in header[:30])
            hint = (
                " (the first row must be the header, with commas between)"
                if len(set(names) - {""}) < 2
                else ""
            )
            raise self._error(f"it has no {' or '.join(missing)} column; its columns are {columns}{hint}")
        if self.kind != "events":
            fields = {column: name for column, name in enumerate(names) if name} | fields
        for column in fields:
            if names.count(names[column]) > 1:
                raise self._error(f"it has more than one column named {names[column]!r}")
        unread = [column for column in range(len(header)) if column not in fields]
        self._note_unread([repr(header[c].strip()) if names[c] else f"column {c + 1}" for c in unread])
        return [(field, column) for column, field in sorted(fields.items())]

    def _convert(self, line: int, record: Record, converters: Converters) -> Record | Unreadable:
        for name, convert in converters:
            if name not in record:
                continue
            try:
                record[name] = value = convert(record[name])
            except ValueError as error:
                return Unreadable(f"has {name} {record[name]!r}, {error}")
            if isinstance(value, str) and name not in self._noted and _DRESSED_NUMBER.fullmatch(value):
                self._noted.add(name)
                self.notes.append(
                    f"{name} {value!r} (line {line}) is kept as text; write numbers like 1234.5"
                )
        return record

    def _note_unread(self, names: list[str]) -> None:
        if names:
            known = f" (events have {', '.join(COLUMNS['events'])})" if self.kind == "events" else ""
            self.notes.append(f"not read: {', '.join(names)}{known}")


def read_events(path: str | os.PathLike[str]) -> list[Record]:
    """The events of a file. Warns about lines and columns that were not read."""
    return _read(RecordFile(path, "events"))


def read_items(path: str | os.PathLike[str]) -> list[Record]:
    """The items of a file. In CSV, `|` separates categories."""
    return _read(RecordFile(path, "items"))


def read_users(path: str | os.PathLike[str]) -> list[Record]:
    """The users of a file."""
    return _read(RecordFile(path, "users"))


def _read(file: RecordFile) -> list[Record]:
    records, problems = [], []
    for line, entry in file:
        record = _decode(entry) if isinstance(entry, bytes) else entry
        if isinstance(record, Unreadable):
            problems.append(f"line {line} {record.reason}")
        else:
            records.append(record)
    for note in file.notes:
        warnings.warn(f"{file.path}: {note}", stacklevel=3)
    if problems:
        examples = "; ".join(problems[:5])
        warnings.warn(f"{file.path}: {len(problems):,} unreadable and left out: {examples}", stacklevel=3)
    elif not records:
        warnings.warn(f"{file.path} holds no {file.kind}", stacklevel=3)
    return records


def _decode(line: bytes) -> Record | Unreadable:
    try:
        record = msgspec.json.decode(line)
    except (ValueError, RecursionError) as error:
        return Unreadable(f"is not valid JSON ({error})")
    return record if isinstance(record, dict) else Unreadable("is not a JSON object")


def _split(text: TextIO) -> Iterator[tuple[int, list[str] | Unreadable]]:
    """Each CSV row with the line on which it starts, going on after a malformed one."""
    reader = csv.reader(text, strict=True, skipinitialspace=True)
    line = 1
    while True:
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
            return
        except csv.Error as error:
            lost = (
                f"; its open quote takes in all up to line {reader.line_num}"
                if reader.line_num > line
                else ""
            )
            yield line, Unreadable(f"is not valid CSV ({error}){lost}")
            line = reader.line_num + 1


def _converters(fields: list[str]) -> Converters:
    special: dict[str, Callable[[str], Any]] = {"categories": _categories, "available": _flag}
    return [(name, special.get(name, _number)) for name in fields if name not in (*_IDS, "title", "expires")]


def _categories(cell: str) -> list[str]:
    return [name for part in cell.split("|") if (name := part.strip())]


def _flag(cell: str) -> bool:
    flag = _FLAGS.get(cell.lower().removesuffix(".0"))
    if flag is None:
        raise ValueError(f"which is none of {', '.join(_FLAGS)}")
    return flag


def _number(cell: str) -> str | int | float:
    if not _DECIMAL.fullmatch(cell):
        return cell
    return float(cell) if "." in cell else int(cell)
