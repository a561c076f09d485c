"""Delimited text and workbooks as rows of cells, before anything is known of a header."""

import csv
from collections.abc import Callable, Iterator
from datetime import date
from itertools import chain, islice
from typing import Any, NamedTuple

import polars as pl
import python_calamine as calamine

from freshrec.files.opening import Content, lines_of
from freshrec.files.options import Account, Unreadable

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "::": "::", "|": "|", " ": "spaces"}
SAMPLE_LINES = 200
_ROWS_AT_ONCE = 30_000
_JOINT = "\0"  # no cell holds it, and Polars splits text far sooner than it takes lists


class Grid(NamedTuple):
    """One way to cut a file into cells."""

    description: str
    sample: list[list[str]]  # its first lines
    rows: Callable[[int, Account], Iterator[pl.DataFrame]]  # `line` and `cells`, after so many lines


def text_grids(content: Content) -> list[Grid]:
    first = list(islice(lines_of(content.blocks()), SAMPLE_LINES))
    return [
        Grid(
            f"text with {name} between cells",
            [_cells(line, separator) for line in first],
            lambda skipped, account, separator=separator: _text_rows(content, separator, skipped, account),  # type: ignore[misc]
        )
        for separator, name in SEPARATORS.items()
    ]


def workbook_grids(content: Content, wanted: str | None) -> list[Grid]:
    try:
        with content.plain_path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        if wanted is not None and wanted not in book.sheet_names:
            raise Unreadable(f"it has no sheet {wanted!r}, only {', '.join(map(repr, book.sheet_names))}")
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False)
            for name in book.sheet_names
            if wanted in (None, name)
        }
    except calamine.CalamineError as error:
        raise Unreadable(f"it is not a sound workbook ({error})") from None
    return [
        Grid(
            f"the sheet {name!r}",
            [list(map(cell_text, row)) for row in islice(sheet.iter_rows(), SAMPLE_LINES)],
            lambda skipped, _, sheet=sheet: _sheet_rows(sheet, skipped),  # type: ignore[misc]
        )
        for name, sheet in sheets.items()
        if sheet.height
    ]


def cell_text(value: Any) -> str:
    if (
        type(value) is float
    ):  # a spreadsheet keeps 15 digits, so a longer number is spelled as one that lost some
        return f"{value:.14E}" if abs(value) >= 1e15 else repr(value).removesuffix(".0")
    return value.isoformat() if isinstance(value, date) else str(value).replace(_JOINT, "")


def _cells(line: str, separator: str) -> list[str]:
    try:
        return (
            line.split("::")
            if separator == "::"
            else next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        )
    except csv.Error:
        return []


def _frame(lines: Any, texts: list[str] | pl.Series, separator: str) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "line": pl.Series(lines, dtype=pl.Int64),
            "cells": pl.Series(texts, dtype=pl.String).str.split(separator),
        }
    )


def _text_rows(content: Content, separator: str, skipped: int, account: Account) -> Iterator[pl.DataFrame]:
    """Until a quote comes, a line is a row."""
    blocks, done = content.blocks(), 0
    for block in blocks:
        if separator == " " or (separator != "::" and '"' in block):
            lines = islice(lines_of(chain([block], blocks)), max(skipped - done, 0), None)
            yield from _quoted_rows(lines, separator, max(done, skipped), account)
            return
        texts = pl.Series([block]).str.split("\n")[0]
        numbers = pl.int_range(done + 1, done + 1 + len(texts), eager=True)
        yield _frame(numbers, texts, separator).slice(max(skipped - done, 0))
        done += len(texts)


def _quoted_rows(lines: Iterator[str], separator: str, done: int, account: Account) -> Iterator[pl.DataFrame]:
    reader = csv.reader(
        (line + "\n" for line in lines), delimiter=separator, strict=True, skipinitialspace=True
    )
    line, more = done + 1, True
    while more:
        starts, texts = [], []
        try:
            for row in islice(reader, _ROWS_AT_ONCE):
                starts.append(line)
                texts.append(_JOINT.join(row))
                line = done + reader.line_num + 1
            more = len(starts) == _ROWS_AT_ONCE
        except csv.Error as error:
            last = done + reader.line_num
            lost = f"; its open quote takes in all up to line {last}" if last > line else ""
            account.reject(line, f"is not valid CSV ({error}){lost}")
            line = last + 1
        yield _frame(starts, texts, _JOINT)


def _sheet_rows(sheet: Any, skipped: int) -> Iterator[pl.DataFrame]:
    rows = islice(sheet.iter_rows(), skipped, None)
    while texts := [_JOINT.join(map(cell_text, row)) for row in islice(rows, _ROWS_AT_ONCE)]:
        yield _frame(range(skipped + 1, skipped + 1 + len(texts)), texts, _JOINT)
        skipped += len(texts)
