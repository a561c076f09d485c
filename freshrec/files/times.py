"""Times as spreadsheets and databases write them. The whole column decides between day and month."""

import re
from contextlib import suppress
from datetime import datetime

import polars as pl
from dateutil import parser

from freshrec.files.options import Unreadable
from freshrec.files.tables import each_value
from recsys.records.values import SECOND, parse_time, quoted

_YEAR_LAST = r"^(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d{2})\b"
_YEAR_FIRST = re.compile(r"(\d{4})[./-](\d{1,2})[./-](\d{1,2})(?!\d)")
_CLOCK = re.compile(
    r"(?:,? +|T)(\d{1,2}):(\d\d(?::\d\d(?:[.,]\d+)?)?)\s*([AP]M)?\s*(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?", re.I
)
_SERIALS = 20_000, 80_000  # a spreadsheet's days, from 1954 to 2119
_SERIAL_OF_1970 = 25_569
_FORMS = ("%Y-%m-%dT%H:%M:%S%.fZ", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f%:z", "%Y-%m-%dT%H:%M:%S%.f")


class Times:
    def __init__(self, dates: str | None) -> None:
        self.dates = dates
        self._shown: dict[str, str] = {}  # an example of each kind of evidence

    def survey(self, column: pl.Series) -> None:
        column = column.filter(~column.str.contains(r"^[0-9]{4}[0-9-][0-9]{2}[0-9-]"))  # Unix, or ISO 8601
        numbers = column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        words = column.filter(numbers.is_null())
        parts = words.str.extract_groups(_YEAR_LAST).struct.unnest().cast(pl.Int32)
        first, second = parts[:, 0], parts[:, 1]
        for kind, examples in (
            ("day-first", words.filter((first > 12) & (second <= 12))),
            ("month-first", words.filter((second > 12) & (first <= 12))),
            ("either", words.filter((first <= 12) & (second <= 12) & (first != second))),
            ("serial", column.filter(numbers.is_between(*_SERIALS))),
            ("small", column.filter(numbers < _SERIALS[0])),
        ):
            if len(examples):
                self._shown.setdefault(kind, quoted(examples[0]))

    def settle(self) -> str | None:
        """Says what it decided, if there was anything to decide."""
        shown = self._shown
        orders = [order for order in ("day-first", "month-first") if order in shown]
        if self.dates is None and "serial" in shown and "small" not in shown:
            raise Unreadable(
                f"its times are ambiguous: {shown['serial']} may be a spreadsheet's day or a second of 1970. "
                "Say which with --dates excel or --dates unix"
            )
        if self.dates in ("day-first", "month-first"):
            return f"dates are {self.dates}"
        if len(orders) == 1:
            self.dates = (self.dates and f"{self.dates} {orders[0]}") or orders[0]
            return f"dates are {orders[0]}, as {shown[orders[0]]} shows"
        if orders or "either" in shown:
            why = (
                f"{' and '.join(map(shown.__getitem__, orders))} disagree"
                if orders
                else f"{shown['either']} may begin with its day or its month"
            )
            raise Unreadable(
                f"its dates are ambiguous: {why}. Say which with --dates day-first or --dates month-first"
            )
        return None

    def parse(self, column: pl.Series) -> pl.Series:
        """Microseconds, and null for what is no time. Polars reads the usual forms, a column at a time."""
        whole = column.cast(pl.Int64, strict=False)
        scale = (
            pl.when(whole.is_between(10**8, 10**11 - 1))
            .then(SECOND)
            .when(whole.is_between(10**11, 10**13))
            .then(1000)
        )
        times = pl.select(scale.when(whole.is_between(10**14, 10**17 - 1)).then(1) * whole).to_series()
        for form in _FORMS:
            if times.null_count() > column.null_count():
                read = column.str.to_datetime(form, strict=False, time_unit="us", cache=False).dt.epoch("us")
                times = times.fill_null(
                    read.set((read < SECOND) | (read > 2 * 10**17) | ~column.str.contains(r"^\d{4}"), None)
                )
        if times.null_count() > column.null_count():
            times = times.fill_null(each_value(column.set(times.is_not_null(), None), self.one, pl.Int64))
        return times

    def one(self, text: str) -> int | None:
        with suppress(ValueError, OverflowError):
            return self._read(text.strip())
        return None

    def _read(self, text: str) -> int:
        dates = self.dates or ""
        if "excel" in dates and re.fullmatch(r"\d{1,6}([.,]\d+)?", text):
            return parse_time(round((float(text.replace(",", ".")) - _SERIAL_OF_1970) * 86_400))
        if re.fullmatch(r"\d[.,]\d{1,8}E\+\d+", text):
            raise ValueError  # a spreadsheet has rounded it
        if match := re.match(_YEAR_LAST, text):
            month, day = (match[1], match[2]) if "month-first" in dates else (match[2], match[1])
            year = match[3] if len(match[3]) == 4 else datetime.strptime(match[3], "%y").year
        elif match := _YEAR_FIRST.match(text):
            year, month, day = match.groups()
        else:
            return parse_time(_with_month_name(text) if re.search("[A-Za-z]{3}", text) else text)
        return parse_time(f"{year}-{month:0>2}-{day:0>2}{_clock(text[match.end() :])}")


def _clock(text: str) -> str:
    if not (match := _CLOCK.fullmatch(text)):
        return text
    hour, half, zone = int(match[1]), (match[3] or "").upper(), match[4] or ""
    if half and hour <= 12:
        hour = hour % 12 + 12 * (half == "PM")
    return f"T{hour:02}:{match[2]}{'' if zone.isalpha() else zone}"


def _with_month_name(text: str) -> str:
    """Read against two defaults, since dateutil would fill in what the text lacks."""

    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:  # such names mean different things in different countries
            raise ValueError
        return offset

    # dateutil reads GMT+1 as POSIX does, the other way round.
    text = re.sub(r"(?:GMT|UTC)(?=[+-])", "", text)
    first, second = (
        parser.parse(text, default=datetime(k, k, k), tzinfos=zone, dayfirst=True) for k in (1, 2)
    )
    if first != second:
        raise ValueError
    return first.isoformat()
