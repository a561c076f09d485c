"""A file of rows and columns, as frames of trimmed text."""

from collections.abc import Callable, Iterator

import polars as pl

from freshrec.files.grids import text_grids, workbook_grids
from freshrec.files.headers import Layout, Wanted, column_of, find_layout, no_column
from freshrec.files.opening import Content
from freshrec.files.options import Account, Options, Unreadable
from recsys.records.names import plain

_ROWS_AT_ONCE = 50_000


class Table:
    """Its frames have `line`, and a column named by its number for each that was asked for. Empty is null."""

    def __init__(self, content: Content, wanted: Wanted, options: Options) -> None:
        self._content, self._layout = content, None
        if content.format == "Parquet":
            self.description, self.names = "Parquet", list(parquet(content).collect_schema())
            if missing := wanted.missing(self.names):
                raise Unreadable(no_column(missing, self.names, wanted.kind))
        else:
            is_text = content.format == "text"
            grids = text_grids(content) if is_text else workbook_grids(content, options.sheet)
            self._layout, others = find_layout(grids, wanted, options.header)
            if others and not is_text:
                raise Unreadable(f"{others[0].grid.description} fits as well as another: choose with --sheet")
            self.names = self._layout.names
            header = f"the header on line {self._layout.skipped}" if any(self.names) else "no header"
            self.description = f"{self._layout.grid.description}, with {header}"
        self.columns = wanted.columns(self.names)
        for name in (self.names[at] for each in self.columns.values() for at in each):
            if name and list(map(plain, self.names)).count(plain(name)) > 1:
                raise Unreadable(f"it has more than one column named {name.lower()!r}")

    def label(self, column: int) -> str:
        return repr(self.names[column]) if self.names[column] else f"column {column + 1}"

    def find(self, name: str) -> int:
        """By a column's name or position, or by the field that it holds."""
        at = column_of(name, self.names)
        if at is None and not self.columns.get(name.lower()):
            raise Unreadable(
                f"it has no column {name!r}; its columns are {', '.join(map(repr, self.names[:30]))}"
            )
        return self.columns[name.lower()][0] if at is None else at

    def frames(self, columns: set[int], account: Account) -> Iterator[pl.DataFrame]:
        if self._layout is None:
            yield from _parquet_frames(self._content, columns)
            return
        for rows in self._layout.grid.rows(self._layout.skipped, account):
            yield _cut(rows, self._layout, columns, account)


def parquet(content: Content) -> pl.LazyFrame:
    return pl.scan_parquet(content.plain_path, glob=False)


def each_value(column: pl.Series, convert: Callable[[str], object], dtype: type[pl.DataType]) -> pl.Series:
    """Calls `convert` once for each distinct value that is not null."""
    values = column.drop_nulls().unique()
    return column.replace_strict(
        values, pl.Series(list(map(convert, values.to_list())), dtype=dtype), default=None, return_dtype=dtype
    )


def _cut(rows: pl.DataFrame, layout: Layout, columns: set[int], account: Account) -> pl.DataFrame:
    width, cells = len(layout.names), pl.col("cells")
    texts = [
        cells.list.get(at, null_on_oob=True).str.strip_chars().replace("", None).alias(str(at))
        for at in sorted(columns)
    ]
    frame = rows.with_columns(*texts, size=cells.list.len())
    is_header = pl.all_horizontal(pl.col(str(at)).eq_missing(layout.names[at] or None) for at in columns)
    is_odd = (
        (pl.col("size") != width) | pl.all_horizontal(pl.col(str(at)).is_null() for at in columns) | is_header
    )
    dropped = []
    for line, row in frame.filter(is_odd).select("line", "cells").iter_rows():
        # Files that were joined end to end repeat their header.
        if not "".join(row).strip() or (any(layout.names) and [cell.strip() for cell in row] == layout.names):
            dropped.append(line)
        elif "".join(row[width:]).strip():
            account.reject(line, f"has {len(row)} cells, but the table has {width}")
            dropped.append(line)
        elif len(row) < width and not any("too few" in note for note in account.notes):
            account.notes[f"rows with too few cells (first: line {line}) lack the last columns"] = None
    return (frame.filter(~pl.col("line").is_in(dropped)) if dropped else frame).drop("cells", "size")


def _parquet_frames(content: Content, columns: set[int]) -> Iterator[pl.DataFrame]:
    table = parquet(content)
    types, texts = table.collect_schema().dtypes(), []
    for at in sorted(columns):
        column = pl.nth(at).fill_nan(None) if types[at].is_float() else pl.nth(at)
        if types[at] == pl.Datetime:
            column = column.dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%dT%H:%M:%S%.6fZ")
        texts.append(column.cast(pl.String).replace("", None).alias(str(at)))
    numbered = table.select(texts).with_row_index("line", 1).cast({"line": pl.Int64})
    yield from numbered.collect_batches(chunk_size=_ROWS_AT_ONCE)
