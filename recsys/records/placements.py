"""A placement is a spot in the app, with its own rules. Its variants are an experiment."""

import re
from bisect import bisect
from collections.abc import Mapping
from hashlib import blake2b
from itertools import accumulate
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from recsys.records.conditions import Condition
from recsys.records.lists import MAX_LIST_LENGTH, ListQuery
from recsys.records.values import quoted

Position = Annotated[int, Meta(ge=1, le=MAX_LIST_LENGTH)]
Hours = Annotated[float, Meta(ge=0, le=1e6)] | Literal["forever"]
_NAME = re.compile(r"[A-Za-z0-9_-]{1,40}")


class Boost(Struct, frozen=True, forbid_unknown_fields=True):
    where: str
    factor: Annotated[float, Meta(gt=0, le=1e6)]


class Pin(Struct, frozen=True, forbid_unknown_fields=True):
    item: str | int
    position: Position = 1


class Rules(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    model: str | None = None
    sources: list[str] | None = None
    category: list[str] | None = None
    where: list[str] | None = None
    boosts: list[Boost] | None = None
    pins: list[Pin] | None = None
    per_category: Annotated[int, Meta(ge=0)] | None = None  # 0 for no cap
    explore: list[Position] | None = None
    hide_hours: dict[str, Hours] | None = None  # by event type; by default all hide for good

    def __post_init__(self) -> None:
        for text in [*(self.where or ()), *(boost.where for boost in self.boosts or ())]:
            Condition(text)
        if self.model and self.sources:
            raise ValueError("give a placement a model or sources, not both")


class Variant(Rules, frozen=True, kw_only=True):
    share: Annotated[float, Meta(ge=0, le=1e6)] = 1.0


class Placement(Rules, frozen=True, kw_only=True):
    variants: dict[str, Variant] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.variants and not any(variant.share for variant in self.variants.values()):
            raise ValueError("some variant needs a share above 0")


class Arm:
    """The rules that hold for one call: a placement's, under one variant's."""

    def __init__(self, rules: Rules, placement: str = "", variant: str = "") -> None:
        self.rules, self.placement, self.variant = rules, placement, variant
        self.conditions = [Condition(text) for text in rules.where or ()]
        self.boosts = [(Condition(boost.where), boost.factor) for boost in rules.boosts or ()]
        self.factors: dict[int, tuple[object, float]] = {}  # by item: its attributes, and their boost
        # Arms that agree in one of these share what is published for it.
        self.ranking = rules.model or "+".join(rules.sources or ()) + "+" * bool(rules.sources)
        self.hiding = "" if rules.hide_hours is None else str(sorted(rules.hide_hours.items()))

    @property
    def label(self) -> str:
        return f"{self.placement}.{self.variant}"


PLAIN = Arm(Rules())


class Placements:
    def __init__(self, placements: Mapping[str, Placement]) -> None:
        self._arms: dict[str, dict[str, Arm]] = {}
        self._bounds: dict[str, list[float]] = {}
        for name, placement in placements.items():
            if bad := [each for each in (name, *placement.variants) if not _NAME.fullmatch(each)]:
                raise ValueError(f"the name {quoted(bad[0])} may have only up to 40 letters, digits, - and _")
            variants = placement.variants or {"": Variant()}
            self._arms[name] = {
                label: Arm(_over(placement, each), name, label) for label, each in variants.items()
            }
            self._bounds[name] = list(accumulate(each.share for each in variants.values()))
        self.arms = [arm for arms in self._arms.values() for arm in arms.values()]

    def resolve(self, query: ListQuery) -> Arm:
        """With no `variant`, a hash of the user picks one, and a call with no user gets the first."""
        if query.placement is None:
            if query.variant is not None:
                raise ValueError("variant goes with placement")
            return PLAIN
        if (arms := self._arms.get(query.placement)) is None:
            raise ValueError(f"there is no placement {quoted(query.placement)}, only: {_listed(self._arms)}")
        if query.variant is not None:
            if query.variant not in arms:
                raise ValueError(
                    f"{query.placement} has no variant {quoted(query.variant)}, only: {_listed(arms)}"
                )
            return arms[query.variant]
        if query.user is None or len(arms) == 1:
            return next(iter(arms.values()))
        digest = blake2b(f"{query.placement}\0{query.user}".encode(), digest_size=6).digest()
        bounds = self._bounds[query.placement]
        return list(arms.values())[bisect(bounds, int.from_bytes(digest) / 2**48 * bounds[-1])]


def _listed(names: Mapping[str, object]) -> str:
    return ", ".join(names) or "none"


def _over(placement: Placement, variant: Variant) -> Rules:
    own = {name: value for name in Rules.__struct_fields__ if (value := getattr(variant, name)) is not None}
    return replace(
        placement, **({"model": None, "sources": None} if own.keys() & {"model", "sources"} else {}) | own
    )
