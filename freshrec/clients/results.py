"""What calls give back."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple, Self

import msgspec

from recsys.errors import FreshrecError


class ServiceError(FreshrecError):
    """A call failed. `status` is the HTTP status, or None when no answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Rejection(NamedTuple):
    """A record that was set aside, by its position among those sent."""

    index: int  # type: ignore[assignment]  # hides tuple.index
    reason: str


class Receipt(str):
    """What became of a write. Pass it as `after=` for an answer that reflects that write."""

    accepted: int
    rejected: list[Rejection]
    warnings: list[str]

    def __new__(
        cls, token: str, accepted: int = 0, rejected: Iterable[Rejection] = (), warnings: Iterable[str] = ()
    ) -> Self:
        receipt = super().__new__(cls, token)
        receipt.accepted, receipt.rejected, receipt.warnings = accepted, list(rejected), list(warnings)
        return receipt


class Entry(msgspec.Struct, frozen=True, repr_omit_defaults=True):
    """One item of a list. `attributes` is filled when the call asked for `details`."""

    item: str
    score: float
    source: str
    attributes: dict[str, Any] = {}
    sources: list[str] = []  # of a candidate: every source that proposed it


class Ranking(list[Entry]):
    """Entries, best first, with the rest of the response."""

    request: str | None = None
    model: str | None = None
    as_of: datetime | None = None
    cursor: str | None = None  # for the next page
    variant: str | None = None


class ListReply(msgspec.Struct):
    items: list[Entry]
    request: str | None = None
    model: str | None = None
    as_of: datetime | None = None
    cursor: str | None = None
    variant: str | None = None

    def ranking(self) -> Ranking:
        ranking = Ranking(self.items)
        for name in self.__struct_fields__[1:]:
            setattr(ranking, name, getattr(self, name))
        return ranking


class WriteReply(msgspec.Struct):
    accepted: int
    receipt: str
    rejected: list[dict[str, Any]] = []
    warnings: list[str] = []
