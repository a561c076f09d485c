"""Many short byte strings, without a Python object for each."""

from array import array
from collections.abc import Collection
from itertools import accumulate, islice

import numpy as np

from recsys.kernel import Array, kernel


class Texts:
    def __init__(self, data: bytes | Array = b"", ends: Array | None = None) -> None:
        self._data = bytearray(data)
        self._bounds = array("q", [0])
        if ends is not None:
            self._bounds.frombytes(ends.astype(np.int64).tobytes())

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, number: int) -> bytearray:
        return self._data[self._bounds[number] : self._bounds[number + 1]]

    def arrays(self) -> tuple[Array, Array]:
        """Text n is `data[bounds[n] : bounds[n + 1]]`. Nothing can be added while these views live."""
        return np.frombuffer(self._data, np.uint8), np.frombuffer(self._bounds, np.int64)

    def extend(self, texts: Collection[bytes]) -> None:
        self._bounds.extend(islice(accumulate(map(len, texts), initial=len(self._data)), 1, None))
        self._data += b"".join(texts)

    def copy(self) -> Texts:
        copy = Texts()
        copy._data, copy._bounds = self._data[:], self._bounds[:]
        return copy

    def only(self, numbers: Array) -> Texts:
        data, bounds = self.arrays()
        starts, stops = bounds[numbers], bounds[numbers + 1]
        return Texts(_joined(data, starts, stops), np.cumsum(stops - starts))


@kernel
def _joined(data: Array, starts: Array, stops: Array) -> Array:
    joined, end = np.empty((stops - starts).sum(), np.uint8), 0
    for k in range(len(starts)):
        for place in range(starts[k], stops[k]):
            joined[end] = data[place]
            end += 1
    return joined
