"""Online Retail, from `TEST_DATA_DIR`: learning in process, and then import, train and evaluate."""

import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

from benchmarks.report import Figure
from benchmarks.rig import NO_SCHEDULED_TRAINING, Rig, seconds, timed_command
from freshrec import Recommender, read_events
from ops.product import Product

FOLDER = Path(os.environ.get("TEST_DATA_DIR", "")) / "online-retail"
EVENTS, ITEMS, USERS = (FOLDER / f"{name}.csv.gz" for name in ("events", "items", "users"))
BATCH, BATCHES = 1_000, 5
AGAINST = "rtrec's incremental SLIM"


def baseline(_rig: Rig) -> float | None:
    from rtrec.models import SLIM

    if not EVENTS.exists():
        return None
    model = SLIM(nn_feature_selection=50)
    past, *batches = (
        [(each["user"], each["item"], datetime.fromisoformat(each["time"]).timestamp(), 1.0) for each in part]
        for part in _parts()
    )
    model.add_interactions(past)
    return (
        BATCH * BATCHES / sum(seconds(lambda each: model.fit(each, progress_bar=False), b) for b in batches)
    )


def measure(rig: Rig, baseline: float | None) -> list[Figure]:
    if not EVENTS.exists():
        print("retail is left out, since TEST_DATA_DIR has no online-retail", file=sys.stderr)
        return []
    model, (past, *batches) = Recommender(), _parts()
    model.add_events(past)
    rate = BATCH * BATCHES / sum(seconds(model.add_events, batch) for batch in batches)
    catalog = "--items", ITEMS, "--users", USERS
    with Product("--data", rig.directory / "retail", env=NO_SCHEDULED_TRAINING) as product:
        importing = timed_command("import", EVENTS, *catalog, "--url", product.url)
        training = timed_command("train", "--url", product.url)
    return [
        Figure(f"online-retail: learning from batches of {BATCH:,}", rate, "events/s", baseline, AGAINST),
        Figure("online-retail: import, until every list is served", importing, "s"),
        Figure("online-retail: retraining everything", training, "s"),
        Figure("online-retail: evaluate", timed_command("evaluate", EVENTS, *catalog, "--json"), "s"),
    ]


def _parts() -> list[list[dict[str, Any]]]:
    """All but the last batches, and then each of those."""
    events = list(read_events(EVENTS))
    first = len(events) - BATCH * BATCHES
    return [events[:first], *(events[start : start + BATCH] for start in range(first, len(events), BATCH))]
