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
    log, shown = state.log, state.confidences.impression_types()
    return _factors(
        users, items, others.rows, others.values, log.events, log.pairs, shown, len(state.items), factor
    )


@kernel
def _factors(
    users: Array,
    items: Array,
    rows: Array,
    steps: Array,
    events: Array,
    pairs: Array,
    shown: Array,
    item_count: int,
    factor: float,
) -> Array:
    factors, counts = np.ones(items.shape, np.float32), np.zeros(item_count + 1, np.int32)
    for b, user in enumerate(users):
        if user < 0 or not rows[user].size:
            continue
        end = rows[user].start + rows[user].size
        recent = steps[max(rows[user].start, end - _LATEST_EVENTS) : end]
        for step in recent:
            event = events[step.event]
            chosen = pairs[event.pair].latest
            is_since = chosen < 0 or events[chosen].time < event.time
            counts[step.other] += (
                shown[event.type] and is_since and step.second + _MEMORY_SECONDS > recent[-1].second
            )
        for place in range(items.shape[1]):
            factors[b, place] = factor ** max(counts[items[b, place]] - _FREE_SHOWINGS, 0)
        for step in recent:
            counts[step.other] = 0
    return factors
