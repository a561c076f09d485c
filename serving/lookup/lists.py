"""Answers a list call from what is published, or else through a worker."""

from collections import defaultdict
from contextlib import suppress

import msgspec

from recsys.errors import Unavailable
from recsys.records.lists import Answer, ListQuery
from recsys.records.values import iso, now
from serving import layout, questions
from serving.layout import ENTRY, Key, Published
from serving.lookup.asker import Asker, TimedOut
from serving.lookup.filters import Entry, select
from serving.lookup.metrics import FALLBACKS
from serving.lookup.reader import Reader, Values

_FILL_SECONDS = 1.0  # how long a short list waits for a worker to fill it
_BASKET_ITEMS, _BASKET_DECAY = 20, 0.8
_decode_answer = msgspec.json.Decoder(Answer).decode


class Lists:
    def __init__(self, reader: Reader, asker: Asker) -> None:
        self._reader = reader
        self._asker = asker

    async def exact(self, query: ListQuery, position: int, timeout: float) -> Answer:
        subject = questions.List(query)
        return _decode_answer(await self._asker.ask(layout.WORKERS_MAILBOX, subject, timeout, position))

    async def published(self, query: ListQuery) -> Answer:
        if query.kind == "similar":
            answer, complete = await self._similar(query)
        elif query.items and query.user is None:
            answer, complete = await self._basket(query)
        else:
            answer, complete = await self._ranking(query)
        is_short = len(answer.items) < query.n and not complete
        is_users_basket = query.items and query.user is not None
        if (is_short or is_users_basket) and self._asker.is_answered(layout.WORKERS_MAILBOX):
            FALLBACKS.inc()
            with suppress(TimedOut):
                return await self.exact(query, 0, _FILL_SECONDS)
        if not answer.as_of:
            raise Unavailable("no list is published yet, and no worker answers")
        return answer

    async def _ranking(self, query: ListQuery) -> tuple[Answer, bool]:
        """The first there is of the user's list, the segment's, the category's and everyone's."""
        keys = _trending_keys(query)
        if query.user is not None:
            keys.insert(0, layout.user_key(query.user))
        values = await self._reader.read(keys)
        if account := layout.pointed_to(values[keys[0]]):
            keys[0] = layout.user_key(account)
            values = await self._reader.read(keys)
        return self._answer(self._first(values, keys), query)

    async def _similar(self, query: ListQuery) -> tuple[Answer, bool]:
        key = layout.item_key(query.items[0])
        values = await self._reader.read([key, layout.TRENDING])
        if neighbours := self._neighbours(values[key], query.by):
            return self._answer(neighbours, query)
        trending = self._first(values, [layout.TRENDING])  # its being there shows that the item is unknown
        return (Answer([], trending.model, iso(now())), True) if trending else self._answer(None, query)

    async def _basket(self, query: ListQuery) -> tuple[Answer, bool]:
        """The sum of the latest items' rows, then what is trending."""
        latest = [layout.item_key(item) for item in dict.fromkeys(reversed(query.items))][:_BASKET_ITEMS]
        fallbacks = _trending_keys(query)
        values = await self._reader.read(latest + fallbacks)
        sums: defaultdict[int, float] = defaultdict(float)
        rows = [row for key in latest if (row := self._neighbours(values[key], "related"))]
        for age, row in enumerate(rows):
            for item, score, _, _ in ENTRY.iter_unpack(row.entries):
                sums[item] += score * _BASKET_DECAY**age
        trending = self._first(values, fallbacks)
        if not sums:
            return self._answer(trending, query)
        entries: list[Entry] = [
            (item, sums[item], 0, 1) for item in sorted(sums, key=lambda item: -sums[item])
        ]
        if trending:
            entries += [
                (item, 0.0, 1, 2) for item, *_ in ENTRY.iter_unpack(trending.entries) if item not in sums
            ]
        chosen = select(entries, ("related", "trending"), query, self._reader.catalog)
        return Answer(chosen, rows[0].model, rows[0].as_of), bool(trending and trending.complete)

    def _first(self, values: Values, keys: list[Key]) -> Published | None:
        for key in keys:
            if (value := values[key]) and not layout.pointed_to(value):
                published = layout.decode_list(value)
                if published.journal == self._reader.catalog.journal:
                    return published
        return None

    def _neighbours(self, value: bytes | None, by: str) -> Published | None:
        published = layout.decode_neighbours(value).get(by) if value else None
        return published if published and published.journal == self._reader.catalog.journal else None

    def _answer(self, published: Published | None, query: ListQuery) -> tuple[Answer, bool]:
        if published is None:
            return Answer([], None, ""), False
        chosen = select(ENTRY.iter_unpack(published.entries), published.sources, query, self._reader.catalog)
        return Answer(chosen, published.model, published.as_of), published.complete


def _trending_keys(query: ListQuery) -> list[Key]:
    keys = [] if query.segment is None else [layout.segment_key(query.segment)]
    if len(query.category) == 1:
        keys.append(layout.category_key(query.category[0]))
    keys.append(layout.TRENDING)
    return keys
