"""The terms that the towers know. A number becomes the term of its band, so any scale will do."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, Self

import msgspec
import numpy as np

from recsys.kernel import Array
from recsys.models.terms import numbers, terms
from recsys.state.catalog import Attributes

MAX_VOCABULARY = 100_000
MAX_BAG = 32  # terms read from one item or user
_BANDS = 16
_SAMPLE = 50_000  # records read to find new terms


class Vocabulary(msgspec.Struct):
    rows: dict[str, int] = {}
    edges: dict[str, list[float]] = {}  # of each numeric field's bands

    @classmethod
    def decode(cls, array: Array) -> Self:
        return msgspec.msgpack.decode(array.tobytes(), type=cls)

    def encode(self) -> Array:
        return np.frombuffer(msgspec.msgpack.encode(self), np.uint8)

    def extend(self, attributes: Attributes, owners: Array) -> None:
        """Adds the terms that two of `owners` share. Known terms and bands keep their meaning."""
        described = [owner for owner in owners.tolist() if owner in attributes.encoded]
        sample = described[:: len(described) // _SAMPLE + 1]
        values = defaultdict(list)
        for owner in sample:
            for field, value in numbers(attributes[owner]).items():
                values[field].append(value)
        for field, found in values.items():
            # Bands drawn from a handful of values would stay coarse for good.
            if field not in self.edges and len(found) >= _BANDS:
                edges = np.quantile(found, np.arange(1, _BANDS) / _BANDS, method="lower")
                self.edges[field] = np.unique([*edges, np.nextafter(edges[-1], np.inf)]).tolist()
        counts = Counter(term for owner in sample for term in self._terms(attributes[owner]))
        for term, count in counts.most_common():
            if count > 1 and len(self.rows) < MAX_VOCABULARY:
                self.rows.setdefault(term, len(self.rows))

    def find(self, attributes: dict[str, Any]) -> list[int]:
        return [self.rows[term] for term in self._terms(attributes) if term in self.rows][:MAX_BAG]

    def _terms(self, attributes: dict[str, Any]) -> Iterable[str]:
        for field, value in numbers(attributes).items():
            if field in self.edges:
                band = bisect_right(self.edges[field], value)
                # The wider band lets neighbouring values share what is learned.
                yield from (f"{field}#{band}", f"{field}##{band // 4}")
        yield from terms(attributes)
