"""How a file is to be read, and what became of its rows."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from recsys.errors import FreshrecError
from recsys.records.conditions import Condition
from recsys.records.mapping import FieldMap, Mapper, parse_mapping
from recsys.records.presets import PRESETS

DATES = ("day-first", "month-first", "excel", "unix")


class Unreadable(Exception):
    """The file as a whole cannot be read, or can be read in two ways."""


@dataclass(frozen=True)
class Options:
    map: str | Mapping[str, Any] | None = None  # "user=CustomerID,item=2", or the fields in order
    source: str | FieldMap | None = None  # a preset, or a mapping from the settings
    where: str | Iterable[str] = ()
    dates: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.dates not in (None, *DATES):
            raise FreshrecError(f"--dates takes one of {', '.join(DATES)}, not {self.dates!r}")
        if self.decimal not in (None, "point", "comma"):
            raise FreshrecError(f"--decimal takes point or comma, not {self.decimal!r}")
        if isinstance(self.source, str) and self.source not in PRESETS:
            raise FreshrecError(
                f"there is no source {self.source!r}: name one in the settings, or {', '.join(PRESETS)}"
            )

    def conditions(self) -> list[Condition]:
        try:
            return [Condition(text) for text in ([self.where] if isinstance(self.where, str) else self.where)]
        except ValueError as error:
            raise FreshrecError(str(error)) from None

    def columns(self) -> dict[str, Any]:
        """By field: a name, a path or a position from 1, or a list of them."""
        if not isinstance(self.map, str):
            return {
                name: each if isinstance(each, list) else str(each) for name, each in (self.map or {}).items()
            }
        found = {}
        for place, part in enumerate(self.map.split(","), 1):
            name, equals, column = (each.strip() for each in part.partition("="))
            if equals and not (name and column):
                raise FreshrecError(f"--map takes pairs such as user=CustomerID,item=2, not {part!r}")
            if name not in ("", "-", "_"):
                found[name.lower()] = column.split("|") if "|" in column else column or str(place)
        return found

    def mapper(self) -> Mapper:
        """For events."""
        base = FieldMap(preset=self.source) if isinstance(self.source, str) else self.source or FieldMap()  # type: ignore[arg-type]
        try:
            return Mapper(parse_mapping(base.options() | self.columns()))
        except ValueError as error:
            raise FreshrecError(str(error)) from None


class Problem(NamedTuple):
    line: int
    reason: str
    record: bytes | None = None  # what the service would reject for the same reason


@dataclass
class Account:
    """Of one pass over a file."""

    notes: dict[str, None] = field(default_factory=dict)  # an ordered set
    left_out: Counter[str] = field(default_factory=Counter)
    problems: list[Problem] = field(default_factory=list)
    merges: dict[tuple[str, str], None] = field(default_factory=dict)

    def reject(self, line: int, reason: str, record: bytes | None = None) -> None:
        self.problems.append(Problem(line, reason, record))

    def take_over(self, other: Account) -> None:
        self.notes |= other.notes
        self.left_out += other.left_out
        self.problems += other.problems
        self.merges |= other.merges
