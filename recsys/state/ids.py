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
    """Numbers ids in order of first sight."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._numbers = _Numbering(self.names)
        self._hashes = np.zeros(0, np.uint32)
        self._hashed = 0

    def __len__(self) -> int:
        return len(self.names)

    def add(self, names: Sequence[str]) -> Array:
        return np.fromiter(map(self._numbers.__getitem__, names), np.int32, len(names))

    def find(self, name: str | None) -> int:
        """The number of `name`, or -1."""
        return -1 if name is None else self._numbers.get(name, -1)

    def numbers(self, names: Sequence[str]) -> Array:
        return np.fromiter(map(self.find, names), np.int32, len(names))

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
