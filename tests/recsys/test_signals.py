"""What the ranker is told, against a few lines of plain NumPy."""

import numpy as np
import pytest

from recsys.models.packed import packed
from recsys.models.queries import VISIT_GAP_SECONDS, user_queries
from recsys.models.row_signals import row_signals
from recsys.pipeline.context import context_signals
from recsys.records.values import SECOND
from recsys.registry import model_config, trained_scorers
from recsys.training.als import train_als
from tests.support import T0, batch, random_events, state_of

EVENTS = random_events(0)


def asked(state, users):
    """Their queries, and every item as each one's candidates."""
    items = np.tile(np.arange(len(state.items), dtype="i4"), (len(users), 1))
    return user_queries(state, np.array(users), np.ones(len(state.items), bool)), items


def test_rows_are_read_by_the_last_item_the_visit_and_three_decays():
    seconds = [0, 60, 2 * VISIT_GAP_SECONDS, 2 * VISIT_GAP_SECONDS + 60]
    state = state_of([{"user": "u", "item": k, "time": T0 + second} for k, second in enumerate(seconds)])
    weights = np.random.default_rng(0).standard_normal((4, 4), "f4")
    queries, items = asked(state, [0])
    signals = row_signals(queries, 3, packed(np.tile(items, (4, 1)), weights, 4), items, 4)
    rows, ages = weights[[3, 2, 1]], np.arange(3)
    expected = {
        "last": rows[0],
        "fast": 0.6**ages @ rows,
        "medium": 0.88**ages @ rows,
        "slow": 0.99**ages @ rows,
        "visit": rows[:2].sum(axis=0),
        "visit squares": (rows * abs(rows))[:2].sum(axis=0),
        "most": (0.99 ** ages[:, None] * rows).max(axis=0, initial=0),
    }
    assert {name: pytest.approx(each[0], abs=1e-5) for name, each in signals.items()} == expected


def test_factors_tell_their_score_and_each_cosine_with_the_latest_items():
    state = state_of(EVENTS, models={"als": {"factors": 8}})
    parts = {"als": train_als(state, model_config("als", state.config), None)}
    scorer, (queries, items) = trained_scorers(state.config, parts)["als"], asked(state, [0, 1])
    signals = scorer.signals(state, queries, items)
    assert signals["score"] == pytest.approx(scorer.score(state, *asked(state, [0, 1])), abs=1e-5)
    unit = parts["als"]["items"] / np.linalg.norm(parts["als"]["items"], axis=1, keepdims=True)
    cosines = unit[queries.items[queries.starts[1] :][:4]] @ unit.T
    expected = [cosines[0], cosines.mean(axis=0), cosines.max(axis=0)]
    assert [signals[name][1] for name in ("last", "recent", "nearest")] == pytest.approx(
        np.array(expected), abs=1e-5
    )


def test_an_items_age_and_idleness_follow_late_events_and_erasures():
    state = state_of([{"user": f"u{k}", "item": "a", "time": T0 + 100 * k} for k in (1, 2, 3)])

    def span():
        signals = context_signals(state, *asked(state, [1]))
        return [state.clock / SECOND - T0 - signals[name].item() for name in ("age", "idle")]

    assert span() == [100, 300]
    state.apply([batch([{"user": "late", "item": "a", "time": T0}])])
    assert span() == [0, 300]
    state.apply([batch([{"erase": "late"}, {"erase": "u3"}], "catalog")])
    assert span() == [100, 200]
