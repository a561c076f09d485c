"""Approximate search against exact search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.kernel import nth_largest
from recsys.models.exact import ExactIndex
from recsys.models.factors import Als, AlsConfig, unit_rows
from recsys.models.nearest import Index, build_index
from recsys.models.queries import item_queries, user_queries
from recsys.models.selection import Sparse, top_of_dense, top_of_given, top_of_sparse
from recsys.training.als import train_als
from recsys.training.model import Model
from tests.support import random_events, state_of, stored_and_read

CONFIG = AlsConfig(factors=16, regularization=1, iterations=4, approximate_from=1_000)


@pytest.fixture(scope="module")
def trained():
    state = state_of(random_events(0, 30_000, 1_000, 4_000))
    arrays = stored_and_read(Model({"als": train_als(state, CONFIG, None)})).parts["als"]
    return state, Als(CONFIG, arrays), Als(AlsConfig(), arrays)


@pytest.mark.parametrize("ask", [user_queries, item_queries])
@pytest.mark.parametrize("every", [1, 2])
def test_it_finds_most_of_the_exact_list_with_exact_scores(trained, ask, every):
    state, approximate, exact = trained
    allowed = np.arange(len(state.items)) % every == 0
    queries = ask(state, np.arange(100), allowed)
    top, best = approximate.candidates(state, queries, 100), exact.candidates(state, queries, 100)
    assert 0.9 < np.mean([np.isin(a, b) for a, b in zip(best.items, top.items, strict=True)]) < 1
    assert top.scores == pytest.approx(exact.score(state, queries, top.items), abs=1e-5)
    assert allowed[top.items].all()
    for row, own in zip(top.items, np.split(queries.blocked, queries.blocked_starts[1:-1]), strict=True):
        assert len(set(row) - set(own)) == 100


def test_a_narrow_filter_is_searched_exactly(trained):
    state, approximate, exact = trained
    queries = user_queries(state, np.arange(50), np.arange(len(state.items)) % 20 == 0)
    assert (
        approximate.candidates(state, queries, 50).items == exact.candidates(state, queries, 50).items
    ).all()


def test_a_filter_that_shuts_out_all_that_is_near_still_fills_the_list(trained):
    state, approximate, _ = trained
    vectors = approximate.similarity_vectors(state)
    queries = item_queries(state, np.array([0]), vectors @ vectors[0] < np.median(vectors @ vectors[0]))
    assert (approximate.candidates(state, queries, 100).items >= 0).all()


def test_an_unknown_user_and_an_empty_batch_get_nothing(trained):
    state, approximate, _ = trained
    for users in (np.array([-1]), np.zeros(0)):
        queries = user_queries(state, users, np.ones(len(state.items), bool))
        assert (approximate.candidates(state, queries, 10).items == -1).all()


@pytest.mark.parametrize(("spread", "every"), [(0, 1), (0.4, 1), (2, 1), (2, 150)])
def test_skipping_short_vectors_changes_no_exact_list(trained, spread, every):
    state, rng = trained[0], np.random.default_rng(every)
    size = len(state.items) - 30  # the rest are newer than the vectors
    vectors = unit_rows(rng.standard_normal((size, 8))) * rng.lognormal(0, spread, (size, 1))
    vectors, wanted = vectors.astype(np.float32), rng.standard_normal((40, 8), np.float32)
    vectors[::9], wanted[3] = 0, 0
    index = ExactIndex(vectors)
    vectors[9] = 1_000 * wanted[0]
    index.update(np.array([9]), vectors[9:10])
    for is_updated in (True, False):
        index = index if is_updated else ExactIndex(vectors)
        queries = user_queries(state, np.arange(40), np.arange(len(state.items)) % every == 0)
        table, near = wanted @ vectors.T, index.search(wanted, queries, 24)
        expected = top_of_dense(table, queries, 20)
        expected.items[expected.scores == 0] = -1
        # As a scorer does, to settle near ties.
        found = top_of_given(near, np.take_along_axis(table, near, axis=1), 20)
        for row, listed in zip(found.items, expected.items, strict=True):
            assert row[: (listed >= 0).sum()].tolist() == listed[listed >= 0].tolist()
        assert (found.items[3] == -1).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_equal_products_go_to_the_lower_items_that_are_not_the_users_own(trained, sign):
    state = trained[0]
    vectors = np.tile(np.eye(4, dtype=np.float32), (len(state.items) // 4, 1))
    queries = user_queries(state, np.arange(5), np.ones(len(state.items), bool))
    wanted = np.tile(np.array([4, 3, 2, 1], np.float32) * sign, (5, 1))
    for b, found in enumerate(ExactIndex(vectors).search(wanted, queries, 30)):
        own = queries.blocked[queries.blocked_starts[b] : queries.blocked_starts[b + 1]]
        best = np.setdiff1d(np.arange(0 if sign > 0 else 3, len(vectors), 4), own)
        assert sorted(found) == best[:30].tolist()


@given(st.lists(st.floats(allow_nan=False, width=32), min_size=1, max_size=80), st.data())
def test_the_nth_largest_is_that_of_a_sort(values, data):
    n = data.draw(st.integers(1, len(values)))
    assert nth_largest(np.array(values, np.float32), n) == sorted(values)[-n]


@pytest.mark.parametrize("shape", ["random", "tied", "rising", "every eighth"])
def test_the_best_of_many_scores_are_those_that_a_sort_finds(trained, shape):
    state, items = trained[0], np.arange(3_000, dtype=np.int32)
    drawn = np.random.default_rng(0).standard_normal(len(items))
    shapes = {
        "random": drawn,
        "tied": drawn.round(),
        "rising": items,
        "every eighth": drawn + 9 * (items % 8 == 0),
    }
    scores = shapes[shape].astype(np.float32) + 20
    queries = user_queries(state, np.array([-1]), np.ones(len(state.items), bool))
    for n in (1, 60, 200):
        top = top_of_sparse(Sparse(np.array([0, len(items)]), items, scores), queries, n)
        assert top.items[0].tolist() == np.argsort(-scores, kind="stable")[:n].tolist()
        narrow = queries.changed(allowed=queries.allowed & (np.arange(len(queries.allowed)) % 10 == 3))
        top = top_of_sparse(Sparse(np.array([0, len(items)]), items, scores), narrow, n)
        assert top.items[0].tolist() == items[3::10][np.argsort(-scores[3::10], kind="stable")[:n]].tolist()


def test_moved_and_newer_items_are_left_to_exact_search():
    vectors = unit_rows(np.random.default_rng(0).standard_normal((1_000, 8), np.float32))
    index = Index(build_index("index", vectors, vectors[:50]), "index")
    found, always = index.search(vectors[[3, 7]], np.array([5, 5]), np.ones(1_002, bool), np.array([7], "i4"))
    assert found[0, 0] == 3 and 7 not in found
    assert always.tolist() == [7, 1_000, 1_001]


def test_a_small_catalogue_has_no_index():
    assert set(train_als(state_of(random_events(0)), CONFIG, None)) == {"items", "regularization"}
