"""Why an item is, or is not, among a user's recommendations."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from recsys.answering.lists import Listing
from recsys.models.queries import Queries, item_queries, user_queries
from recsys.records.lists import Evidence, Explanation, ListQuery, proposing, short_score
from recsys.registry import MODELS

if TYPE_CHECKING:
    from recsys.engine import Engine

_HISTORY, _SHOWN = 30, 3
_REASONS = {
    "unknown": "No event or record has named this item.",
    "unavailable": "It is unavailable or has expired.",
    "disliked": "The user disliked it.",
    "own": "The user already has it.",
    "exclude": "The call excludes it.",
    "cursor": "It was on an earlier page.",
    "category": "It is in none of the wanted categories.",
    "group": "A better item of its group is shown.",
    "per_category": "Better items have filled its category's places.",
    "retrieval": "No source proposed it.",
}


def explain(engine: Engine, query: ListQuery, now: int) -> Explanation:
    state, name = engine.state, query.items[0]
    asked = replace(query, kind="recommendations", items=[])
    listing, item = Listing(engine, asked, now), state.items.find(name)
    told = Explanation(user=query.user or "", item=name, recommended=False, reason="")
    if why := "unknown" if item < 0 else listing.chooser.refusal(item):
        return _removed(told, why)
    removed: dict[int, str] = {}
    shown = listing.answer(removed).items
    if listing.user >= 0:
        _add_evidence(engine, listing, item, told, removed)
    if place := next((k for k, entry in enumerate(shown, 1) if entry.item == name), None):
        told.recommended, told.position, told.score = True, place, shown[place - 1].score
        source = shown[place - 1].source
        told.sources = told.sources or [source]
        cause = next(
            (
                f", from the user's {each.title or each.item}"
                for each in told.because
                if each.source == source
            ),
            "",
        )
        told.reason = f"It is number {place}, mainly through {source}{cause}."
        return told
    if item in removed or not told.sources:
        return _removed(told, removed.get(item, "retrieval"))
    told.removed_by, told.reason = (
        "ranking",
        f"It was proposed, but ranks {told.position}, outside the top {query.n}.",
    )
    return told


def _removed(told: Explanation, why: str) -> Explanation:
    told.removed_by, told.position = why, None
    told.reason = _REASONS.get(why) or f"It fails the condition {why.removeprefix('where ')}."
    return told


def _add_evidence(
    engine: Engine, listing: Listing, item: int, told: Explanation, removed: dict[int, str]
) -> None:
    state, pipeline = engine.state, engine.pipelines[listing.arm.ranking]
    queries = user_queries(state, np.array([listing.user]), listing.allowed)
    lists = pipeline.rank(state, queries)
    if not len(places := np.flatnonzero(lists.items[0] == item)):
        if item in queries.blocked:
            removed.setdefault(item, "own")
        return
    place = int(places[0])
    if lists.own[0, place] and not listing.shows_own:
        removed.setdefault(item, "own")
    told.position = 1 + int((listing.shows_own | ~lists.own[0, :place]).sum())
    told.score = short_score(lists.scores[0, place])
    told.sources = proposing(lists.sources, int(lists.proposers[0, place]))
    told.ranked_by, influence = pipeline.influence(state, queries, item)
    told.influence = {
        name: round(value, 4)
        for name, value in sorted(influence.items(), key=lambda each: -each[1])
        if abs(value) > 1e-4
    }
    told.because = [each for source in told.sources for each in _leading_items(engine, queries, source, item)]


def _leading_items(engine: Engine, queries: Queries, source: str, item: int) -> list[Evidence]:
    """Puts each recent item to the source alone."""
    state, history, scorer = engine.state, queries.items[:_HISTORY], engine.scorer(source)
    if not (len(history) and MODELS[source].reads_items):
        return []
    scores = scorer.score(
        state, item_queries(state, history, queries.allowed), np.full((len(history), 1), item, np.int32)
    )[:, 0]
    best = [k for k in np.argsort(-scores, kind="stable")[:_SHOWN] if scores[k] > 0 and history[k] != item]
    return [
        Evidence(
            state.items.names[history[k]],
            source,
            short_score(scores[k]),
            state.catalog.items[history[k]].get("title"),
        )
        for k in best
    ]
