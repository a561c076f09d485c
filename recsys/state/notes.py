"""The `id` and `request` of the events that have one."""

from array import array
from collections.abc import Iterable
from itertools import accumulate, islice

import msgspec
import numpy as np

from recsys.kernel import Array, kernel

Note = tuple[str | None, str | None]


class Notes:
    def __init__(self, text: bytes = b"", ends: Array | None = None) -> None:
        self.text = bytearray(text)
        self.ends = array("q", b"" if ends is None else ends.astype(np.int64).tobytes())

    def add(self, notes: Iterable[Note]) -> Array:
        """Returns their numbers."""
        first, encoded = len(self.ends), list(map(msgspec.msgpack.encode, notes))
        self.ends.extend(islice(accumulate(map(len, encoded), initial=len(self.text)), 1, None))
        self.text += b"".join(encoded)
        return np.arange(first, len(self.ends))

    def __getitem__(self, number: int) -> Note:
        if number < 0:
            return None, None
        start = self.ends[number - 1] if number else 0
        return msgspec.msgpack.decode(self.text[start : self.ends[number]], type=Note)

    def only(self, numbers: Array) -> "Notes":
        ends = np.append(0, np.array(self.ends, np.int64))
        starts, stops = ends[numbers], ends[numbers + 1]
        text = _joined(np.frombuffer(self.text, np.uint8), starts, stops)
        return Notes(text.tobytes(), np.cumsum(stops - starts))


@kernel
def _joined(text: Array, starts: Array, stops: Array) -> Array:
    joined, end = np.empty((stops - starts).sum(), np.uint8), 0
    for k in range(len(starts)):
        for place in range(starts[k], stops[k]):
            joined[end] = text[place]
            end += 1
    return joined
