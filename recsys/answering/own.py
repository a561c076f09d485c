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
    users, log, history = users.astype(np.int32), state.log, state.histories.of_user
    disliked = _packed(*_disliked(users, state.pairs_of.rows, state.pairs_of.values, log.pairs))
    until = {}
    for hiding, arm in {arm.hiding: arm for arm in arms}.items():
        seconds = _hiding_seconds(state, arm)
        until[hiding] = _packed(
            *_until(users, history.rows, history.values, log.events, log.pairs, seconds, len(state.items))
        )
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
def _disliked(users: Array, rows: Array, numbers: Array, pairs: Array) -> tuple[Array, Array]:
    starts, items = np.zeros(len(users) + 1, np.int64), [np.int32(0)][:0]
    for b, user in enumerate(users):
        for number in numbers[rows[user].start : rows[user].start + rows[user].size]:
            if pairs[number].disliked:
                items.append(pairs[number].item)
        starts[b + 1] = len(items)
    return starts, np.array(items)


@kernel
def _until(
    users: Array, rows: Array, steps: Array, events: Array, pairs: Array, seconds: Array, item_count: int
) -> tuple[Array, Array]:
    starts, found = np.zeros(len(users) + 1, np.int64), [np.int64(0)][:0]
    latest = np.zeros(item_count, np.int64)
    for b, user in enumerate(users):
        end = rows[user].start + rows[user].size
        recent = steps[max(rows[user].start, end - _RECENT_EVENTS) : end]
        for step in recent:
            event = events[step.event]
            is_refunded = (
                pairs[event.pair].purchases <= 0
                and pairs[event.pair].added == 0
                and pairs[event.pair].rated < 0
            )
            if seconds[event.type] and not is_refunded:
                latest[step.other] = max(latest[step.other], min(step.second + seconds[event.type], FOREVER))
        for step in recent:
            if latest[step.other]:
                found.append(np.int64(step.other))
                found.append(latest[step.other])
                latest[step.other] = 0
        starts[b + 1] = len(found)
    return starts, np.array(found)
