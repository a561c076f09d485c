"""Attributes that nobody declared, as terms and numbers that models can read."""

import re
from collections.abc import Iterator
from typing import Any

MAX_TERMS = 96
TITLE_NUMBER = "the title's number"
_MAX_VALUE_LENGTH = 60  # a longer text is prose, not the name of a category
_WORD = re.compile(r"[^\W_]+")
_NUMERAL = re.compile(r"\b[0-9]{1,4}\b")
_NOT_DESCRIPTIVE = {"available", "expires"}


def terms(attributes: dict[str, Any]) -> list[str]:
    """`field=value` for each short value, then `field:word` for each word of a text that has several."""
    values: dict[str, None] = {}
    words: dict[str, None] = {}
    for field, value in _leaves(attributes):
        if isinstance(value, str | bool):
            text = str(value).casefold()
            if len(text) <= _MAX_VALUE_LENGTH:
                values[f"{field}={text}"] = None
            if "://" not in text and len(found := _WORD.findall(text)) > 1:
                words |= dict.fromkeys(f"{field}:{word}" for word in found)
    return [*values, *words][:MAX_TERMS]


def numbers(attributes: dict[str, Any]) -> dict[str, float]:
    return {
        field: float(value)
        for field, value in _leaves(attributes)
        if type(value) in (int, float) and abs(value) < 1e30
    }


def title_number(attributes: dict[str, Any]) -> dict[str, float]:
    """The first in the title, which is often a place in a series, a size or a year."""
    found = _NUMERAL.search(title) if isinstance(title := attributes.get("title"), str) else None
    return {TITLE_NUMBER: float(found[0])} if found else {}


def _leaves(attributes: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in attributes.items():
        if prefix or name not in _NOT_DESCRIPTIVE:
            for each in value if isinstance(value, list) else [value]:
                if isinstance(each, dict):
                    yield from _leaves(each, f"{prefix}{name}.")
                else:
                    yield prefix + name, each
