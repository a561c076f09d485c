"""Finds what each user disliked, and until when their own items stay hidden."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from recsys.kernel import Array, kernel
from recsys.records.own import FOREVER, Own
from recsys.records.placements import Arm
from recsys.records.types import family
from recsys.state.state import State

_RECENT_EVENTS = 2_000


def own_of(state: State, users: Array, arms: Iterable[Arm]) -> list[Own]:
    users = users.astype(np.int32)
    starts, events, items = state.histories.contacts(users)
    is_disliked = np.flatnonzero(state.confidences.of(events).disliked)
    disliked = _packed(is_disliked.searchsorted(starts), items[is_disliked])
    until = {}
    for hiding, arm in {arm.hiding: arm for arm in arms}.items():
        starts, steps = state.histories.of_user.latest(users, _RECENT_EVENTS)
        seconds = _hiding_seconds(state, arm)[state.log.events["type"][steps["event"]]]
        pairs = state.confidences.sums(steps["event"].copy())
        until[hiding] = _packed(*_until(starts, steps, pairs, seconds, len(state.items)))
    return [
        Own(each, {hiding: packed[b] for hiding, packed in until.items()}) for b, each in enumerate(disliked)
    ]


def _hiding_seconds(state: State, arm: Arm) -> Array:
    """By type. A synonym follows its family."""
    names, hours = state.confidences.type_ids.names, arm.rules.hide_hours
    if hours is None:
        return np.full(len(names), FOREVER)
    given = {family(name): each for name, each in hours.items()} | {
        name.lower(): each for name, each in hours.items()
    }
    spans = (given.get(name, given.get(family(name), 0)) for name in names)
    return np.array([FOREVER if each == "forever" else int(each * 3600) for each in spans], np.int64)


def _packed(starts: Array, values: Array) -> list[bytes]:
    packed = values.astype("<u4").tobytes()
    return [packed[first:last] for first, last in pairwise((4 * starts).tolist())]


@kernel
def _until(starts: Array, steps: Array, pairs: Array, seconds: Array, item_count: int) -> tuple[Array, Array]:
    """`pairs` and `seconds` go with the steps."""
    out_starts, found = np.zeros(len(starts), np.int64), [np.int64(0)][:0]
    latest = np.zeros(item_count, np.int64)
    for b in range(len(starts) - 1):
        for k in range(starts[b], starts[b + 1]):
            step, pair = steps[k], pairs[k]
            is_refunded = pair.purchases <= 0 and pair.added == 0 and pair.rated < 0
            if seconds[k] and not is_refunded:
                latest[step.item] = max(latest[step.item], min(step.second + seconds[k], FOREVER))
        for step in steps[starts[b] : starts[b + 1]]:
            if latest[step.item]:
                found.append(np.int64(step.item))
                found.append(latest[step.item])
                latest[step.item] = 0
        out_starts[b + 1] = len(found)
    return out_starts, np.array(found)
