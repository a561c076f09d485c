"""Outside ids and inside numbers."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

from recsys.kernel import Array
from recsys.state.arrays import grown


class _Numbering(dict[str, int]):
    def __init__(self, names: list[str]) -> None:
        self._names = names

    def __missing__(self, name: str) -> int:
        self[name] = number = len(self._names)
        self._names.append(name)
        return number


class Ids:
    """Numbers ids in order of first sight. One state never reuses a number.

    Its successor closes the gaps that forgotten users left, so a model knows a user by their serial.
    """

    def __init__(self) -> None:
        self.names: list[str] = []
        self._numbers = _Numbering(self.names)
        self._hashes = np.zeros(0, np.uint32)
        self._hashed = 0
        self._serials = np.zeros(1, np.int64)  # of the restored ids, and then the next
        self.forgotten = 0

    def __len__(self) -> int:
        return len(self.names)

    def add(self, names: Sequence[str]) -> Array:
        return np.fromiter(map(self._numbers.__getitem__, names), np.int32, len(names))

    def restore(self, names: Sequence[str], serials: Array) -> None:
        self.add(names)
        self._serials = serials

    def forget(self, number: int) -> None:
        """Its name becomes empty, which no id is."""
        del self._numbers[self.names[number]]
        self.names[number] = ""
        self.forgotten += 1

    def serials(self, numbers: Array) -> Array:
        """They rise with the numbers. -1 stays -1."""
        restored = np.minimum(numbers, len(self._serials) - 1)
        return np.where(numbers < 0, -1, self._serials[restored] + numbers - restored)

    def find(self, name: str | None) -> int:
        """The number of `name`, or -1."""
        return -1 if name is None else self._numbers.get(name, -1)

    def known(self, names: Sequence[str]) -> Array:
        """The numbers of those names that have one."""
        return np.array([self._numbers[name] for name in names if name in self._numbers], np.int32)

    def hashes(self) -> Array:
        """The CRC-32 of each id, by number."""
        if new := self.names[self._hashed :]:
            self._hashes = grown(self._hashes, len(self))
            self._hashes[self._hashed : len(self)] = [crc32(name.encode()) for name in new]
            self._hashed = len(self)
        return self._hashes[: len(self)]
