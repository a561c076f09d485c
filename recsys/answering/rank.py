"""Orders items that the app has chosen, such as search results."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import UNSET

from recsys.answering.lists import Listing
from recsys.models.queries import user_queries
from recsys.records.lists import GIVEN, Answer, ListQuery, Recommendation, short_score
from recsys.records.values import iso

if TYPE_CHECKING:
    from recsys.engine import Engine


def rank_given(engine: Engine, query: ListQuery, now: int) -> Answer:
    """Those with no signal follow in the given order, and disliked ones come last."""
    state, listing, excluded = engine.state, Listing(engine, query, now), set(query.exclude)
    numbers = {name: state.items.find(name) for name in query.items if name not in excluded}
    chooser = listing.chooser
    numbers = {
        name: item
        for name, item in numbers.items()
        if not (chooser.unasked(item) if item >= 0 else chooser.is_filtered)
    }
    entries = {name: Recommendation(name, 0.0, GIVEN) for name in numbers}
    known = np.array(
        [item for item in numbers.values() if item >= 0 and item not in listing.hidden], np.int32
    )
    if len(known):
        queries = user_queries(state, np.array([listing.user]), engine.available(now))
        for item, score, source in engine.pipeline.score_given(state, queries, known):
            entries[state.items.names[item]] = Recommendation(
                state.items.names[item], short_score(score), source
            )
    ordered = sorted(
        entries.values(),
        key=lambda each: (numbers[each.item] in listing.hidden, each.source == GIVEN, -each.score),
    )
    for entry in ordered[: query.n]:
        entry.attributes = state.catalog.items[numbers[entry.item]] if query.details else UNSET
    return Answer(ordered[: query.n], engine.model, iso(now))
