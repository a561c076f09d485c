"""The events of a file, as frames with a column for each field."""

from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from itertools import islice
from typing import Any

import msgspec
import polars as pl

from freshrec.files.conventions import ROUNDED_ID, Conventions, as_id, leave_out
from freshrec.files.documents import Record, documents
from freshrec.files.headers import Wanted, no_column
from freshrec.files.numbers import NO_VALUE
from freshrec.files.opening import Content
from freshrec.files.options import Account, Options, Unreadable
from freshrec.files.tables import Table, each_value
from recsys.records.mapping import SKIP
from recsys.records.names import EVENT_FIELDS, recognise
from recsys.records.parsing import check_event
from recsys.records.types import EFFECTS
from recsys.records.values import MAX_ID_BYTES, parse_id, parse_rating

SKIPPED = "of types that the mapping skips"
_TEXT = {"line": pl.Int64} | dict.fromkeys(EVENT_FIELDS, pl.String)
_IDS = ("user", "item", "id", "request")
_RECORDS_AT_ONCE = 20_000
_KEPT_BYTES = 256 * 1024 * 1024


class EventReader:
    """A frame's `time` is in microseconds, and its `row` counts events before any is left out."""

    def __init__(self, content: Content, form: str | None, options: Options) -> None:
        self._content, self._form, self._options = content, form, options
        self._mapper, self._conditions, self._conventions = (
            options.mapper(),
            options.conditions(),
            Conventions(options),
        )
        self.how, self.notes = [form or ""], list[str]()
        self._table = None if form else self._open_table()
        digest = blake2b(digest_size=6)
        self._surveyed, size = Account(), 0
        self._kept: list[pl.DataFrame] | None = []  # a file that fits in memory is parsed once
        for frame in self._texts(self._surveyed):
            size += int(frame.estimated_size())
            self._kept = None if self._kept is None or size > _KEPT_BYTES else [*self._kept, frame]
            if self._kept is None:
                self._surveyed.problems.clear()
                self._surveyed.merges.clear()
            self._conventions.times.survey(frame["time"])
            self._conventions.survey_numbers("the ratings", frame["rating"])
            for at in self._tested_columns():
                self._conventions.survey_numbers(self._table.label(at), frame[str(at)])  # type: ignore[union-attr]
            if frame["time"].has_nulls():
                digest.update(
                    frame.filter(frame["time"].is_null())
                    .select("user", "item", "type", "rating")
                    .write_csv(include_header=False)
                    .encode()
                )
        self.digest = digest.hexdigest()  # of the events that have no time
        self.how += self._conventions.settle(self.how[0])

    def frames(self, account: Account) -> Iterator[pl.DataFrame]:
        done = 0
        if self._kept is not None:
            account.take_over(self._surveyed)
        for frame in self._texts(account) if self._kept is None else self._kept:
            frame, done = frame.with_row_index("row", done), done + len(frame)
            if self._table:
                frame = self._wanted_rows(self._table, frame, account)
            elif self._conditions:
                for at, condition in enumerate(self._conditions):
                    frame = leave_out(frame, ~pl.col(f"passes {at}"), f"that fail {condition.text}", account)
            yield self._typed(frame, account)

    def _open_table(self) -> Table:
        mapper = self._mapper
        table = Table(self._content, Wanted("events", mapper.paths, mapper.takes_common_names), self._options)
        self._constant_type = None
        for field, column in self._options.columns().items():
            if field in table.columns and not table.columns[field]:
                if field != "type" or str(column).lower() not in EFFECTS:
                    raise Unreadable(no_column([repr(column)], table.names, "events"))
                self._constant_type = column
        read = {field: " or ".join(map(table.label, each)) for field, each in table.columns.items() if each}
        read |= {"type": f"always {self._constant_type}"} if self._constant_type else {}
        self.how = [table.description, ", ".join(f"{field} is {column}" for field, column in read.items())]
        used = {at for each in table.columns.values() for at in each} | {
            table.find(each.name) for each in self._conditions
        }
        self._note_unread([table.label(at) for at in range(len(table.names)) if at not in used])
        return table

    def _note_unread(self, labels: list[str]) -> None:
        if labels:
            self.notes = [
                f"not read: {', '.join(labels[:30])} (events have {', '.join(EVENT_FIELDS)}; see --map)"
            ]

    def _tested_columns(self) -> list[int]:
        return (
            [self._table.find(each.name) for each in self._conditions if each.number is not None]
            if self._table
            else []
        )

    def _texts(self, account: Account) -> Iterator[pl.DataFrame]:
        return self._from_table(self._table, account) if self._table else self._from_documents(account)

    def _from_table(self, table: Table, account: Account) -> Iterator[pl.DataFrame]:
        fields = []
        for field in (*EVENT_FIELDS, "guest"):
            empty = [*self._mapper.empty[2:], *(NO_VALUE if field in ("time", "rating") else ["\\N"])]
            cells = [pl.col(str(at)) for at in table.columns.get(field, ())]
            value = pl.coalesce(
                *(pl.when(~cell.is_in(empty)).then(cell) for cell in cells), pl.lit(None, pl.String)
            )
            fields.append((as_id(value) if cells and field in (*_IDS, "guest") else value).alias(field))
        columns = {at for each in table.columns.values() for at in each} | {
            table.find(each.name) for each in self._conditions
        }
        for frame in table.frames(columns, account):
            yield frame.with_columns(fields)

    def _wanted_rows(self, table: Table, frame: pl.DataFrame, account: Account) -> pl.DataFrame:
        mapper = self._mapper
        if mapper.merges:
            account.merges |= dict.fromkeys(
                frame.select("guest", "user").drop_nulls().unique(maintain_order=True).iter_rows()
            )
        types = each_value(frame["type"], mapper.type_of, pl.String)
        if absent := self._constant_type or mapper.type_of(None):
            types = types.fill_null(absent)
        frame = frame.with_columns(type=types, user=pl.coalesce("user", "guest"))
        frame = leave_out(frame, pl.col("type").eq_missing(SKIP), SKIPPED, account)
        for field in ("user", "item"):
            column = " or ".join(map(table.label, table.columns.get(field) or table.columns["guest"]))
            frame = leave_out(frame, pl.col(field).is_null(), f"with no {field} in {column}", account)
        for condition in self._conditions:
            frame = leave_out(
                frame,
                ~self._conventions.passing(table, frame, condition),
                f"that fail {condition.text}",
                account,
            )
        for name in set(frame.filter(pl.col("user").is_in(["NULL", "null", "NaN", "nan", "None"]))["user"]):
            account.notes[f"{name!r} is read as a user's id: if it means none, add --where user!={name}"] = (
                None
            )
        for field in ("user", "item"):
            if (rounded := frame[field].str.contains(ROUNDED_ID)).any():
                for line, value in frame.filter(rounded).select("line", field).iter_rows():
                    account.reject(
                        line, f"{field} {value!r} has lost digits in a spreadsheet: export it as text"
                    )
                frame = frame.filter(~rounded)
        return frame

    def _from_documents(self, account: Account) -> Iterator[pl.DataFrame]:
        records = documents(self._content, self._form or "", "events", account)
        schema = _TEXT | {f"passes {at}": pl.Boolean for at in range(len(self._conditions))}
        is_first = not self._mapper.paths
        while chunk := list(islice(records, _RECORDS_AT_ONCE)):
            if is_first:
                names, is_first = list(chunk[0][1]), False
                read = recognise("events", names).values()
                self._note_unread([repr(name) for at, name in enumerate(names) if at not in read])
            rows = [row for line, record in chunk for row in self._rows(line, record, account)]
            yield pl.DataFrame(rows, schema, orient="row")

    def _rows(self, line: int, record: Record, account: Account) -> Iterator[list[Any]]:
        try:
            events, skipped, merge = self._mapper.map(record)
            if merge:
                account.merges[parse_id(merge[0], "guest"), parse_id(merge[1], "user")] = None
        except ValueError as error:
            return account.reject(line, str(error))
        if skipped:
            account.left_out[SKIPPED] += skipped
        for event in events:
            try:
                texts = [
                    value if value is None or type(value) is str else _text(value, at)
                    for at, value in enumerate(event)
                ]
            except ValueError:
                _reject(line, event, account)
                continue
            tested = record | dict(zip(EVENT_FIELDS, event, strict=True)) if self._conditions else {}
            yield [
                line,
                *texts,
                *(each.holds(self._mapper.first(tested, [each.name], {})) for each in self._conditions),
            ]
        return None

    def _typed(self, frame: pl.DataFrame, account: Account) -> pl.DataFrame:
        times, ratings = (
            self._conventions.times.parse(frame["time"]),
            each_value(frame["rating"], self._rating, pl.Float64),
        )
        bad = (times.is_null() & frame["time"].is_not_null()) | (
            ratings.is_null() & frame["rating"].is_not_null()
        )
        for field in (*_IDS, "type"):
            sizes = frame[field].str.len_bytes().fill_null(0)
            bad |= (sizes > MAX_ID_BYTES) | ((sizes == 0) if field in ("user", "item") else False)
        if bad.any():
            for (line, *event), time, rating in zip(
                frame.filter(bad).select(list(_TEXT)).iter_rows(),
                times.filter(bad),
                ratings.filter(bad),
                strict=True,
            ):
                event[3:5] = event[3] if time is None else time, event[4] if rating is None else rating
                _reject(line, event, account)
        return frame.with_columns(time=times, rating=ratings).filter(~bad).select("row", *_TEXT)

    def _rating(self, cell: str) -> float | None:
        number = self._conventions.numbers["the ratings"].one(cell)
        with suppress(ValueError):
            return parse_rating(cell if number is None else number)
        return None


def _text(value: Any, field: int) -> str:
    if EVENT_FIELDS[field] == "time" and type(value) in (int, float):
        return repr(float(value)) if value < 1e8 else repr(value)  # as text, eight digits would be a date
    return repr(parse_rating(value)) if EVENT_FIELDS[field] == "rating" else parse_id(value, "")


def _reject(line: int, event: list[Any], account: Account) -> None:
    """In the service's own words, where it would refuse the event too."""
    try:
        check_event(*event)
    except ValueError as error:
        record = {field: value for field, value in zip(EVENT_FIELDS, event, strict=True) if value is not None}
        account.reject(line, str(error), msgspec.json.encode(record))
    else:
        account.reject(line, f"time {event[3]!r} has lost digits in a spreadsheet")
