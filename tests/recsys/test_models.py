"""Each model against a few lines of plain NumPy, and what all of them must do."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import random_array

from recsys.models.popularity import Leaderboard
from recsys.models.products import locate
from recsys.models.queries import item_queries, user_queries
from recsys.models.selection import top_of_dense
from recsys.registry import MODELS, live_scorers, model_config, trained_scorers
from recsys.training.als import fit_als, train_als
from tests.support import T0, batch, events_of, random_events, state_of

EVENTS = random_events(0)


def everything(state):
    return np.ones(len(state.items), bool)


def all_scores(scorer, state, queries):
    return scorer.score(state, queries, np.tile(np.arange(len(state.items), dtype="i4"), (len(queries), 1)))


def item_table(name, state):
    queries = item_queries(state, np.arange(len(state.items)), everything(state))
    return all_scores(live_scorers(state.config)[name], state, queries)


def user_table(scorer, state):
    return all_scores(scorer, state, user_queries(state, np.arange(len(state.users)), everything(state)))


def weighted(state, weights, events=EVENTS):
    matrix = np.zeros((len(state.users), len(state.items)))
    for event in events:
        matrix[state.users.find(event["user"]), state.items.find(event["item"])] += weights[event["type"]]
    return matrix


def binary(state, view=1):
    return (weighted(state, {"view": view, "purchase": 1}) > 0).astype(float)


def off_diagonal(matrix):
    return matrix - np.diag(np.diag(matrix))


def test_cooccurrence():
    state = state_of(EVENTS)
    u = binary(state)
    assert user_table(live_scorers(state.config)["cooccurrence"], state) == pytest.approx(
        u @ off_diagonal(u.T @ u)
    )


def test_probability_is_a_distribution():
    state = state_of(EVENTS)
    u = binary(state)
    counts = off_diagonal(u.T @ u)
    table = user_table(live_scorers(state.config)["probability"], state)
    assert table == pytest.approx((u / u.sum(1, keepdims=True)) @ (counts / counts.sum(1, keepdims=True)))
    assert table.sum(1) == pytest.approx(1)


@pytest.mark.parametrize(("steps", "restart"), [(1, 0), (4, 0.3), (200, 0)])
def test_walk(steps, restart):
    state = state_of(EVENTS, models={"walk": {"steps": steps, "restart": restart}})
    u = binary(state)
    counts = off_diagonal(u.T @ u)
    x = q = u / u.sum(1, keepdims=True)
    for _ in range(steps):
        x = (1 - restart) * x @ (counts / counts.sum(1, keepdims=True)) + restart * q
    table = user_table(live_scorers(state.config)["walk"], state)
    assert table == pytest.approx(x, abs=1e-7)
    assert np.allclose(table, counts.sum(1) / counts.sum()) == (steps == 200)


@pytest.mark.parametrize(("name", "view"), [("related", 1), ("bought", 0)])
@pytest.mark.parametrize(("gamma", "a", "b", "h"), [(0, 0.5, 0.5, 0), (1, 1, 0.6, 0), (0.5, 0.3, 0.7, 4)])
def test_related(name, view, gamma, a, b, h):
    options = {"user_damping": gamma, "query_exponent": a, "candidate_exponent": b, "shrinkage": h}
    state = state_of(EVENTS, models={name: options})
    u = binary(state, view)
    d = np.maximum(u.sum(0), 1)
    expected = off_diagonal(u.T @ (u / np.maximum(u.sum(1, keepdims=True), 1) ** gamma)) / (
        np.outer(d**a, d**b) + h
    )
    assert item_table(name, state) == pytest.approx(expected, rel=1e-5)


def test_next_counts_what_follows_in_time_however_it_arrived():
    state = state_of(EVENTS[400:], EVENTS[:200][::-1], EVENTS[200:400], models={"next": {"fading": 0}})
    expected, followed = np.zeros((len(state.items),) * 2), np.zeros(len(state.items))
    for user in state.users.names():
        history = state.items.known([event["item"] for event in EVENTS if event["user"] == user])
        for place, item in enumerate(history):
            followed[item] += 1
            for distance, later in enumerate(history[place + 1 : place + 9], 1):
                expected[item, later] += 1 / distance
    assert item_table("next", state) == pytest.approx(
        off_diagonal(expected) / (followed[:, None] + 1), rel=1e-5
    )


def test_next_can_stop_at_the_end_of_a_session():
    events = [
        {"user": "a", "item": item, "time": T0 + time}
        for item, time in zip("xyz", (0, 60, 9000), strict=True)
    ]
    state = state_of(events, models={"next": {"session_gap_hours": 0.5, "fading": 3}})
    assert item_table("next", state)[0] == pytest.approx([0, 0.125 / 1.125, 0])


def test_session_counts_both_ways_within_a_visit():
    moments = zip("xyzw", (0, 60, 120, 9000), strict=True)
    state = state_of(
        [{"user": "a", "item": item, "time": T0 + time} for item, time in moments],
        models={"session": {"fading": 0}},
    )
    assert item_table("session", state)[0] * 2 * 4**0.25 == pytest.approx([0, 3**-0.5, 4**-0.5, 0])
    assert item_table("session", state)[2, 0] == item_table("session", state)[0, 2]


def test_lookalike_follows_the_visit_that_shares_most():
    visits = {"both": "abx", "one": "ay", "other": "bz", "me": "ab"}
    state = state_of([{"user": user, "item": item} for user, items in visits.items() for item in items])
    table = user_table(live_scorers(state.config)["lookalike"], state)[3, state.items.known(list("xyz"))]
    # a and b are equally rare, and b is the later, so the shares are 1, 0.8 / 1.8 and 1 / 1.8.
    assert table * 5**0.5 == pytest.approx(np.array([1, 0.8 / 1.8, 1 / 1.8]) ** 2)


def test_linear_is_a_ridge_regression_onto_the_next_items():
    state = state_of(EVENTS, models={"linear": {"decay": 0.5, "regularization": 2, "dropout": 0.1}})
    size, xs, ys = len(state.items), [], []
    for user in state.users.names():
        history = state.items.known([event["item"] for event in EVENTS if event["user"] == user]).tolist()
        for end in range(1, len(history) + 1):
            recent = list(dict.fromkeys(history[:end][::-1]))
            xs.append(np.bincount(recent, 0.5 ** np.arange(len(recent)), size))
            ahead = np.array(history[end : end + 5], int)
            ys.append(np.bincount(ahead, [1, 0.6, 0.4, 0.3, 0.2][: len(ahead)], size))
    is_last = ~np.any(ys, axis=1)
    x, y = np.array(xs)[~is_last], np.array(ys)[~is_last]
    weights = np.linalg.solve(x.T @ x + np.diag(0.1 * (x**2).sum(0) + 2), x.T @ y)
    arrays = MODELS["linear"].train(state, model_config("linear", state.config), None)
    table = user_table(trained_scorers(state.config, {"linear": arrays})["linear"], state)
    assert table == pytest.approx(np.array(xs)[is_last] @ off_diagonal(weights), abs=1e-4)


def test_content_is_a_cosine_that_follows_the_catalogue():
    state = state_of([])
    titles = ["red wool hat", "red wool scarf", "blue silk scarf", "blue cup"]
    state.apply([batch([{"item": k, "title": title} for k, title in enumerate(titles)], "items")])
    assert item_table("content", state)[1] == pytest.approx([2 / 6**0.5, 1, 1 / 6**0.5, 0])
    state.apply([batch([{"item": 3, "title": "red wool scarf"}], "items")])
    assert item_table("content", state)[1, 3] == pytest.approx(1)


def test_category_lists_what_trends_in_the_three_favourites():
    mine = ["a0", "a1", "b0", "b1", "c0", "c1", "d0"]
    state = state_of([{"user": "me", "item": item} for item in mine], events_of([["a2", "b2", "c2", "d2"]]))
    state.apply([batch([{"item": item, "categories": item[0]} for item in state.items.names], "items")])
    queries = user_queries(state, np.array([0]), everything(state))
    listed = live_scorers(state.config)["category"].candidates(state, queries, 9).items[0]
    assert {state.items.names[item] for item in listed if item >= 0} == {"a2", "b2", "c2"}


def decayed(state, events):
    table = np.zeros(len(state.items))
    for event in events:
        weight = 5 if event["type"] == "purchase" else 1
        table[state.items.find(event["item"])] += weight * 0.5 ** (
            (EVENTS[-1]["time"] - event["time"]) / 86400
        )
    return table


def test_trending_and_popular():
    state = state_of(EVENTS[::-1])
    assert item_table("trending", state)[0] == pytest.approx(decayed(state, EVENTS), rel=1e-5)
    assert item_table("popular", state)[0] == pytest.approx(binary(state).sum(0))


@given(st.integers(0, 99), st.sampled_from([5, 600, 3_000]), st.sampled_from([1, 30, 2_000]))
def test_a_leaderboard_that_is_mended_equals_one_sorted_afresh(seed, size, moving):
    rng, board, levels = np.random.default_rng(seed), Leaderboard(), np.zeros(size, np.int64)
    queries = user_queries(state_of(EVENTS[:1]), np.array([-1]), np.ones(size, bool))
    for version in range(6):
        levels[rng.integers(size, size=moving)] = rng.integers(20, size=moving)
        expected = np.argsort(-levels, kind="stable")[: min(500, np.count_nonzero(levels))]
        found = board.first(levels, 0, version, queries, 500)[0]
        assert found[found >= 0].tolist() == expected.tolist()


def test_a_segments_trend_follows_its_users_as_they_move():
    state = state_of(EVENTS[:300])
    state.apply([batch([{"user": user, "country": "DE"} for user in ("u1", "u2", "u3")], "users")])
    state.apply([batch(EVENTS[300:]), batch([{"user": "u3", "country": "FR"}], "users")])
    table = user_table(live_scorers(state.config)["segment"], state)
    german = [event for event in EVENTS if event["user"] in ("u1", "u2")]
    assert table[state.users.find("u1")] == pytest.approx(decayed(state, german), rel=1e-5, abs=1e-6)
    assert not table[state.users.find("u4")].any()


def test_als_folds_a_user_in_from_their_live_confidences():
    state = state_of(EVENTS[:500], alpha=2.0, models={"als": {"factors": 8, "regularization": 1}})
    parts = {"als": train_als(state, model_config("als", state.config), None)}
    state.apply([batch(EVENTS[500:])])
    y, f = parts["als"]["items"].astype(float), weighted(state, {"view": 1, "purchase": 5})
    x = [
        np.linalg.solve((y.T * (1 + 2 * row)) @ y + np.eye(8), y.T @ ((1 + 2 * row) * (row > 0))) for row in f
    ]
    scorer = trained_scorers(state.config, parts)["als"]
    assert user_table(scorer, state) == pytest.approx(x @ y.T, abs=2e-3)


def test_als_descends_to_the_loss_of_exact_solves():
    extra = random_array((60, 40), density=0.2, rng=0, dtype="f4").tocsr() * 5
    c, p = 1 + extra.toarray(), extra.toarray() > 0

    def loss(x, y):
        return (c * (p - x @ y.T) ** 2).sum() + (x**2).sum() + (y**2).sum()

    def solve(fixed, c, p):
        return np.array(
            [
                np.linalg.solve((fixed.T * w) @ fixed + np.eye(8), fixed.T @ (w * t))
                for w, t in zip(c, p, strict=True)
            ]
        )

    y = np.random.default_rng(0).normal(size=(40, 8))
    for _ in range(30):
        x = solve(y, c, p)
        y = solve(x, c.T, p.T)
    losses = [loss(*fit_als(extra, 8, 1.0, iterations)) for iterations in (1, 3, 4, 6, 30)]
    assert all(a > b for a, b in pairwise(losses))
    assert losses[-1] == pytest.approx(loss(x, y), rel=0.02)
    warm = fit_als(extra, 8, 1.0, 3, start=fit_als(extra, 8, 1.0, 30)[1])
    assert loss(*warm) < losses[1]


def test_a_cached_row_is_kept_within_the_tolerance_and_is_exact_without_one():
    state = state_of(EVENTS)
    scorer = live_scorers(state.config)["related"]

    def table(scorer, tolerance):
        return all_scores(scorer, state, user_queries(state, np.arange(3), everything(state), tolerance))

    before = table(scorer, 0.5)
    state.apply([batch([{"user": "new", "item": item} for item in "012"])])
    assert (table(scorer, 0.5) == before).all()
    assert (table(scorer, None) == table(live_scorers(state.config)["related"], None)).all()
    assert (table(scorer, None) != before).any()


@given(st.lists(st.integers(-3, 3), min_size=30, max_size=30), st.integers(1, 35))
def test_selection_is_a_stable_sort(values, n):
    state = state_of([{"user": "a", "item": k} for k in range(30)])
    queries = item_queries(state, np.array([4]), np.arange(30) % 7 > 0)
    expected = [item for item in np.argsort(-np.array(values), kind="stable") if item != 4 and item % 7][:n]
    items = top_of_dense(np.array([values], "f4"), queries, n).items[0]
    assert items[items >= 0].tolist() == expected


@pytest.fixture(scope="module")
def trained():
    events = random_events(3, 1500, 150, 80)
    state = state_of([event | {"rating": 1 + k * k % 5} for k, event in enumerate(events)])
    state.apply([batch([{"user": name, "country": "DE"} for name in state.users.names()], "users")])
    items = [{"item": k, "categories": [f"c{k % 3}"], "title": f"a{k % 7} b{k % 4}"} for k in range(80)]
    state.apply([batch(items, "items")])
    parts = {
        name: spec.train(state, model_config(name, state.config), None)
        for name, spec in MODELS.items()
        if spec.train
    }
    state.apply([batch([{"user": user, "item": "newer", "time": T0 + 900_000} for user in ("u1", "late")])])
    return state, live_scorers(state.config) | trained_scorers(state.config, parts)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_lists_its_best_allowed_items_with_their_scores(trained, name):
    state, scorers = trained
    allowed = np.arange(len(state.items)) % 5 > 0
    users = np.append(state.users.known(["u1", "u2", "u3", "late"]), -1)
    queries = user_queries(state, users, allowed)
    top, table = scorers[name].candidates(state, queries, 8), all_scores(scorers[name], state, queries)
    assert np.isfinite(table).all() and (top.items[:2, 0] >= 0).all()
    for b, user in enumerate(users[:3]):
        listed = top.items[b][top.items[b] >= 0]
        is_own = np.isin(np.arange(len(allowed)), state.graph.items_of[user])
        eligible = allowed & (is_own if name == "again" else ~is_own)
        assert eligible[listed].all() and len(set(listed)) == len(listed)
        assert top.scores[b, : len(listed)] == pytest.approx(table[b, listed], rel=1e-4, abs=1e-6)
        if name == "content":
            continue  # it searches by the strongest terms only
        eligible[-1] &= len(allowed) - 1 in listed or not MODELS[name].train  # too new to be proposed
        best = np.sort(table[b, eligible & (table[b] != 0)])[::-1][: len(listed)]
        assert table[b, listed] == pytest.approx(best, rel=1e-4, abs=1e-6)


def test_a_step_is_found_among_hundreds_in_one_second():
    order = np.random.default_rng(0).permutation(400)
    state = state_of([{"user": "bot", "item": int(k), "time": T0 + k // 3 / 1000} for k in order])
    steps = np.concatenate([state.histories.of_item[item] for item in range(400)])
    assert (state.histories.of_user.values[locate(state, steps)[:, 0]]["event"] == steps).all()


def test_the_ranker_is_told_how_far_each_number_is_above_the_last_items():
    books = [("a", "Dune, part 2", 1969), ("b", "Dune, part 3 of 6", 1976), ("c", "Dune B52", 1965)]
    state = state_of([{"user": "u", "item": "a"}])
    state.apply(
        [batch([{"item": item, "title": title, "year": year} for item, title, year in books], "items")]
    )
    queries = user_queries(state, np.array([0]), np.ones(3, bool))
    signals = live_scorers(state.config)["content"].signals(state, queries, state.items.known("abc")[None])
    assert np.sign(signals["fact step in year"][0]).tolist() == [0, 1, -1]
    expected = [0, np.arcsinh(3) - np.arcsinh(2), np.nan]
    assert signals["fact step in the title's number"][0] == pytest.approx(expected, abs=1e-6, nan_ok=True)
