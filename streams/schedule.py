"""When a new model is due, and how long events are kept."""

from typing import Any, NamedTuple

from recsys.config import Config, Count, Positive
from recsys.records.values import HOUR, SECOND, iso, parse_time

_BULK_GROWTH = 1.05  # between two looks, which means that a load is under way


class TrainingConfig(Config, frozen=True, kw_only=True):
    automatic: bool = True
    min_events: Count = 1_000
    growth: Positive = 0.2  # retrain once this share of the events is new
    every_minutes: Positive = 60.0  # or once this long has passed and any is
    erasure_hours: Positive = 24.0  # within which a run from nothing begins after an erasure


class RetentionConfig(Config, frozen=True, kw_only=True):
    days: Positive = 730.0  # from an event's arrival, so that an old log does not expire on import
    events_per_user: Count = 100_000


class UpkeepConfig(NamedTuple):
    snapshot_seconds: float
    retention: RetentionConfig


def is_due(config: TrainingConfig, events: int, before: int, last: dict[str, Any] | None, now: int) -> bool:
    """`before` is the number of events at the last look, and `last` the report of the last run."""
    if not config.automatic or events < config.min_events or events > before * _BULK_GROWTH:
        return False
    if last is None:
        return True
    aged = now - parse_time(last["time"]) >= config.every_minutes * 60 * SECOND
    return events >= last["events"] * (1 + config.growth) or (aged and events != last["events"])


def lineage_of(report: dict[str, Any]) -> dict[str, Any]:
    """When the model's oldest ancestor was trained, and how many erasures that had seen."""
    return report.get("lineage") or {"erasures": 0, "since": report.get("time", iso(0))}


def must_forget(config: TrainingConfig, erasures: int, reports: list[dict[str, Any]], now: int) -> bool:
    """Whether a stored model has outlived the time for which it may know an erased user."""
    lineages = [lineage_of(report) for report in reports if report["stored"]]
    return any(
        each["erasures"] < erasures and now - parse_time(each["since"]) >= config.erasure_hours * HOUR
        for each in lineages
    )
