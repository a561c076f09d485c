"""The log again, in time order, so that each question is asked with only what came before it."""

import gc
from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from recsys.kernel import Array
from recsys.state.events import EventTable
from recsys.state.snapshot import Snapshot
from recsys.state.state import State

_CHUNK = 1_000_000
SOON = 10
_REPEATS_SHARE = 0.2  # of the questions, at most


class Question(NamedTuple):
    """An event that is about to happen."""

    users: Array  # its user, as a batch of one
    item: int
    weight: float
    is_repeat: bool
    allowed: Array
    soon: Array  # the user's next few new items after this one


class Replay:
    """`state` starts with the ids and attributes of the original, and with none of its events."""

    def __init__(self, original: State) -> None:
        snapshot = Snapshot.of(original)  # with no user forgotten, so that numbers agree
        self._blank = snapshot._replace(events=EventTable.empty(), dead=snapshot.dead[:0].copy())
        order = np.argsort(snapshot.events["time"], kind="stable").astype(np.int32)
        self.events = snapshot.events.take(order)
        self.config = original.config
        confidences, pairs = original.confidences, original.log.pair_of(order)
        weights = confidences.weights_of(self.events)
        choices = np.flatnonzero(weights > 0)
        first_choice = np.full(len(order), -1, np.int32)
        first_choice[pairs[choices[::-1]]] = choices[::-1]
        self._is_first = first_choice[pairs] == np.arange(len(self.events))
        self._is_repurchase = (weights > 0) & confidences.are_purchases(self.events) & ~self._is_first
        self._weights = np.sqrt(weights).astype(np.float32)
        self.first_choice = int(choices[0]) if len(choices) else len(self.events)

    @cached_property
    def state(self) -> State:
        return self._blank.restore(self.config)

    def again(self) -> Replay:
        """Another, from the start."""
        other = copy(self)
        vars(other).pop("state", None)
        return other

    def rewind(self) -> None:
        """Frees the state."""
        del self.state
        gc.collect()  # a state refers to itself

    def snapshot(self) -> Snapshot:
        """Of a state whose replay is this one."""
        return self._blank._replace(events=self.events, dead=np.zeros(len(self.events), np.bool_))

    def place_after(self, event: Any) -> int:
        """The place just after a stored event or, if it is held no more, after all of its time."""
        first, last = (
            int(np.searchsorted(self.events["time"], event["time"], side)) for side in ("left", "right")
        )
        tied = self.events[first:last]
        same = np.flatnonzero((tied["user"] == event["user"]) & (tied["item"] == event["item"]))
        return first + int(same[-1]) + 1 if len(same) else last

    def advance(self, to: int) -> None:
        if not len(self.state.log.events) and to > _CHUNK:
            self.state.load(self.events.take(slice(to)))
        while (done := len(self.state.log.events)) < to:
            self.state.add_rows(self.events[done : min(to, done + _CHUNK)])

    def questions(self, start: int, stop: int, most: int) -> Iterator[Question]:
        """First contacts and repeat purchases, thinned evenly. The state stands just before each."""
        repeats = _thinned(
            start + np.flatnonzero(self._is_repurchase[start:stop]), int(most * _REPEATS_SHARE)
        )
        firsts = _thinned(start + np.flatnonzero(self._is_first[start:stop]), most - len(repeats))
        gone_at = self.state.catalog.gone_at[: len(self.state.items)]
        # The first contacts, sorted by user and then by place.
        keys = start + np.flatnonzero(self._is_first[start:stop])
        keys = np.sort(self.events["user"][keys].astype(np.int64) << 32 | keys)
        items = self.events["item"][keys & 0xFFFFFFFF]
        for place in np.union1d(firsts, repeats).tolist():
            self.advance(place)
            event = self.events.core[place : place + 1]
            is_repeat, allowed = not self._is_first[place], gone_at > event["time"][0]
            user = int(event["user"][0])
            first, last = keys.searchsorted([(user << 32) + place + 1, user + 1 << 32])
            soon = items[first : min(last, first + SOON)]
            yield Question(
                event["user"], int(event["item"][0]), float(self._weights[place]), is_repeat, allowed, soon
            )


def _thinned(places: Array, most: int) -> Array:
    return places if len(places) <= most else places[np.linspace(0, len(places) - 1, most).astype(int)]
