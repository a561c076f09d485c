"""The names by which fields are known without a mapping."""

import re
from collections.abc import Sequence

_USER = ("user", "userid", "visitorid", "customerid")
_ITEM = ("item", "itemid", "movieid", "productid", "articleid", "bookid", "stockcode", "sku")

# The preferred first, as `plain` spells them.
COMMON_NAMES: dict[str, dict[str, tuple[str, ...]]] = {
    "events": {
        "user": _USER,
        "item": _ITEM,
        "type": ("type", "eventtype", "event", "eventname"),
        "time": ("time", "timestamp", "eventtime", "datetime", "date", "createdat", "invoicedate"),
        "rating": ("rating",),
        "id": ("id", "eventid"),
        "request": ("request",),
    },
    "items": {"item": (*_ITEM[:4], "id", *_ITEM[4:]), "categories": ("categories", "category", "genres")},
    "users": {"user": (*_USER, "id")},
}
EVENT_FIELDS = tuple(COMMON_NAMES["events"])


def plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def recognise(kind: str, names: Sequence[str]) -> dict[str, int]:
    """For each field that some name stands for, that name's place."""
    plains = list(map(plain, names))
    found = {}
    for field, spellings in COMMON_NAMES[kind].items():
        if field in names:
            found[field] = names.index(field)
        elif spelling := next((each for each in spellings if each in plains), None):
            found[field] = plains.index(spelling)
    return found
