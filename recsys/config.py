"""The engine's settings."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from recsys.records.placements import Placement, Placements
from recsys.records.types import type_weights

Positive = Annotated[float, Meta(gt=0, le=1e9)]
NonNegative = Annotated[float, Meta(ge=0, le=1e9)]
Count = Annotated[int, Meta(ge=1)]


class Config(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Base of every group of settings."""


class EngineConfig(Config, frozen=True, kw_only=True):
    weights: dict[str, NonNegative] = field(default_factory=dict)
    alpha: Positive = 1.0
    rating_scale: tuple[float, float] | None = None
    max_items_per_user: Count = 5_000
    trending_half_life_hours: Positive = 24.0
    segment: str = "country"
    model: str = "default"  # or the name of one model, to serve it alone
    sources: dict[str, Annotated[int, Meta(ge=0, le=5_000)]] = field(
        default_factory=dict
    )  # candidates of each
    candidates: Annotated[int, Meta(ge=20, le=5_000)] = 300
    ranker_questions: Count = 20_000
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    fatigue: Annotated[float, Meta(gt=0, le=1)] = 0.5  # for each showing of an item after the second
    placements: dict[str, Placement] = field(default_factory=dict)

    def __post_init__(self) -> None:
        Placements(self.placements)
        type_weights(self.weights)
        if self.rating_scale and not self.rating_scale[0] < self.rating_scale[1]:
            raise ValueError("rating_scale must be [lowest, highest]")
