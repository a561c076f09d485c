"""Item and user records: free attributes, a few of which have a meaning."""

from collections.abc import Callable
from typing import Any

import msgspec

from recsys.records.values import iso, parse_id, parse_time, quoted

MAX_ATTRIBUTE_BYTES = 64 * 1024
MAX_HELD_BYTES = 256 * 1024  # of one item or user, over all its updates
MAX_NESTING = 16


class TooManyAttributes(ValueError):
    pass


def _title(value: Any) -> str:
    return value if isinstance(value, str) else parse_id(value, "title")


def _categories(value: Any) -> list[str]:
    names = value if isinstance(value, list) else [value]
    return list(dict.fromkeys(parse_id(name, "a category") for name in names if name != ""))


def _available(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError(f"available must be true or false, not {quoted(value)}")
    return bool(value)


_ITEM_FIELDS: dict[str, Callable[[Any], Any]] = {
    "title": _title,
    "categories": _categories,
    "available": _available,
    "expires": lambda value: iso(parse_time(value, "expires")),
    "group": lambda value: parse_id(value, "group"),
}


def _check_nesting(value: Any, depth: int = 0) -> None:
    if depth > MAX_NESTING:
        raise ValueError(f"attributes are nested more than {MAX_NESTING} deep")
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_nesting(inner, depth + 1)


def encode_attributes(subject: str, attributes: dict[str, Any]) -> bytes:
    _check_nesting(attributes)
    if subject == "item":
        for name, parse in _ITEM_FIELDS.items():
            if attributes.get(name) is not None:
                attributes[name] = parse(attributes[name])
    encoded = msgspec.json.encode(attributes)
    if len(encoded) > MAX_ATTRIBUTE_BYTES:
        raise ValueError(f"attributes take more than {MAX_ATTRIBUTE_BYTES // 1024} KiB")
    return encoded
