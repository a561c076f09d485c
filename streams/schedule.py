"""When a new model is due."""

from typing import Any

from recsys.config import Config, Count, Positive
from recsys.records.values import SECOND, parse_time

_BULK_GROWTH = 1.05  # between two looks, which means that a load is under way


class TrainingConfig(Config, frozen=True, kw_only=True):
    automatic: bool = True
    min_events: Count = 1_000
    growth: Positive = 0.2  # retrain once this share of the events is new
    every_minutes: Positive = 60.0  # or once this long has passed and any is


def is_due(config: TrainingConfig, events: int, before: int, last: dict[str, Any] | None, now: int) -> bool:
    """`before` is the number of events at the last look, and `last` the report of the last run."""
    if not config.automatic or events < config.min_events or events > before * _BULK_GROWTH:
        return False
    if last is None:
        return True
    aged = now - parse_time(last["time"]) >= config.every_minutes * 60 * SECOND
    return events >= last["events"] * (1 + config.growth) or (aged and events != last["events"])
