"""A request for a list of items, and its answer."""

from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from recsys.records.values import parse_id, quoted

MAX_LIST_LENGTH = 1000
MAX_BASKET = 1000
MAX_CATEGORIES = 1000
MAX_EXCLUDED = 50_000

Similarity = Literal["related", "bought", "count", "probability", "next", "factors", "content"]
REPEATABLE = {"item": "items", "category": "category", "exclude": "exclude"}
_COMMON = {"n", "category", "exclude", "details"}
LIST_PARAMETERS = {
    "recommendations": _COMMON | {"user", "item", "segment", "repeats"},
    "candidates": _COMMON | {"user", "segment", "repeats"},
    "similar": _COMMON | {"item", "by"},
    "trending": _COMMON | {"segment"},
}


class ListQuery(Struct, kw_only=True, omit_defaults=True):
    kind: Literal["recommendations", "candidates", "similar", "trending"]
    user: str | None = None
    items: Annotated[list[str], Meta(max_length=MAX_BASKET)] = []  # oldest first
    by: Similarity = "related"
    segment: str | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_LIST_LENGTH)] = 10
    category: Annotated[list[str], Meta(max_length=MAX_CATEGORIES)] = []
    exclude: Annotated[list[str], Meta(max_length=MAX_EXCLUDED)] = []
    repeats: bool = False
    details: bool = False


class Recommendation(Struct, gc=False, repr_omit_defaults=True):
    item: str
    score: float
    source: str
    sources: list[str] | UnsetType = UNSET  # of a candidate: every source that proposed it
    attributes: dict[str, Any] | UnsetType = UNSET


class Answer(Struct):
    items: list[Recommendation]
    model: str | None
    as_of: str
    request: str = ""


def list_query(kind: str, parameters: dict[str, Any]) -> ListQuery:
    """The query that a call's parameters describe. Raises ValueError with the cause."""
    fields: dict[str, Any] = {"kind": kind}
    for name, value in parameters.items():
        if name not in LIST_PARAMETERS[kind]:
            raise ValueError(
                f"unknown parameter {quoted(name)}: use {', '.join(sorted(LIST_PARAMETERS[kind]))}"
            )
        if name in REPEATABLE:
            values = value if isinstance(value, list) else [value]
            fields[REPEATABLE[name]] = [parse_id(each, name) for each in values]
        else:
            fields[name] = parse_id(value, name) if name in ("user", "segment") else value
    if "by" in fields and fields["by"] not in get_args(Similarity):
        raise ValueError(f"by must be one of {', '.join(get_args(Similarity))}, not {quoted(fields['by'])}")
    try:
        query = msgspec.convert(fields, ListQuery, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$.", "`")) from None
    if kind == "similar" and len(query.items) != 1:
        raise ValueError("give one item")
    if kind in ("recommendations", "candidates") and query.user is None and not query.items:
        raise ValueError("give a user" if kind == "candidates" else "give a user, items, or both")
    return query


def short_score(score: float) -> float:
    """A 32-bit score without the noise digits that it gains as a Python float."""
    return float(f"{score:.7g}")


def proposing(sources: tuple[str, ...], bits: int) -> list[str]:
    return [source for place, source in enumerate(sources) if bits >> place & 1]
