"""`Recommender`, in process, with the fixed blend."""

import numpy as np

from benchmarks.report import Figure
from benchmarks.rig import Rig, seconds
from benchmarks.synthetic import item_id, user_id
from freshrec import Recommender

BATCH = 50_000
CALLS = 300


def measure(rig: Rig) -> list[Figure]:
    Recommender().add_events(rig.history[:BATCH].records())  # loads the kernels
    model = Recommender()
    learning = sum(seconds(model.add_events, batch.records()) for batch in rig.history.batches(BATCH))
    asked = rig.history[rig.rng.integers(len(rig.history), size=CALLS)]
    users, items = list(map(user_id, asked.users)), list(map(item_id, asked.items))
    calls = {
        "recommend": lambda user, _: model.recommend(user),
        "similar": lambda _, item: model.similar(item),
        "rank of 50 items": lambda user, _: model.rank(user, items[:50]),
        "explain": model.explain,
    }
    return [
        Figure("Recommender.add_events, from dicts", len(rig.history) / learning, "events/s"),
        *(
            Figure(
                f"Recommender.{name}, median",
                1000 * np.median([seconds(call, *each) for each in zip(users, items, strict=True)]),
                "ms",
            )
            for name, call in calls.items()
        ),
    ]
