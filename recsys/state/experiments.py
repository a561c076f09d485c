"""For each variant, the lists that each user was served and what came of them."""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import NormalDist
from typing import Any

import numpy as np

from recsys.kernel import Array
from recsys.records.placements import Arm

_FEWEST_USERS = 30  # in each variant, below which the normal approximation does not hold
Served = dict[str, dict[str, tuple[int, int]]]  # by user and arm: lists, and the second of the latest


class _Record:
    __slots__ = ("bought", "clicked", "lists", "second")

    def __init__(self) -> None:
        self.lists = self.second = 0
        self.clicked: set[str] = set()
        self.bought = False

    def moments(self) -> tuple[int, ...]:
        clicks = len(self.clicked)
        lists = max(self.lists, clicks)  # a list may be clicked before its serving is journaled
        return lists > 0, lists, clicks, lists * lists, lists * clicks, clicks * clicks, self.bought


class Experiments:
    """Keeps each variant's sums over users current, so a report costs nothing."""

    def __init__(self, arms: Iterable[Arm]) -> None:
        self.arms = {arm.label: arm for arm in arms if arm.variant}
        self._users: defaultdict[str, defaultdict[str, _Record]] = defaultdict(lambda: defaultdict(_Record))
        self._sums: defaultdict[str, Array] = defaultdict(lambda: np.zeros(7, np.int64))

    def serve(self, user: str, arm: str, lists: int, second: int) -> None:
        record = self._users[user][arm]
        self._sums[arm] -= record.moments()
        record.lists, record.second = record.lists + lists, max(record.second, second)
        self._sums[arm] += record.moments()

    def attribute(self, user: str, request: str | None, is_purchase: bool) -> None:
        """A request's id ends in its arm."""
        token, _, arm = (request or "").partition(".")
        if arm in self.arms:
            record = self._users[user][arm]
            self._sums[arm] -= record.moments()
            record.clicked.add(token)
            record.bought |= is_purchase
            self._sums[arm] += record.moments()

    def remove(self, user: str) -> dict[str, tuple[int, int]]:
        served = self.served_to(user)
        for arm, record in self._users.pop(user, {}).items():
            self._sums[arm] -= record.moments()
        return served

    def served_to(self, user: str) -> dict[str, tuple[int, int]]:
        return {
            arm: (each.lists, each.second) for arm, each in self._users.get(user, {}).items() if each.lists
        }

    def served(self) -> Served:
        return {user: served for user in self._users if (served := self.served_to(user))}

    def report(self) -> dict[str, Any]:
        """By placement. Each variant is compared with the first."""
        placements: defaultdict[str, dict[str, Array]] = defaultdict(dict)
        for label, arm in self.arms.items():
            placements[arm.placement][arm.variant] = self._sums[label]
        return {name: _compare(variants) for name, variants in placements.items()}


def _rates(sums: Array) -> dict[str, tuple[float, float]]:
    """Each rate with its variance. One user's lists go together, so click-through takes the delta method."""
    users, lists, clicks, lists2, both, clicks2, buyers = sums.tolist()
    if users < 2:
        return {
            "click_through": (clicks / max(lists, 1), math.inf),
            "conversion": (buyers / max(users, 1), math.inf),
        }
    rate = clicks / lists
    spread = max(clicks2 - 2 * rate * both + rate**2 * lists2, 0) * users / (users - 1) / lists**2
    share = (buyers + 1) / (users + 2)  # so that no buyer at all is not taken for certainty
    return {
        "click_through": (rate, max(spread, 1 / lists**2)),
        "conversion": (buyers / users, share * (1 - share) / users),
    }


def _interval(value: float, variance: float, level: float, lowest: float) -> list[float]:
    reach = NormalDist().inv_cdf(0.5 + level / 2) * math.sqrt(variance)
    return [round(max(value - reach, lowest), 6), round(min(value + reach, 1), 6)]


def _compare(variants: dict[str, Array]) -> dict[str, Any]:
    rates, control = {name: _rates(sums) for name, sums in variants.items()}, next(iter(variants))
    level = 1 - 0.05 / max(2 * (len(variants) - 1), 1)  # shared among all comparisons (Bonferroni)
    report: dict[str, Any] = {"variants": {}, "verdicts": []}
    for name, sums in variants.items():
        figures: dict[str, Any] = {"users": int(sums[0]), "lists": int(sums[1])}
        report["variants"][name] = figures
        for measure, (rate, variance) in rates[name].items():
            figures[measure] = {"rate": round(rate, 6), "interval": _interval(rate, variance, 0.95, 0)}
            if name != control:
                base, base_variance = rates[control][measure]
                figures[measure]["difference"] = low, high = _interval(
                    rate - base, variance + base_variance, level, -1
                )
                if (low > 0 or high < 0) and min(sums[0], variants[control][0]) >= _FEWEST_USERS:
                    better, worse = (name, control) if low > 0 else (control, name)
                    report["verdicts"].append({"measure": measure, "better": better, "than": worse})
    return report
