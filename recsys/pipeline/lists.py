"""Ranked lists, by item number."""

from typing import NamedTuple

import numpy as np

from recsys.kernel import Array
from recsys.models.selection import Top


class Lists(NamedTuple):
    """A list for each query. The arrays are (queries, n), best first, and a short row ends in items of -1."""

    items: Array
    scores: Array
    labels: Array  # the source that did most for the item, as an index into `sources`
    proposers: Array  # a bit for each source that proposed it
    own: Array  # whether the user already has it
    complete: Array  # by query: no other item could have been listed
    sources: tuple[str, ...]

    @classmethod
    def of_one_source(cls, top: Top, source: str) -> Lists:
        shape = top.items.shape
        flags = np.zeros(shape, np.uint8), np.ones(shape, np.uint16), np.zeros(shape, np.bool_)
        return cls(top.items, top.scores, *flags, top.items[:, -1] < 0, (source,))
