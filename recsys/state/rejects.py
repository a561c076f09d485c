"""The latest bad records, each with a number by which it can be tried again once."""

import re
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from recsys.records.entries import Reject

MAX_REJECTS, MAX_REJECT_BYTES = 100_000, 64 * 1024 * 1024
_PAGE_BYTES = 1024 * 1024
_EXAMPLES, _EXAMPLE_BYTES, _GROUPS = 3, 500, 50
_PARTICULARS = re.compile(
    r""" (['"\[{].*(?= is not )|\(byte \d+\)|-?\d[\d.e+]*(?= is not | has lost ))|, not .*"""
)


class Rejects:
    def __init__(self, held: Iterable[Reject] = (), total: int = 0) -> None:
        self._held = OrderedDict((reject.number, reject) for reject in held)
        self._bytes = sum(len(reject.record) for reject in self)
        self.total = total  # ever set aside, which also numbers them

    def __iter__(self) -> Iterator[Reject]:
        return iter(self._held.values())

    def __len__(self) -> int:
        return len(self._held)

    def latest(self, count: int) -> list[Reject]:
        return list(islice(reversed(self._held.values()), count))

    def add(self, rejects: Iterable[Reject], unwanted: Callable[[bytes], bool] | None = None) -> None:
        for reject in rejects:
            self.total += 1
            if not (unwanted and unwanted(reject.record)):
                reject.number, self._held[self.total] = self.total, reject
                self._bytes += len(reject.record)
        while len(self._held) > MAX_REJECTS or self._bytes > MAX_REJECT_BYTES:
            self.remove(next(iter(self._held)))

    def remove(self, number: int) -> bool:
        if reject := self._held.pop(number, None):
            self._bytes -= len(reject.record)
        return reject is not None

    def page(self, after: int) -> list[Reject]:
        found, size = [], 0
        for reject in (each for each in self if each.number > after):
            found.append(reject)
            if (size := size + len(reject.record) + 200) > _PAGE_BYTES:
                break
        return found

    def summary(self) -> dict[str, Any]:
        """By reason, less the values that it quotes."""
        groups: defaultdict[tuple[str, str], list[Reject]] = defaultdict(list)
        general: dict[str, str] = {}
        for reject in self:
            if reject.reason not in general:
                general[reject.reason] = _PARTICULARS.sub("", reject.reason)
            groups[general[reject.reason], reject.source or reject.kind].append(reject)
        largest = sorted(groups.items(), key=lambda group: -len(group[1]))[:_GROUPS]
        return {
            "rejected": self.total,
            "held": len(self),
            "groups": [
                {
                    "reason": why,
                    "source": source,
                    "count": len(rejects),
                    "examples": [
                        each.record[:_EXAMPLE_BYTES].decode(errors="replace") for each in rejects[-_EXAMPLES:]
                    ],
                }
                for (why, source), rejects in largest
            ],
        }
