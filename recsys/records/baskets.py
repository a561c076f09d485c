"""A basket's list, as the sum of its items' neighbours."""

from collections import defaultdict
from collections.abc import Iterable

from recsys.records.choosing import Entry

BASKET_ITEMS, _DECAY = 20, 0.8


def latest_first(basket: list[str]) -> list[str]:
    return list(dict.fromkeys(reversed(basket)))[:BASKET_ITEMS]


def merged(rows: Iterable[Iterable[Entry]], trending: Iterable[Entry]) -> list[Entry]:
    """`rows` come latest first. The sources are theirs, and then trending."""
    sums: defaultdict[int, float] = defaultdict(float)
    for age, row in enumerate(rows):
        for item, score, _, _ in row:
            sums[item] += score * _DECAY**age
    entries = [(item, sums[item], 0, 1) for item in sorted(sums, key=lambda item: -sums[item])]
    return entries + [
        (item, 0.0 if sums else score, 1, 2) for item, score, _, _ in trending if item not in sums
    ]
