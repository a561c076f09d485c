"""The items or users of a file, as records. A table's cells get their types from their whole column."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from freshrec.files.conventions import ROUNDED_ID, Conventions, as_id, leave_out
from freshrec.files.documents import Record, documents
from freshrec.files.headers import Wanted, no_column
from freshrec.files.numbers import NO_VALUE, Numbers
from freshrec.files.opening import Content
from freshrec.files.options import Account, Options, Unreadable
from freshrec.files.tables import Table
from recsys.records.mapping import Mapper
from recsys.records.names import recognise
from recsys.records.values import iso

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_NOT_NUMBERS = ("item", "user", "group", "title", "categories", "available")
_TRUE, _FALSE = (
    ("true", "yes", "y", "1", "in stock", "in_stock"),
    ("false", "no", "n", "0", "out of stock", "out_of_stock"),
)


class CatalogReader:
    def __init__(self, content: Content, form: str | None, kind: str, options: Options) -> None:
        self._content, self._form, self._kind = content, form, kind
        self._paths = {
            field: each if isinstance(each, list) else [each] for field, each in options.columns().items()
        }
        self._conditions, self._conventions = options.conditions(), Conventions(options)
        self.how, self.notes = [form or ""], list[str]()
        self._table = None if form else Table(content, Wanted(kind, self._paths), options)
        if self._table:
            self._survey(self._table)
        else:
            sum(
                1 for _ in self.records(Account())
            )  # so that a damaged file is refused before any of it is used

    def records(self, account: Account) -> Iterator[tuple[int, Record]]:
        return self._from_table(self._table, account) if self._table else self._from_documents(account)

    def _survey(self, table: Table) -> None:
        if absent := [repr(self._paths[field][0]) for field, each in table.columns.items() if not each]:
            raise Unreadable(no_column(absent, table.names, self._kind))
        named = {field: each[0] for field, each in table.columns.items()}
        others = [
            (name.lower(), at) for at, name in enumerate(table.names) if name and at not in named.values()
        ]
        if twice := [name for name, _ in others if [each for each, _ in others].count(name) > 1]:
            raise Unreadable(f"it has more than one column named {twice[0]!r}")
        self._fields = dict(sorted((dict(others) | named).items(), key=lambda each: each[1]))
        if unread := [table.label(at) for at in range(len(table.names)) if at not in self._fields.values()]:
            self.notes = [f"not read: {', '.join(unread[:30])}"]
        for frame in self._frames(table, Account()):
            for field, at in self._fields.items():
                if field == "expires":
                    self._conventions.times.survey(frame[str(at)])
                elif field not in _NOT_NUMBERS:
                    self._conventions.survey_numbers(table.label(at), frame[str(at)])
        self.how = [
            table.description,
            ", ".join(f"{field} is {table.label(at)}" for field, at in named.items()),
        ]
        self.how += self._conventions.settle(table.description)

    def _frames(self, table: Table, account: Account) -> Iterator[pl.DataFrame]:
        ids = {str(at) for field, at in self._fields.items() if field in ("item", "user", "group")}
        for frame in table.frames(set(range(len(table.names))), account):
            yield frame.with_columns(as_id(pl.col(name)) for name in ids)

    def _from_table(self, table: Table, account: Account) -> Iterator[tuple[int, Record]]:
        subject = self._kind.removesuffix("s")
        readers = {field: self._reader(field, table.label(at)) for field, at in self._fields.items()}
        for frame in self._frames(table, account):
            frame = leave_out(
                frame, pl.col(str(self._fields[subject])).is_null(), f"with no {subject}", account
            )
            for condition in self._conditions:
                frame = leave_out(
                    frame,
                    ~self._conventions.passing(table, frame, condition),
                    f"that fail {condition.text}",
                    account,
                )
            for line, *cells in frame.select(
                "line", *(pl.col(str(at)).alias(f"={field}") for field, at in self._fields.items())
            ).iter_rows():
                record = {}
                try:
                    for (field, read), cell in zip(readers.items(), cells, strict=True):
                        if cell is not None and (value := read(cell)) is not None:
                            record[field] = value
                except ValueError as error:
                    account.reject(line, f"has {field} {cell!r}, {error}")
                else:
                    yield line, record

    def _reader(self, field: str, label: str) -> Callable[[str], Any]:
        special: dict[str, Callable[[str], Any]] = {
            "item": _id,
            "user": _id,
            "categories": _categories,
            "available": _flag,
            "expires": self._time,
        }
        if field in special or field in _NOT_NUMBERS:
            return special.get(field, str)
        numbers = self._conventions.numbers[label]
        return lambda cell: _attribute(cell, numbers)

    def _time(self, cell: str) -> str | None:
        if (time := self._conventions.times.one(cell)) is None and cell not in NO_VALUE:
            raise ValueError("which is no time")
        return None if time is None else iso(time)

    def _from_documents(self, account: Account) -> Iterator[tuple[int, Record]]:
        finder = Mapper()
        for line, record in documents(self._content, self._form or "", self._kind, account):
            failed = next(
                (each for each in self._conditions if not each.holds(finder.first(record, [each.name], {}))),
                None,
            )
            if failed:
                account.left_out[f"that fail {failed.text}"] += 1
            elif self._kind == "catalog":
                yield line, record
            else:
                yield line, self._renamed(record, finder)

    def _renamed(self, record: Record, finder: Mapper) -> Record:
        if self._form == "Parquet":  # where null is an empty cell, and removes nothing
            record = {name: value for name, value in record.items() if value is not None}
        mapped = {field: finder.first(record, paths, {}) for field, paths in self._paths.items()}
        used = {path for paths in self._paths.values() for path in paths}
        record = {name: value for name, value in record.items() if name not in used}
        names, subject = list(record), self._kind.removesuffix("s")
        for field, at in recognise(self._kind, names).items():
            if field not in mapped and (field == subject or subject not in names or self._form == "Parquet"):
                mapped[field] = record.pop(names[at])
        if self._form == "Parquet" and isinstance(mapped.get("categories"), str):
            mapped["categories"] = _categories(mapped["categories"])
        return record | {field: value for field, value in mapped.items() if value is not None}


def _id(cell: str) -> str:
    if re.match(ROUNDED_ID, cell):
        raise ValueError("which has lost digits in a spreadsheet: export it as text")
    return cell


def _categories(cell: str) -> list[str]:
    if cell.startswith("[") and len(cell) < 10_000:  # as pandas and databases write a list
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return [str(name) for name in ast.literal_eval(cell)]
    return [name for part in cell.split("|") if (name := part.strip())]


def _flag(cell: str) -> bool:
    if (word := cell.lower().removesuffix(".0")) not in (*_TRUE, *_FALSE):
        raise ValueError("which is none of true, false, yes, no, 1 and 0")
    return word in _TRUE


def _attribute(cell: str, numbers: Numbers) -> Any:
    """Beside words, only a plain number is one. In a column of numbers, N/A is no value."""
    if numbers.has_text:
        return (float(cell) if "." in cell else int(cell)) if _PLAIN_NUMBER.fullmatch(cell) else cell
    number = numbers.one(cell)
    return cell if number is None and not numbers.has_numbers else number
