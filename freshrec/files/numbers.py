"""Numbers as spreadsheets write them. The whole column decides between a decimal point and a comma."""

import re
from collections.abc import Iterable

from freshrec.files.options import Unreadable
from recsys.records.values import quoted

NO_VALUE = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N", "-")
_MONEY = re.compile(r"^(-?)[$€£¥]\s?|\s?[$€£¥]$")
# More than 15 digits, or a leading zero, make a code and not a number.
_FORMS = {
    "point": re.compile(
        r"[+-]?((0|[1-9]\d{0,14}|[1-9]\d{0,2}([,'’\s]\d{3}){1,4})(\.\d+)?|\.\d+|\d(\.\d+)?[eE][+-]\d\d?)",
        re.A,
    ),
    "comma": re.compile(
        r"[+-]?((0|[1-9]\d{0,14}|[1-9]\d{0,2}([.'’\s]\d{3}){1,4})(,\d+)?|\d(,\d+)?[eE][+-]\d\d?)", re.A
    ),
}


class Numbers:
    """For one column."""

    def __init__(self, decimal: str | None) -> None:
        self.decimal = decimal
        self.has_text = self.has_numbers = False
        self._shown: dict[str, str] = {}

    def survey(self, cells: Iterable[str]) -> None:
        for cell in cells:
            values = {mark: value for mark in _FORMS if (value := _read(cell, mark)) is not None}
            self.has_numbers |= bool(values)
            self.has_text |= not values and cell not in NO_VALUE
            if len(values) == 1:
                self._shown.setdefault(next(iter(values)), cell)
            elif len(set(values.values())) == 2:
                self._shown.setdefault("1,234" if "," in cell else "1.234", cell)

    def settle(self, label: str, file_marks: set[str], is_european: bool) -> None:
        """With no sign in the column, the others decide. 1.234 is in doubt only beside semicolons."""
        marks, shown = self.marks or file_marks, self._shown
        doubtful = shown.get("1,234") or (shown.get("1.234") if is_european or "comma" in marks else None)
        if self.decimal is None and doubtful and len(marks) != 1 and not self.has_text:
            raise Unreadable(
                f"its numbers are ambiguous: {quoted(doubtful)} in {label} may have decimals or thousands. "
                "Say which mark is decimal with --decimal point or --decimal comma"
            )
        self.decimal = self.decimal or ("comma" if marks == {"comma"} else "point")

    @property
    def marks(self) -> set[str]:
        return set() if self.has_text else self._shown.keys() & _FORMS.keys()

    def one(self, cell: str) -> float | None:
        value = _read(cell, self.decimal or "point")
        return _read(cell, "point" if self.decimal == "comma" else "comma") if value is None else value


def _read(cell: str, mark: str) -> float | None:
    text = _MONEY.sub(r"\1", cell).replace("\xa0", " ").replace("\u202f", " ").replace("−", "-")
    if not _FORMS[mark].fullmatch(text):
        return None
    text = re.sub(r"[,'’\s]" if mark == "point" else r"[.'’\s]", "", text).replace(",", ".")
    return int(text) if text.lstrip("+-").isdecimal() else float(text)
