"""A seeded shop whose events have the skew, tastes and sessions of a real one."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

TYPES = np.array(["view", "cart", "purchase"])
TYPE_SHARES = [0.86, 0.09, 0.05]
ITEMS_PER_AISLE = 100
TASTES_PER_USER = 3
MEAN_SESSION = 4
SECOND = 1_000_000  # times are in microseconds


@dataclass(frozen=True)
class Size:
    events: int
    users: int
    items: int


SIZES = {
    "small": Size(200_000, 20_000, 2_000),
    "usual": Size(2_000_000, 200_000, 20_000),
    "large": Size(20_000_000, 2_000_000, 200_000),
}


def user_id(number: int) -> str:
    return f"u{number}"


def item_id(number: int) -> str:
    return f"sku-{number}"


@dataclass(frozen=True)
class Events:
    """Columns in time order. Times never repeat, so no event is a retry of another."""

    users: np.ndarray
    items: np.ndarray
    types: np.ndarray  # indexes into TYPES
    times: np.ndarray  # Unix microseconds

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: slice | np.ndarray) -> Events:
        return Events(self.users[rows], self.items[rows], self.types[rows], self.times[rows])

    def batches(self, size: int) -> Iterator[Events]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def records(self) -> list[dict[str, str]]:
        times = np.datetime_as_string(self.times.astype("datetime64[us]"), timezone="UTC")
        columns = (self.users, self.items, TYPES[self.types], times)
        return [
            {"user": user_id(user), "item": item_id(item), "type": kind, "time": time}
            for user, item, kind, time in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def json(self) -> bytes:
        """One JSON array of all the events."""
        return msgspec.json.encode(self.records())

    def messages(self) -> Iterator[bytes]:
        """One JSON object for each event."""
        for batch in self.batches(50_000):
            yield from map(msgspec.json.encode, batch.records())


class Shop:
    """Items stand in aisles, users favour a few aisles, and a session mostly stays in one.

    Item popularity follows a power law and user activity a log-normal law.
    """

    def __init__(self, size: Size, seed: int = 0) -> None:
        self.size = size
        self._rng = rng = np.random.default_rng(seed)
        # Item number i stands in aisle i // ITEMS_PER_AISLE, so an aisle is a span of one cumulative sum.
        self._popularity = _cumulative((rng.permutation(size.items) + 10.0) ** -0.9)
        self._aisles = np.append(self._popularity[:-1:ITEMS_PER_AISLE], 1.0)
        self._activity = _cumulative(rng.lognormal(sigma=1.2, size=size.users))
        self._tastes = _pick(self._aisles, rng.random((size.users, TASTES_PER_USER)))

    def item_messages(self) -> list[bytes]:
        """Each item's aisle as its category, with a title and a price that say nothing more."""
        rng = np.random.default_rng(0)
        words = rng.zipf(1.3, (self.size.items, 4)) % 5_000
        prices = rng.lognormal(3, 1, self.size.items).round(2).tolist()
        records = (
            {
                "item": item_id(item),
                "title": " ".join(f"word{word}" for word in words[item]),
                "categories": [f"aisle {item // ITEMS_PER_AISLE}"],
                "price": prices[item],
            }
            for item in range(self.size.items)
        )
        return [msgspec.json.encode(record) for record in records]

    def events(self, count: int, *, end: float, seconds: float) -> Events:
        """`count` new events, spread over the `seconds` before the Unix time `end`."""
        rng = self._rng
        opens = rng.random(count) < 1 / MEAN_SESSION
        opens[0] = True
        session = np.cumsum(opens) - 1
        sessions = int(session[-1]) + 1

        users = _pick(self._activity, rng.random(sessions))
        # Every user comes at least once where there are sessions enough, so the stated size is the real one.
        if sessions >= self.size.users:
            users[: self.size.users] = np.arange(self.size.users)
        favourite = self._tastes[users, rng.integers(TASTES_PER_USER, size=sessions)]
        exploring = rng.random(sessions) < 0.2
        aisles = np.where(exploring, _pick(self._aisles, rng.random(sessions)), favourite)

        spot = rng.random(count)
        in_aisle = self._aisles[aisles][session] + spot * np.diff(self._aisles)[aisles][session]
        straying = rng.random(count) < 0.15
        items = _pick(self._popularity, np.where(straying, spot, in_aisle))

        # Sessions overlap. Each takes about a minute an event, or less when the whole span is short.
        step = np.arange(count) - np.flatnonzero(opens)[session]
        moment = rng.random(sessions)[session] + step * min(60 / seconds, 0.01)
        order = np.argsort(moment)
        times = (end - seconds * (1 - moment[order] / moment.max())) * SECOND
        return Events(
            users=users[session[order]],
            items=items[order],
            types=rng.choice(len(TYPES), size=count, p=TYPE_SHARES).astype(np.int8),
            times=times.astype(np.int64) + np.arange(-count, 0),
        )


def _cumulative(weights: np.ndarray) -> np.ndarray:
    """The edges of each weight's span of [0, 1]."""
    return np.append(0.0, np.cumsum(weights) / weights.sum())


def _pick(edges: np.ndarray, spots: np.ndarray) -> np.ndarray:
    return np.searchsorted(edges[1:-1], spots, side="right").astype(np.int32)
