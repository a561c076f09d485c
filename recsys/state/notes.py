"""The `id` and `request` of the events that have one."""

from collections.abc import Iterable

import msgspec
import numpy as np

from recsys.kernel import Array
from recsys.state.texts import Texts

Note = tuple[str | None, str | None]


class Notes:
    def __init__(self, texts: Texts) -> None:
        self.texts = texts

    def add(self, notes: Iterable[Note]) -> Array:
        """Returns their numbers."""
        first = len(self.texts)
        self.texts.extend(list(map(msgspec.msgpack.encode, notes)))
        return np.arange(first, len(self.texts))

    def __getitem__(self, number: int) -> Note:
        return msgspec.msgpack.decode(self.texts[number], type=Note) if number >= 0 else (None, None)
