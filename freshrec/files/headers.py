"""Finds a table's separator and header, and which column holds which field."""

import re
from collections import Counter
from typing import NamedTuple

from freshrec.files.grids import Grid
from freshrec.files.options import Unreadable
from recsys.records.names import COMMON_NAMES, plain, recognise

_KNOWN = {name for fields in COMMON_NAMES.values() for names in fields.values() for name in names}
_NEEDED = {"events": ("user", "item"), "items": ("item",), "users": ("user",)}
_MAP_EXAMPLE = {
    "events": "user=1,item=2,rating=3,time=4",
    "items": "item=1,title=2",
    "users": "user=1,country=2",
}


class Wanted(NamedTuple):
    kind: str
    paths: dict[str, list[str]]  # by field: names, or positions from 1
    common: bool = True  # whether other fields are known by their common names

    def columns(self, names: list[str]) -> dict[str, list[int]]:
        """By field, the columns to try in turn."""
        named = {
            field: [at for path in paths if (at := column_of(path, names)) is not None]
            for field, paths in self.paths.items()
        }
        taken = {at for each in named.values() for at in each}
        common = (
            recognise(self.kind, ["" if at in taken else name for at, name in enumerate(names)])
            if self.common
            else {}
        )
        return {field: [at] for field, at in common.items()} | named

    def missing(self, names: list[str]) -> list[str]:
        found = self.columns(names)
        return [
            field
            for field in _NEEDED[self.kind]
            if not (found.get(field) or (field == "user" and found.get("guest")))
        ]

    @property
    def by_position(self) -> bool:
        return all(path.isdecimal() for field in _NEEDED[self.kind] for path in self.paths.get(field, ["?"]))


class Layout(NamedTuple):
    grid: Grid
    names: list[str]  # empty ones where there is no header
    skipped: int  # lines before the first row


def column_of(path: str, names: list[str]) -> int | None:
    if path.isdecimal() and int(path) == 0:
        raise Unreadable("columns are counted from 1")
    if path.isdecimal():
        return int(path) - 1 if int(path) <= len(names) else None
    if path in names:
        return names.index(path)
    return next((at for at, name in enumerate(names) if plain(name) == plain(path)), None)


def find_layout(grids: list[Grid], wanted: Wanted, header: bool | None) -> tuple[Layout, list[Layout]]:
    """The likeliest, and the others that would do."""
    if wanted.by_position:
        layouts = [layout for grid in grids if (layout := _by_position(grid, wanted, header))]
    else:
        layouts = [layout for grid in grids if (layout := _by_name(grid, wanted))]
    if not layouts:
        raise Unreadable(_why_not(grids, wanted))
    # Spaces are in titles too, so they are the last resort.
    layouts.sort(key=lambda each: ("spaces" in each.grid.description, -_fit(each), -len(each.names)))
    return layouts[0], layouts[1:]


def _fit(layout: Layout) -> float:
    rows = [row for row in layout.grid.sample[layout.skipped :] if "".join(row).strip()]
    return round(sum(len(row) == len(layout.names) for row in rows) / len(rows), 1) if rows else 1


def _by_name(grid: Grid, wanted: Wanted) -> Layout | None:
    """A title such as "Items" may pass for a header of one column, so the row that best fits wins."""
    rows = enumerate([cell.strip() for cell in row] for row in grid.sample[:30])
    found = [Layout(grid, names, line + 1) for line, names in rows if not wanted.missing(names)]
    return max(found, key=lambda each: (_fit(each), sum(map(bool, each.names))), default=None)


def _by_position(grid: Grid, wanted: Wanted, header: bool | None) -> Layout | None:
    filled = [(line, row) for line, row in enumerate(grid.sample) if "".join(row).strip()]
    widths = Counter(len(row) for _, row in filled).most_common(1)
    last = max(int(path) for paths in wanted.paths.values() for path in paths if path.isdecimal())
    if not widths or (width := widths[0][0]) < last:
        return None
    rows = [(line, row) for line, row in filled if len(row) == width]
    line, first = next(((line, row) for line, row in rows if sum(map(bool, row)) >= min(width, 2)), rows[0])
    if _is_header(first, [row for at, row in rows if at > line]) if header is None else header:
        return Layout(grid, [cell.strip() for cell in first], line + 1)
    return Layout(grid, [""] * width, line)


def _is_header(first: list[str], others: list[list[str]]) -> bool:
    """It has a field's name, or a word above a column in which every cell has digits."""
    has_digit = re.compile(r"\d").search
    return any(
        plain(cell) in _KNOWN
        or (cell and others and not has_digit(cell) and all(has_digit(row[at]) for row in others))
        for at, cell in enumerate(first)
    )


def _why_not(grids: list[Grid], wanted: Wanted) -> str:
    rows = [row for grid in grids if "spaces" not in grid.description for row in grid.sample[:5]]
    names = [name.strip() for name in max(rows, key=lambda row: sum(map(bool, row)), default=[])]
    return no_column(wanted.missing(names) or ["such"], names, wanted.kind)


def no_column(missing: list[str], names: list[str], kind: str) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:30])
    return (
        f"it has no {' or '.join(missing)} column; its columns are {shown}. "
        f"Give them by name or by position, as in --map {_MAP_EXAMPLE[kind]}"
    )
