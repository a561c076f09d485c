"""A receipt is a journal's id and a position in it."""

import re

from recsys.records.values import quoted

_RECEIPT = re.compile(r"([0-9a-f]+)-([0-9]{1,18})")


def receipt(journal: str, position: int) -> str:
    return f"{journal}-{position}"


def position_of(text: str, journal: str) -> int:
    if not (match := _RECEIPT.fullmatch(text)):
        raise ValueError(f"after must be a receipt from a write, not {quoted(text)}")
    if match[1] != journal:
        raise ValueError("after is a receipt from another deployment, or from a journal that was replaced")
    return int(match[2])
