"""Computes and encodes what goes into the store."""

from collections.abc import Iterator

import numpy as np

from recsys.answering.lists import NEIGHBOURS_LENGTH
from recsys.answering.own import own_of
from recsys.engine import Engine
from recsys.kernel import Array, kernel, lengths
from recsys.models.queries import user_queries
from recsys.models.selection import Top
from recsys.pipeline.lists import Lists
from recsys.records.lists import OWN
from recsys.records.values import HOUR, iso, now
from recsys.registry import SIMILARITIES
from serving import layout
from serving.layout import PAGE_SIZE, CatalogIndex, CatalogPage, Key, Published
from streams.metrics import PUBLISHED
from streams.publishing.quality import Quality

RANKING_LENGTH, TRENDING_LENGTH = 200, 200
# Lookups hide what is unavailable. Lists keep it this long, so that it is back as soon as it returns.
GRACE = HOUR
_PAGES_AT_ONCE = 16
_ENTRY = np.dtype(layout.ENTRY_FIELDS)

Values = dict[Key, bytes]  # an empty value deletes its key


class Lister:
    def __init__(self, engine: Engine, journal: str, quality: Quality) -> None:
        self._engine = engine
        self._journal = journal
        self._quality = quality
        self._page_digests: dict[int, bytes] = {}

    def rankings(self, users: Array, tolerance: float | None) -> Values:
        name = self._engine.state.users.name
        if self._engine.state.users.forgotten:
            users = users[[bool(name(user)) for user in users.tolist()]]
        if not len(users) or not len(allowed := self._allowed()):
            return {}
        state = self._engine.state
        queries = user_queries(state, users, allowed, tolerance)
        ranked = {arm: pipeline.rank(state, queries) for arm, pipeline in self._engine.pipelines.items()}
        self._quality.rank(users, ranked[""].items, ranked[""].own)
        rankings = {arm: self._encode(each, RANKING_LENGTH) for arm, each in ranked.items()}
        lists = rankings.pop("")
        for b, own in enumerate(own_of(state, users, self._engine.placements.arms)):
            if own.disliked or own.until:
                lists[b].own, lists[b].others = own, {arm: each[b] for arm, each in rankings.items()}
        PUBLISHED["user"].inc(len(users))
        return {
            layout.user_key(name(u)): layout.encode(each)
            for u, each in zip(users.tolist(), lists, strict=True)
        }

    def pointers(self, names: list[str]) -> Values:
        """An alias points to its account, and an erased id has nothing, unless it has come back since."""
        state = self._engine.state
        returned = state.users.known(names)
        accounts = state.identities.aliases
        values = {layout.user_key(name): layout.pointer(accounts.get(name)) for name in names}
        return values | self.rankings(returned, None)

    def neighbours(self, items: Array) -> Values:
        if not len(items):
            return {}
        names, allowed = self._engine.state.items.names, self._allowed()
        lists = {
            by: self._encode(self._engine.similar(items, by, allowed, NEIGHBOURS_LENGTH), NEIGHBOURS_LENGTH)
            for by in SIMILARITIES
        }
        PUBLISHED["item"].inc(len(items))
        return {
            layout.item_key(names[item]): layout.encode({by: each[k] for by, each in lists.items()})
            for k, item in enumerate(items)
        }

    def trending(self) -> Iterator[Values]:
        """Everyone's list, then each segment's and each category's."""
        catalog = self._engine.state.catalog
        yield self._trending(layout.TRENDING, None, [])
        if any(arm.rules.explore for arm in self._engine.placements.arms):
            items = np.append(self._engine.newest(self._engine.available(now())), -1)[None]
            newest = Lists.of_one_source(Top(items, np.zeros(items.shape, np.float32)), "explore")
            yield {layout.NEWEST: layout.encode(self._encode(newest, items.size)[0])}
        for number, segment in enumerate(catalog.segments.names):
            yield self._trending(layout.segment_key(segment), number, [])
        for category in catalog.categories:
            yield self._trending(layout.category_key(category), None, [category])

    def catalog(self, pages: set[int]) -> Iterator[Values]:
        """Those pages, and then the index that makes lookup processes fetch them."""
        state, ordered = self._engine.state, sorted(pages)
        for start in range(0, len(ordered), _PAGES_AT_ONCE):
            values = {}
            for page in ordered[start : start + _PAGES_AT_ONCE]:
                items = range(page * PAGE_SIZE, min((page + 1) * PAGE_SIZE, len(state.items)))
                content = CatalogPage(
                    state.items.names[items.start : items.stop],
                    state.catalog.gone_at[items.start : items.stop].tolist(),
                    [state.catalog.items.encoded.get(item, b"") for item in items],
                    {item: state.catalog.groups[item] for item in items if item in state.catalog.groups},
                )
                values[layout.page_key(page)] = value = layout.encode(content)
                self._page_digests[page] = layout.digest(value)
            yield values
        digests = [self._page_digests[page] for page in range(len(self._page_digests))]
        index = layout.encode(CatalogIndex(self._journal, digests))
        yield {layout.CATALOG_INDEX: index, layout.CATALOG_HEAD: layout.digest(index)}

    def _trending(self, key: Key, segment: int | None, categories: list[str]) -> Values:
        lists = self._engine.trending(segment, self._allowed(categories), TRENDING_LENGTH)
        PUBLISHED["trending"].inc()
        return {key: layout.encode(self._encode(lists, TRENDING_LENGTH)[0])}

    def _allowed(self, categories: list[str] | None = None) -> Array:
        return self._engine.available(now() - GRACE, categories)

    def _encode(self, lists: Lists, length: int) -> list[Published]:
        entries, sizes = entries_of(lists, length)
        complete = [
            whole and size <= length for whole, size in zip(lists.complete.tolist(), sizes, strict=True)
        ]
        head = self._journal, iso(now() // 1000 * 1000), self._engine.model, lists.sources
        # Slicing bytes is many times quicker than tobytes on each row of a structured array.
        packed, width = entries.view(np.uint8).tobytes(), len(entries[0]) * _ENTRY.itemsize
        return [
            Published(*head, complete[b], packed[b * width : b * width + min(size, length) * _ENTRY.itemsize])
            for b, size in enumerate(sizes)
        ]


def entries_of(lists: Lists, length: int) -> tuple[Array, list[int]]:
    """The first entries of each list as they are stored, and its whole length."""
    entries = np.empty(lists.items[:, :length].shape, _ENTRY)
    return entries, _fill(
        entries, lists.items, lists.scores, lists.labels, lists.own, lists.proposers
    ).tolist()


@kernel
def _fill(entries: Array, items: Array, scores: Array, labels: Array, own: Array, proposers: Array) -> Array:
    for b in range(len(entries)):
        for k in range(entries.shape[1]):
            entry = entries[b, k]
            entry["item"], entry["score"] = items[b, k], scores[b, k]
            entry["label"], entry["proposers"] = labels[b, k] + own[b, k] * OWN, proposers[b, k]
    return lengths(items)
