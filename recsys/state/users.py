"""Users' outside ids and inside numbers. They are too many for a dict, which takes 140 bytes for each."""

import secrets
from collections.abc import Sequence
from zlib import crc32

import numpy as np

from recsys.kernel import Array, kernel, prefetch
from recsys.state.arrays import grown
from recsys.state.texts import Texts

_WIPED = 0xFF  # a byte that UTF-8 never has
_SEED = secrets.randbits(63)  # so that no sender can choose ids that collide. No number depends on it.
_MOST_LOAD = 0.6
_AHEAD = 8


class Users:
    """Numbers ids in order of first sight. One state never reuses a number.

    Its successor closes the gaps that forgotten users left, so a model knows a user by their serial.
    """

    def __init__(self, texts: Texts, serials: Array) -> None:
        """`serials` are those of `texts`, and then the next."""
        self.texts = texts
        self.forgotten: list[int] = []
        # Those of the users up to the last gap. The rest follow on.
        gaps = np.flatnonzero(np.diff(serials) > 1)
        self._serials = serials[: gaps.max(initial=-1) + 2].copy()
        self._slots = np.zeros(0, np.int32)  # an open-addressing hash table of numbers plus one
        self._hashes = np.zeros(0, np.uint32)
        self._hashed = 0
        self._index(0)

    def __len__(self) -> int:
        return len(self.texts)

    def name(self, number: int) -> str:
        """Empty if forgotten."""
        return name_of(self.texts, number)

    def names(self) -> list[str]:
        return list(map(self.name, range(len(self))))

    def add(self, names: Sequence[str]) -> Array:
        encoded = list(map(str.encode, names))
        numbers = self._find(encoded)
        if len(missing := np.flatnonzero(numbers < 0)):
            first, new = len(self), dict[bytes, int]()
            numbers[missing] = [new.setdefault(encoded[k], first + len(new)) for k in missing.tolist()]
            self.texts.extend(new)
            self._index(first)
        return numbers

    def numbers(self, names: Sequence[str]) -> Array:
        """The number of each, or -1."""
        return self._find([name.encode(errors="surrogatepass") for name in names])

    def find(self, name: str | None) -> int:
        return -1 if name is None else int(self.numbers([name])[0])

    def known(self, names: Sequence[str]) -> Array:
        """The numbers of those names that have one."""
        numbers = self.numbers(names)
        return numbers[numbers >= 0]

    def forget(self, number: int) -> None:
        data, bounds = self.texts.arrays()
        data[bounds[number] : bounds[number + 1]] = _WIPED
        self.forgotten.append(number)

    def serials(self, numbers: Array) -> Array:
        """They rise with the numbers. -1 stays -1."""
        restored = np.minimum(numbers, len(self._serials) - 1)
        return np.where(numbers < 0, -1, self._serials[restored] + numbers - restored)

    def hashes(self) -> Array:
        """The CRC-32 of each id, by number."""
        if new := range(self._hashed, len(self)):
            self._hashes = grown(self._hashes, len(self))
            self._hashes[new.start : new.stop] = np.fromiter((crc32(self.texts[k]) for k in new), np.uint32)
            self._hashed = len(self)
        return self._hashes[: len(self)]

    def _find(self, encoded: list[bytes]) -> Array:
        sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
        wanted = np.frombuffer(bytearray().join(encoded), np.uint8)
        return _find(wanted, sizes, *self.texts.arrays(), self._slots, _SEED)

    def _index(self, first: int) -> None:
        if len(self) >= _MOST_LOAD * len(self._slots):
            self._slots, first = np.zeros(64 << int(len(self) / _MOST_LOAD / 64).bit_length(), np.int32), 0
        _index(*self.texts.arrays(), first, self._slots, _SEED)


def name_of(texts: Texts, number: int) -> str:
    return texts[number].decode(errors="ignore")


@kernel
def _homes(data: Array, bounds: Array, slots: int, seed: int) -> Array:
    homes = np.empty(len(bounds) - 1, np.int64)
    for k in range(len(homes)):
        mixed = np.uint64(seed)
        for place in range(bounds[k], bounds[k + 1]):
            mixed = (mixed ^ np.uint64(data[place])) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        homes[k] = mixed & np.uint64(slots - 1)
    return homes


@kernel
def _index(data: Array, bounds: Array, first: int, slots: Array, seed: int) -> None:
    homes = _homes(data, bounds[first:], len(slots), seed)
    for k in range(len(homes)):
        prefetch(slots, homes[min(k + _AHEAD, len(homes) - 1)])
        if bounds[first + k] == bounds[first + k + 1] or data[bounds[first + k]] != _WIPED:
            slot = homes[k]
            while slots[slot]:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot] = first + k + 1


@kernel
def _find(wanted: Array, sizes: Array, data: Array, bounds: Array, slots: Array, seed: int) -> Array:
    starts = np.zeros(len(sizes) + 1, np.int64)
    for k in range(len(sizes)):
        starts[k + 1] = starts[k] + sizes[k]
    homes, numbers, last = (
        _homes(wanted, starts, len(slots), seed),
        np.empty(len(sizes), np.int32),
        len(sizes) - 1,
    )
    for k in range(len(sizes)):
        prefetch(slots, homes[min(k + 3 * _AHEAD, last)])
        prefetch(bounds, slots[homes[min(k + 2 * _AHEAD, last)]])
        prefetch(data, bounds[slots[homes[min(k + _AHEAD, last)]]] - 1)
        slot = homes[k]
        while slots[slot]:
            start, same = bounds[slots[slot] - 1], 0
            if bounds[slots[slot]] - start == sizes[k]:
                while same < sizes[k] and data[start + same] == wanted[starts[k] + same]:
                    same += 1
                if same == sizes[k]:
                    break
            slot = (slot + 1) & (len(slots) - 1)
        numbers[k] = slots[slot] - 1
    return numbers
