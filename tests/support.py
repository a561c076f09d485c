"""Small builders that tests share."""

import io
import json

import numpy as np

from recsys.config import EngineConfig
from recsys.records.parsing import BatchBuilder
from recsys.records.values import SECOND
from recsys.state.state import State
from recsys.training.model import Model

T0 = 1_772_366_400  # 2026-03-01 12:00 UTC
ARRIVAL = (T0 + 1000 * 86400) * SECOND
WORKED_CASE = [{1, 3}, {2, 4}, {0, 2, 4}, {1, 4}, {0, 1, 2, 3, 4}, {1, 2, 4}, {2, 3}, {0, 1, 3}]


def batch(records, kind="events", arrival=ARRIVAL):
    builder = BatchBuilder(kind, arrival)
    builder.add_records([json.dumps(record).encode() for record in records], arrival)
    return builder.batch


def state_of(*batches, **options):
    state = State(EngineConfig(**options))
    for records in batches:
        state.apply([batch(records)])
    return state


def events_of(baskets, **fields):
    return [{"user": f"u{u}", "item": str(i), **fields} for u, items in enumerate(baskets) for i in items]


def random_events(seed, count=600, users=40, items=30):
    """Views and purchases at distinct times, skewed toward the first items."""
    rng = np.random.default_rng(seed)
    return [
        {
            "user": f"u{rng.integers(users)}",
            "item": str(int(items * rng.random() ** 2)),
            "type": "purchase" if rng.random() < 0.3 else "view",
            "time": T0 + 600 * k,
        }
        for k in range(count)
    ]


def names(entries):
    return [entry.item for entry in entries]


def scores(entries):
    return {entry.item: entry.score for entry in entries}


def patterned_events(count, seed=0):
    """Visits that each stay within ten items, and step through them in order from any start."""
    rng, events = np.random.default_rng(seed), []
    for visit in range(count // 5):
        group, first = rng.integers(6), rng.integers(10)
        for step in range(5):
            item = 10 * group + (first + step) % 10
            events.append({"user": f"v{seed}-{visit}", "item": f"p{item}", "time": T0 + 3600 * visit + step})
    return events


def stored_and_read(model):
    name, content = model.encode()
    return Model.read(name, io.BytesIO(content))
