"""The bodies of requests and responses that have no type of their own elsewhere."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from serving.layout import WorkerStatus

Id = Annotated[str, Meta(min_length=1, max_length=256)]
Latest = Annotated[int, Meta(ge=1, le=100)]
Timeout = Annotated[float, Meta(gt=0, le=60)]


class Event(Struct):
    user: Id | int
    item: Id | int
    type: str | UnsetType = UNSET
    time: str | float | UnsetType = UNSET
    rating: float | UnsetType = UNSET
    id: Id | int | UnsetType = UNSET
    request: Id | UnsetType = UNSET


class Item(Struct):
    """Any other field is an attribute too. A null removes one."""

    item: Id | int
    title: str | UnsetType | None = UNSET
    categories: list[str] | UnsetType | None = UNSET
    available: bool | UnsetType | None = UNSET
    expires: str | float | UnsetType | None = UNSET
    group: Id | UnsetType | None = UNSET


class User(Struct):
    """Any other field is an attribute. A null removes one."""

    user: Id | int


class Rejected(Struct):
    index: int
    reason: str


class Written(Struct):
    accepted: int
    rejected: list[Rejected]
    receipt: str
    warnings: list[str]
    skipped: int | UnsetType = UNSET  # by the mapping of a source


class Status(WorkerStatus, kw_only=True):
    lag: int | None
    source_lag: int | None
    workers: int
    work: list[dict[str, Any]]
    journal: str
    problem: str | None
    published: bool | UnsetType = UNSET


class ProblemDetails(Struct):
    type: str
    title: str
    status: int
    detail: str
