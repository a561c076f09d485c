"""A request for a list of items, and its answer."""

from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from recsys.records.conditions import Condition
from recsys.records.cursors import seen_in
from recsys.records.values import parse_id, quoted

MAX_LIST_LENGTH = 1000
MAX_BASKET = 1000
MAX_CATEGORIES = 1000
MAX_CONDITIONS = 20
MAX_EXCLUDED = 50_000
GIVEN = "given"  # the source of an item that was to be ranked, and that nothing is known of
OWN = 0x80  # added to the label of an entry whose item the user already has

Similarity = Literal["related", "bought", "count", "probability", "next", "factors", "content"]
REPEATABLE = {"item": "items", "category": "category", "exclude": "exclude", "where": "where"}
_FILTERS = {"n", "user", "category", "exclude", "where", "details"}
_PLACED = _FILTERS | {"placement", "variant", "cursor"}
LIST_PARAMETERS = {
    "recommendations": _PLACED | {"item", "segment", "repeats", "by"},
    "candidates": _PLACED | {"segment", "repeats"},
    "similar": _PLACED | {"item", "by"},
    "trending": _PLACED | {"segment"},
    "rank": _FILTERS | {"item"},
    "explain": _PLACED | {"item", "segment", "repeats"},
}


class ListQuery(Struct, kw_only=True, omit_defaults=True):
    kind: Literal["recommendations", "candidates", "similar", "trending", "rank", "explain"]
    user: str | None = None
    items: Annotated[list[str], Meta(max_length=MAX_BASKET)] = []  # oldest first
    by: Similarity = "related"
    segment: str | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_LIST_LENGTH)] = 10
    category: Annotated[list[str], Meta(max_length=MAX_CATEGORIES)] = []
    exclude: Annotated[list[str], Meta(max_length=MAX_EXCLUDED)] = []
    where: Annotated[list[str], Meta(max_length=MAX_CONDITIONS)] = []
    placement: str | None = None
    variant: str | None = None
    seen: list[int] = []  # on earlier pages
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
    cursor: str | None = None
    request: str = ""
    variant: str | UnsetType = UNSET


class Evidence(Struct):
    """How strongly one of the user's items leads a source to the item."""

    item: str
    source: str
    score: float
    title: str | None = None


class Explanation(Struct, kw_only=True):
    user: str
    item: str
    recommended: bool
    reason: str
    removed_by: str | None = None
    position: int | None = None  # from 1, among all that the filters allow
    score: float | None = None
    sources: list[str] = []
    because: list[Evidence] = []
    ranked_by: str | None = None
    influence: dict[str, float] = {}  # what each source did for its score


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
            fields[REPEATABLE[name]] = (
                values if name == "where" else [parse_id(each, name) for each in values]
            )
        elif name == "cursor":
            fields["seen"] = seen_in(value)
        else:
            fields[name] = parse_id(value, name) if name in ("user", "segment") else value
    if "by" in fields and fields["by"] not in get_args(Similarity):
        raise ValueError(f"by must be one of {', '.join(get_args(Similarity))}, not {quoted(fields['by'])}")
    if kind == "rank":
        fields.setdefault("n", MAX_LIST_LENGTH)
    try:
        query = msgspec.convert(fields, ListQuery, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$.", "`")) from None
    for text in query.where:
        Condition(text)
    if kind in ("similar", "explain") and len(query.items) != 1:
        raise ValueError("give one item")
    if query.user is None and (
        kind in ("candidates", "explain") or (kind == "recommendations" and not query.items)
    ):
        raise ValueError("give a user, items, or both" if kind == "recommendations" else "give a user")
    if kind == "recommendations" and query.by != "related" and not query.items:
        raise ValueError("by goes with a basket of items")
    return query


def short_score(score: float) -> float:
    """A 32-bit score without the noise digits that it gains as a Python float."""
    return float(f"{score:.7g}")


def proposing(sources: tuple[str, ...], bits: int) -> list[str]:
    return [source for place, source in enumerate(sources) if bits >> place & 1]
