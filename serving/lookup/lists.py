"""Answers a list call from what is published, or else through a worker."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from recsys.errors import Unavailable
from recsys.records.baskets import latest_first, merged
from recsys.records.choosing import Chooser, Entry
from recsys.records.cursors import cursor_after
from recsys.records.lists import GIVEN, Answer, ListQuery, Recommendation
from recsys.records.placements import Arm
from recsys.records.values import iso, now
from serving import layout, questions
from serving.layout import ENTRY, Key, Published
from serving.lookup.asker import Asker, TimedOut
from serving.lookup.metrics import FALLBACKS, LISTS
from serving.lookup.reader import Reader, Values

_FILL_SECONDS = 1.0  # how long a short list waits for a worker to fill it
_decode_answer = msgspec.json.Decoder(Answer).decode
_NOTHING: dict[int, str] = {}


class _Found(NamedTuple):
    head: Published  # whose model and time the answer has
    entries: Iterable[Entry]
    sources: tuple[str, ...]
    complete: bool


class Lists:
    def __init__(self, reader: Reader, asker: Asker) -> None:
        self._reader = reader
        self._asker = asker

    async def exact(self, query: ListQuery, position: int, timeout: float) -> Answer:
        LISTS["worker"].inc()
        return _decode_answer(
            await self._asker.ask(layout.WORKERS_MAILBOX, questions.List(query), timeout, position)
        )

    async def published(self, query: ListQuery, arm: Arm) -> Answer:
        if query.kind == "rank":
            given = [
                Recommendation(item, 0.0, GIVEN)
                for item in dict.fromkeys(query.items)
                if item not in query.exclude
            ]
            return await self._from_worker(query) or Answer(given[: query.n], None, iso(now()))
        answer, is_whole, is_stranger = await self._read(query, arm)
        # Rows are published, but neither a user's basket nor a basket under another model is.
        needs_worker = query.items and query.kind != "similar" and (query.user is not None or arm.ranking)
        if (needs_worker or not is_whole) and (exact := await self._from_worker(query)):
            return exact
        if answer is None:
            raise Unavailable("no list is published yet, and no worker answers")
        LISTS["trending" if is_stranger else "published"].inc()
        return answer

    async def _from_worker(self, query: ListQuery) -> Answer | None:
        if self._asker.is_answered(layout.WORKERS_MAILBOX):
            FALLBACKS.inc()
            with suppress(TimedOut):
                return await self.exact(query, 0, _FILL_SECONDS)
        return None

    async def _read(self, query: ListQuery, arm: Arm) -> tuple[Answer | None, bool, bool]:
        """One round trip, or two for an alias. Also says whether it is whole, and whether a stranger's."""
        user = None if query.user is None else layout.user_key(query.user)
        rows = [layout.item_key(item) for item in latest_first(query.items)] if query.items else []
        fallbacks = _trending_keys(query)
        keys = [*rows, *fallbacks, *([layout.NEWEST] if arm.rules.explore else ())]
        values = await self._reader.read([user, *keys] if user else keys)
        if user and (account := layout.pointed_to(values[user])):
            values = await self._reader.read([user := layout.user_key(account), *keys])
        ranking = self._first(values, [user]) if user else None
        if (found := self._find(query, arm, values, ranking, rows, fallbacks)) is None:
            return None, False, False
        time, fresh = now(), self._first(values, [layout.NEWEST]) if arm.rules.explore else None
        hidden = ranking.own.hidden(query, arm, time) if ranking and ranking.own else _NOTHING
        chooser = Chooser(query, arm, self._reader.catalog, time, hidden)
        newest = [entry[0] for entry in ENTRY.iter_unpack(fresh.entries)] if fresh else ()
        chosen, numbers = chooser.choose(found.entries, found.sources, newest)
        answer = Answer(
            chosen, found.head.model, found.head.as_of, cursor_after(query.seen, numbers, query.n)
        )
        is_stranger = not (ranking or rows) and query.kind != "trending"
        return answer, len(chosen) == query.n or (found.complete and not chooser.is_filtered), is_stranger

    def _find(
        self,
        query: ListQuery,
        arm: Arm,
        values: Values,
        ranking: Published | None,
        rows: list[Key],
        fallbacks: list[Key],
    ) -> _Found | None:
        if ranking and query.kind in ("recommendations", "candidates"):
            return _whole(ranking.others.get(arm.ranking, ranking) if arm.ranking else ranking)
        neighbours = [row for key in rows if (row := self._neighbours(values[key], query.by))]
        if query.kind == "similar" and neighbours:
            return _whole(neighbours[0])
        trending = self._first(values, fallbacks)
        if not rows:
            return _whole(trending) if trending else None
        if query.kind == "similar":  # the trending list's being there shows that the item is unknown
            return _Found(trending, (), (), True) if trending else None
        if not (head := neighbours[0] if neighbours else trending):
            return None
        entries = merged(
            [ENTRY.iter_unpack(row.entries) for row in neighbours],
            ENTRY.iter_unpack(trending.entries if trending else b""),
        )
        return _Found(head, entries, (query.by, "trending"), bool(trending and trending.complete))

    def _first(self, values: Values, keys: list[Key]) -> Published | None:
        for key in keys:
            if (value := values[key]) and not layout.pointed_to(value):
                published = layout.decode_list(value)
                if published.journal == self._reader.catalog.journal:
                    return published
        return None

    def _neighbours(self, value: bytes | None, by: str) -> Published | None:
        published = layout.decode_neighbours(value, by) if value else None
        return published if published and published.journal == self._reader.catalog.journal else None


def _whole(published: Published) -> _Found:
    return _Found(published, ENTRY.iter_unpack(published.entries), published.sources, published.complete)


def _trending_keys(query: ListQuery) -> list[Key]:
    """The first there is counts: the segment's list, the category's or everyone's."""
    keys = [] if query.segment is None else [layout.segment_key(query.segment)]
    if len(query.category) == 1:
        keys.append(layout.category_key(query.category[0]))
    keys.append(layout.TRENDING)
    return keys
