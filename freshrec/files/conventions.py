"""What a first pass learns of how a file writes its times and numbers."""

from collections import defaultdict

import polars as pl

from freshrec.files.numbers import Numbers
from freshrec.files.options import Account, Options
from freshrec.files.tables import Table, each_value
from freshrec.files.times import Times
from recsys.records.conditions import Condition
from recsys.records.values import iso

ROUNDED_ID = r"^[0-9][.,][0-9]+[eE]\+[0-9]+$"
_FEW_DECIMALS = r"^(-?(?:0|[1-9][0-9]*))(?:\.00?|,0)$"


class Conventions:
    def __init__(self, options: Options) -> None:
        self.times = Times(options.dates)
        self.numbers: defaultdict[str, Numbers] = defaultdict(
            lambda: Numbers(options.decimal)
        )  # by column's label

    def survey_numbers(self, label: str, column: pl.Series) -> None:
        if not self.numbers[label].has_text:
            self.numbers[label].survey(column.drop_nulls().unique().to_list())

    def settle(self, description: str) -> list[str]:
        """Returns what there is to say of it."""
        marks = {mark for numbers in self.numbers.values() for mark in numbers.marks}
        for label, numbers in self.numbers.items():
            numbers.settle(label, marks, "semicolons" in description)
        commas = [
            label for label, each in self.numbers.items() if each.decimal == "comma" and not each.has_text
        ]
        said = [
            self.times.settle(),
            f"the decimal mark is a comma in {', '.join(commas)}" if commas else None,
        ]
        return [each for each in said if each]

    def passing(self, table: Table, frame: pl.DataFrame, condition: Condition) -> pl.Series:
        at = table.find(condition.name)
        numbers, is_time = self.numbers[table.label(at)], at in table.columns.get("time", ())
        as_time = is_time and condition.number is None

        def holds(cell: str) -> bool:
            if as_time:
                time = self.times.one(cell)
                return time is not None and condition.holds(iso(time).removesuffix("T00:00:00Z"))
            number = None if condition.number is None or _is_code(condition.target) else numbers.one(cell)
            return condition.holds(cell if number is None else number)

        return each_value(frame[str(at)], holds, pl.Boolean).fill_null(condition.holds(None))


def _is_code(text: str) -> bool:
    return text.isdecimal() and len(text) > 1 and text.startswith("0")


def as_id(column: pl.Expr) -> pl.Expr:
    """Less the `.0` that a spreadsheet adds."""
    return column.str.replace(_FEW_DECIMALS, "$1")


def leave_out(frame: pl.DataFrame, unwanted: pl.Expr | pl.Series, why: str, account: Account) -> pl.DataFrame:
    kept = frame.filter(~unwanted)
    if len(kept) < len(frame):
        account.left_out[why] += len(frame) - len(kept)
    return kept
