"""The one stage between a published list and an answer."""

from collections.abc import Iterable

from msgspec import UNSET

from recsys.records.lists import ListQuery, Recommendation, proposing, short_score
from recsys.records.values import now
from serving.layout import OWN
from serving.lookup.catalog import CatalogCopy

Entry = tuple[int, float, int, int]  # item, score, label, proposers


def select(
    entries: Iterable[Entry], sources: tuple[str, ...], query: ListQuery, catalog: CatalogCopy
) -> list[Recommendation]:
    """The first `query.n` entries that are available now and that the query allows."""
    ids, gone_at, known, time = catalog.ids, catalog.gone_at, len(catalog.ids), now()
    excluded = {*query.exclude, *query.items}
    categories = set(query.category)
    hidden = 0 if query.repeats else OWN
    with_sources = query.kind == "candidates"
    chosen: list[Recommendation] = []
    for item, score, label, proposers in entries:
        if label & hidden or item >= known or gone_at[item] <= time or ids[item] in excluded:
            continue
        if categories and categories.isdisjoint(catalog.attributes(item).get("categories", ())):
            continue
        proposed = proposing(sources, proposers) if with_sources else UNSET
        attributes = catalog.attributes(item) if query.details else UNSET
        chosen.append(
            Recommendation(ids[item], short_score(score), sources[label & ~OWN], proposed, attributes)
        )
        if len(chosen) == query.n:
            break
    return chosen
