"""The one stage between a ranked list and an answer, in lookup processes and in workers alike."""

import math
import random
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, Protocol

from msgspec import UNSET

from recsys.records.conditions import Condition
from recsys.records.lists import OWN, ListQuery, Recommendation, proposing, short_score
from recsys.records.mapping import follow
from recsys.records.placements import Arm

Entry = tuple[int, float, int, int]  # item, score, label, proposers
_EXPLORED = 30  # an exploring slot draws from this many of the newest items that it may show
condition = lru_cache(maxsize=1024)(Condition)


class CatalogView(Protocol):
    @property
    def ids(self) -> Sequence[str]: ...
    @property
    def gone_at(self) -> Any: ...  # by item: from when it is withdrawn or expired
    @property
    def groups(self) -> Mapping[int, str]: ...
    def attributes(self, item: int) -> dict[str, Any]: ...
    def find(self, name: str) -> int: ...


def passes(test: Condition, attributes: dict[str, Any]) -> bool:
    return test.holds(
        follow(
            attributes,
            "categories" if test.name == "category" and "category" not in attributes else test.name,
        )
    )


class Chooser:
    """For one call. `hidden` gives the reason for each item that this user must not get."""

    def __init__(
        self, query: ListQuery, arm: Arm, catalog: CatalogView, now: int, hidden: Mapping[int, str]
    ) -> None:
        self._query, self._arm, self._catalog, self._now = query, arm, catalog, now
        self._ids, self._gone_at, self._hidden = catalog.ids, catalog.gone_at, hidden
        self._excluded = {*query.exclude, *(query.items if query.kind != "rank" else ())}
        self._seen: Collection[int] = set(query.seen) if query.seen else ()
        self.categories = [set(each) for each in (query.category, arm.rules.category) if each]
        self.conditions = [*map(condition, query.where), *arm.conditions] if query.where else arm.conditions
        self.is_filtered = bool(self.categories or self.conditions)

    def refusal(self, item: int) -> str | None:
        """Why the item cannot be shown, whatever else is."""
        if item >= len(self._ids) or self._gone_at[item] <= self._now:
            return "unavailable"
        if item in self._seen:
            return "cursor"
        if item in self._hidden:
            return self._hidden[item]
        return self.unasked(item) if self.is_filtered or self._ids[item] in self._excluded else None

    def unasked(self, item: int) -> str | None:
        """Which of the call's own filters leaves the item out."""
        if self._ids[item] in self._excluded:
            return "exclude"
        if self.is_filtered:
            attributes = self._catalog.attributes(item)
            if any(each.isdisjoint(attributes.get("categories", ())) for each in self.categories):
                return "category"
            return next(
                (f"where {each.text}" for each in self.conditions if not passes(each, attributes)), None
            )
        return None

    def choose(
        self,
        entries: Iterable[Entry],
        sources: tuple[str, ...],
        fresh: Sequence[int] = (),
        removed: dict[int, str] | None = None,
    ) -> tuple[list[Recommendation], list[int]]:
        """The answer's entries and their numbers. `removed` is told why each was passed over."""
        query, rules, catalog = self._query, self._arm.rules, self._catalog
        page = (
            _Page(catalog, self._seen, rules.per_category) if catalog.groups or self._arm.placement else None
        )
        fixed = self._fixed(page, fresh) if page and (rules.pins or rules.explore) else {}
        own = 0 if query.repeats or self._arm.hiding else OWN
        ids, refusal, wanted, with_sources = (
            catalog.ids,
            self.refusal,
            query.n - len(fixed),
            query.kind == "candidates",
        )
        chosen: list[Recommendation] = []
        numbers: list[int] = []
        for item, score, label, proposers in (
            (self._boosted(entries) if self._arm.boosts else entries) if wanted else ()
        ):
            if why := (label & own and "own") or refusal(item) or (page and page.take(item)):
                if removed is not None:
                    removed[item] = why
                continue
            proposed = proposing(sources, proposers) if with_sources else UNSET
            chosen.append(Recommendation(ids[item], short_score(score), sources[label & ~OWN], proposed))
            numbers.append(item)
            if len(chosen) == wanted:
                break
        for place, (item, source) in sorted(fixed.items()):
            score = chosen[min(place, len(chosen) - 1)].score if chosen else 0.0  # so that scores never rise
            chosen.insert(
                place, Recommendation(ids[item], score, source, [source] if with_sources else UNSET)
            )
            numbers.insert(place, item)
        if query.details:
            for entry, item in zip(chosen, numbers, strict=True):
                entry.attributes = catalog.attributes(item)
        return chosen, numbers

    def _boosted(self, entries: Iterable[Entry]) -> list[Entry]:
        boosted, known, size = [], self._arm.factors, len(self._catalog.ids)
        for item, score, label, proposers in entries:
            attributes = self._catalog.attributes(item) if item < size else {}
            if (found := known.get(item)) is None or found[0] is not attributes:
                factors = (factor for test, factor in self._arm.boosts if passes(test, attributes))
                found = known[item] = attributes, math.prod(factors)
            boosted.append((item, score * found[1] if score > 0 else score / found[1], label, proposers))
        return sorted(boosted, key=itemgetter(1), reverse=True)

    def _fixed(self, page: _Page, fresh: Sequence[int]) -> dict[int, tuple[int, str]]:
        """By place from 0: the pinned and the explored items."""
        rules, fixed = self._arm.rules, dict[int, tuple[int, str]]()

        def fill(position: int, items: Iterable[int], source: str) -> None:
            for item in items if position <= self._query.n and position - 1 not in fixed else ():
                if item >= 0 and not self.refusal(item) and not page.take(item):
                    fixed[position - 1] = item, source
                    return

        for pin in rules.pins or ():
            fill(pin.position, [self._catalog.find(str(pin.item))], "pinned")
        if rules.explore:
            newest = [item for item in fresh if not self.refusal(item)][:_EXPLORED]
            for position in rules.explore:
                fill(position, random.sample(newest, len(newest)), "explore")
        return fixed


class _Page:
    """What the items taken so far shut out."""

    def __init__(self, catalog: CatalogView, seen: Collection[int], per_category: int | None) -> None:
        self._catalog, self._per_category = catalog, per_category
        self._items: set[int] = set()
        self._groups = {catalog.groups[item] for item in seen if item in catalog.groups}
        self._counts: Counter[str] | None = Counter() if per_category else None

    def take(self, item: int) -> str | None:
        """Takes it, or says why not."""
        group = self._catalog.groups.get(item)
        if item in self._items or group in self._groups:
            return "group"
        if self._counts is not None and self._per_category:
            categories = self._catalog.attributes(item).get("categories", ())
            if any(self._counts[category] >= self._per_category for category in categories):
                return "per_category"
            self._counts.update(categories)
        self._items.add(item)
        if group is not None:
            self._groups.add(group)
        return None
