"""Which users or items wait to be published, and since when."""

from collections import deque

import numpy as np

from recsys.kernel import Array, kernel
from recsys.state.arrays import grown

_MAX_HURRIED = 256


class Backlog:
    """A queue in order of journal position, with a fast lane so that live traffic overtakes a bulk load."""

    def __init__(self, loaded_at: int) -> None:
        self._loaded_at = loaded_at
        self._touched_at = np.zeros(0, np.int64)
        self._waiting = np.zeros(0, np.bool_)
        self._queue: deque[tuple[int, Array]] = deque()
        self._hurried: dict[int, None] = {}

    def __len__(self) -> int:
        return int(np.count_nonzero(self._waiting))

    def reserve(self, size: int) -> None:
        self._touched_at = grown(self._touched_at, size)
        self._waiting = grown(self._waiting, size)

    def touch(self, numbers: Array, position: int) -> None:
        self._touched_at[numbers] = position

    def add(self, numbers: Array, position: int) -> None:
        if len(numbers := _switch(self._waiting, numbers, True)):
            numbers.sort()
            self._queue.append((position, numbers))

    def hurry(self, numbers: Array) -> None:
        if len(self._hurried) + len(numbers) <= _MAX_HURRIED:
            self._hurried |= dict.fromkeys(numbers.tolist())

    def redo(self, since: Array) -> None:
        """Puts first each number that was touched after its position in `since`."""
        # When those in a snapshot were last touched is not known, so it is taken to be as late as can be.
        touched_at = np.maximum(self._touched_at[: len(since)], self._loaded_at)
        numbers = np.flatnonzero(touched_at > since)
        if len(numbers):
            numbers = numbers[np.argsort(-touched_at[numbers], kind="stable")]
            self._waiting[numbers] = True
            position = int(since[numbers].min()) + 1
            self._queue.appendleft((min(position, self._queue[0][0]) if self._queue else position, numbers))

    def take_hurried(self, most: int) -> Array:
        numbers = list(self._hurried)[:most]
        for number in numbers:
            del self._hurried[number]
        return self._claim(np.array(numbers, np.int64))

    def take(self, most: int) -> Array:
        taken = [np.zeros(0, np.int64)]
        while most and self._queue:
            position, numbers = self._queue.popleft()
            if len(numbers) > most:
                self._queue.appendleft((position, numbers[most:]))
            taken.append(self._claim(numbers[:most]))
            most -= len(taken[-1])
        return np.concatenate(taken)

    def oldest(self) -> int | None:
        """No list has waited since before this position. None if none waits."""
        while self._queue:
            position, numbers = self._queue[0]
            if self._waiting[numbers[0]] or self._waiting[numbers].any():
                return position
            self._queue.popleft()
        return None

    def _claim(self, numbers: Array) -> Array:
        return _switch(self._waiting, numbers, False)


@kernel
def _switch(flags: Array, numbers: Array, to: bool) -> Array:
    """Sets those flags, and returns the distinct numbers whose flags it changed."""
    changed, count = np.empty(len(numbers), np.int64), 0
    for number in numbers:
        changed[count] = number
        count += flags[number] != to
        flags[number] = to
    return changed[:count].copy()
