"""Items that a user was shown again and again, and did not choose, sink."""

import numpy as np

from recsys.kernel import Array, kernel
from recsys.state.state import State

_FREE_SHOWINGS = 2
_MEMORY_SECONDS = 14 * 86_400
_LATEST_EVENTS = 2_000


def fatigue(state: State, users: Array, items: Array, factor: float) -> Array | None:
    """What each score is multiplied by, or None if no user has been shown anything."""
    others = state.histories.others_of_user
    if factor == 1 or not others.rows["size"][users].any():
        return None
    events, (starts, steps) = state.log.events, others.latest(users, _LATEST_EVENTS)
    numbers = steps["event"].copy()
    chosen = state.confidences.sums(numbers)["latest"]
    is_since = (chosen < 0) | (events["time"][chosen] < events["time"][numbers])
    counted = is_since & state.confidences.impression_types()[events["type"][numbers]]
    return _factors(starts, steps, counted, items, len(state.items), factor)


@kernel
def _factors(
    starts: Array, steps: Array, counted: Array, items: Array, item_count: int, factor: float
) -> Array:
    factors, counts = np.ones(items.shape, np.float32), np.zeros(item_count + 1, np.int32)
    for b in range(len(items)):
        recent = steps[starts[b] : starts[b + 1]]
        if not len(recent):
            continue
        for k, step in enumerate(recent):
            counts[step.item] += counted[starts[b] + k] and step.second + _MEMORY_SECONDS > recent[-1].second
        for place in range(items.shape[1]):
            factors[b, place] = factor ** max(counts[items[b, place]] - _FREE_SHOWINGS, 0)
        for step in recent:
            counts[step.item] = 0
    return factors
