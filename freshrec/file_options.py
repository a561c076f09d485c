"""The options by which `import` and `evaluate` read files."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from freshrec.files.options import Options

if TYPE_CHECKING:
    from recsys.records.mapping import Source

_PANEL = "Reading files"
Map = Annotated[
    str | None,
    Option(
        "--map",
        metavar="user=CustomerID,item=2",
        help="Columns by name, or by position from 1.",
        rich_help_panel=_PANEL,
    ),
]
ItemsMap = Annotated[str | None, Option(metavar="MAP", help="The same, for --items.", rich_help_panel=_PANEL)]
UsersMap = Annotated[str | None, Option(metavar="MAP", help="The same, for --users.", rich_help_panel=_PANEL)]
Where = Annotated[
    list[str] | None,
    Option(metavar="'Quantity>0'", help="Keep only the rows that pass; repeatable.", rich_help_panel=_PANEL),
]
SourceName = Annotated[
    str | None,
    Option(
        "--source",
        "--preset",
        metavar="NAME",
        help="A source in the settings, or segment, ga4 or personalize.",
        rich_help_panel=_PANEL,
    ),
]
Dates = Annotated[str | None, Option(help="day-first, month-first, excel or unix.", rich_help_panel=_PANEL)]
Decimal = Annotated[str | None, Option(help="point or comma.", rich_help_panel=_PANEL)]
Encoding = Annotated[str, Option(help="Of text with no byte-order mark.", rich_help_panel=_PANEL)]
Header = Annotated[
    bool | None,
    Option(
        "--header/--no-header", help="With columns by position.", show_default="found", rich_help_panel=_PANEL
    ),
]
Sheet = Annotated[str | None, Option(help="Of a workbook.", rich_help_panel=_PANEL)]


def by_kind(
    options: Options, has_events: bool, items_map: str | None, users_map: str | None
) -> dict[str, Options]:
    """--map, --where and --sheet are for the events or, with none, for the other files."""
    other = replace(options, map=None, where=(), sheet=None, header=None) if has_events else options
    return {
        "events": options,
        "items": replace(other, map=items_map or other.map),
        "users": replace(other, map=users_map or other.map),
    }


def source_named(name: str | None, sources: Callable[[], list[Source]]) -> Source | str | None:
    return next((each for each in sources() if each.label == name), name) if name else None
