"""A test of one attribute or column, such as `price<30` or `brand=acme`."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

from recsys.records.values import quoted

_SHAPE = re.compile(r"\s*([^<>=!]*[^<>=!\s])\s*(<=|>=|!=|==|=|<|>)\s*(.*?)\s*", re.DOTALL)
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
MAX_CONDITION_LENGTH = 1_000


class Condition:
    """Numbers compare as numbers, and the rest as text. A list passes `=` if any of its elements does.

    A missing value equals only the empty text, and is neither above nor below anything.
    """

    def __init__(self, text: str) -> None:
        if (
            len(text) > MAX_CONDITION_LENGTH
            or not (match := _SHAPE.fullmatch(text))
            or match[3][:1] in ("<", ">", "=")
        ):
            raise ValueError(f"the condition {quoted(text)} is not like price<30, brand=acme or colour!=red")
        self.text, self.name, self._sign, self.target = text, match[1], match[2], match[3]
        self.number = _number(self.target)

    def holds(self, value: Any) -> bool:
        values = value if isinstance(value, list) else [value]
        if order := _ORDERS.get(self._sign):
            return any(self._is_in_order(each, order) for each in values)
        return any(map(self._equals, values or [None])) != (self._sign == "!=")

    def _equals(self, value: Any) -> bool:
        if type(value) is bool:
            return str(value).lower() == self.target.lower()
        return value == self.number if type(value) in (int, float) else (value or "") == self.target

    def _is_in_order(self, value: Any, order: Callable[[Any, Any], bool]) -> bool:
        if self.number is None:
            return isinstance(value, str) and order(value, self.target)
        number = value if type(value) in (int, float) else _number(value) if isinstance(value, str) else None
        return number is not None and order(number, self.number)


def _number(text: str) -> float | None:
    try:
        number = int(text) if text.lstrip("-").isdecimal() else float(text)
    except ValueError:
        return None
    return number if type(number) is int or math.isfinite(number) else None
