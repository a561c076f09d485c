"""The rating models against plain NumPy, and on the data that breaks such models."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from freshrec import FreshrecError, Recommender
from recsys.training.ratings.data import Ratings
from recsys.training.ratings.descent import LOGISTIC, NON_NEGATIVE, SQUARED, descend, descend_with_history
from recsys.training.ratings.factors import DescentConfig, start
from recsys.training.run import train
from tests.support import names, state_of

RNG = np.random.default_rng(0)
TASTE = RNG.normal(size=(40, 2)) @ RNG.normal(size=(2, 25)) * 0.7 + RNG.normal(size=(40, 1)) * 0.4
TRUE = np.clip(np.round(3 + TASTE), 1, 5)
KNOWN = RNG.random(TRUE.shape) < 0.6
R = TRUE * KNOWN
USERS, ITEMS = np.indices(R.shape).reshape(2, -1)
VARIANTS = [
    *[("mf", {"solver": solver}) for solver in ("sgd", "als", "tape")],
    *[(name, {}) for name in ("svdpp", "nmf", "svd")],
    *[(name, {"centred": centred}) for name in ("user-knn", "item-knn") for centred in (True, False)],
    ("two-tower", {"loss": "squared", "layers": [16, 8], "embedding": 8}),
]
every_model = pytest.mark.parametrize(("name", "options"), VARIANTS, ids=str)


def fitted(name, matrix=R, **options):
    model = Recommender(model=name, models={name: options})
    model.add_matrix(csr_array(matrix))
    model.train()
    return model


def table(model):
    return model.predict(USERS, ITEMS).reshape(R.shape)


def baseline():
    """μ + b_u + b_i."""
    mean, of_users = R[KNOWN].mean(), np.zeros((len(R), 1))
    for _ in range(3):
        of_items = ((R - mean - of_users) * KNOWN).sum(0) / (KNOWN.sum(0) + 5)
        of_users = ((R - mean - of_items) * KNOWN).sum(1, keepdims=True) / (KNOWN.sum(1, keepdims=True) + 5)
    return mean + of_users + of_items


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("similarity", ["cosine", "pearson", "msd"])
@pytest.mark.parametrize("name", ["user-knn", "item-knn"])
def test_neighbourhoods(name, similarity, centred):
    turn = np.transpose if name == "item-knn" else np.asarray
    ratings = (TRUE + np.random.default_rng(1).random(R.shape) * 1e-1) * KNOWN  # so that no two tie
    r, known = turn(ratings), turn(KNOWN).astype(float)
    means, shared = r.sum(1) / known.sum(1), known @ known.T
    d = (r - means[:, None]) * known
    squares = (r**2 @ known.T + known @ r.T**2 - 2 * r @ r.T) / ratings[KNOWN].var()
    sims = {
        "cosine": r @ r.T / np.outer(*[np.linalg.norm(r, axis=1)] * 2),
        "pearson": d @ d.T / np.sqrt((d**2 @ known.T) * (known @ d.T**2)) * shared / (shared + 3),
        "msd": 1 / (1 + squares / shared) * shared / (shared + 3),
    }[similarity]
    np.fill_diagonal(sims, 0)
    expected, centres = np.full(r.shape, np.nan), means * centred
    for row, column in np.ndindex(r.shape):
        near = [each for each in np.argsort(-sims[row]) if sims[row, each] > 0 and known[each, column]][:4]
        if near:
            expected[row, column] = centres[row] + np.average(
                r[near, column] - centres[near], weights=sims[row, near]
            )
    got = turn(table(fitted(name, ratings, k=4, similarity=similarity, centred=centred, shrinkage=3)))
    found = ~np.isnan(expected)
    assert found.mean() > 0.9
    assert got[found] == pytest.approx(expected[found].clip(ratings[KNOWN].min(), ratings.max()), abs=1e-3)


def test_a_neighbourhood_keeps_only_its_share_of_the_similarities():
    model = fitted("user-knn", k=2, kept=200)
    assert np.diff(model._model.parts["user-knn"]["neighbour_starts"]).max() == 5


@pytest.mark.parametrize("name", ["user-knn", "item-knn", "svd"])
def test_with_no_neighbour_the_means_answer(name):
    model = fitted(name)
    mean, expected = R[KNOWN].mean(), baseline()
    assert model.predict("nobody", "nothing") == pytest.approx(mean, abs=1e-5)
    apart = model.predict(range(40), "nothing")[:, None] + model.predict("nobody", range(25)) - mean
    assert apart == pytest.approx(expected, abs=1e-4)


def test_svd_is_numpys_on_the_residuals():
    left, singular, right = np.linalg.svd((R - baseline()) * KNOWN)
    expected = baseline() + left[:, :3] * singular[:3] @ right[:3]
    assert table(fitted("svd", factors=3)) == pytest.approx(expected.clip(1, 5), abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "sgd", "epochs": 3000},
        {"solver": "als", "iterations": 60},
        {"solver": "tape", "epochs": 300},
    ],
)
def test_every_solver_of_mf_finds_the_minimum_of_one_loss(options):
    mean, spread = R[KNOWN].mean(), R[KNOWN].std()
    z = (R - mean) / spread

    def solve(z, known, fixed):
        design = np.column_stack([fixed[:, :2], np.ones(len(fixed))])
        penalties = [np.diag([1 + 0.05 * own.sum()] * 2 + [5]) for own in known]
        return np.array(
            [
                np.linalg.solve(
                    design[own].T @ design[own] + penalty, design[own].T @ (row - fixed[:, 2])[own]
                )
                for row, own, penalty in zip(z, known, penalties, strict=True)
            ]
        )

    y = np.random.default_rng(0).normal(size=(25, 3))
    for _ in range(100):
        x = solve(z, KNOWN, y)
        y = solve(z.T, KNOWN.T, x)
    expected = mean + spread * (x[:, :2] @ y[:, :2].T + x[:, 2:] + y[:, 2])
    model = fitted("mf", factors=2, regularization=1, regularization_per_rating=0.05, **options)
    assert table(model) == pytest.approx(expected.clip(1, 5), abs=0.02)


def unknowns():
    state = state_of([{"user": u, "item": i, "rating": R[u, i]} for u, i in np.argwhere(KNOWN).tolist()])
    ratings, rng = Ratings.of(state), np.random.default_rng(0)
    sides = start(ratings, DescentConfig(factors=3), rng)
    for side in sides:
        side.factors[:] = rng.random(side.factors.shape) * 0.4
    return ratings, sides, [[array.astype(float) for array in side] for side in sides]


@pytest.mark.parametrize("kind", [SQUARED, NON_NEGATIVE, LOGISTIC], ids=["mf", "nmf", "logistic-mf"])
def test_an_epoch_of_descent(kind):
    ratings, (users, items), ((x, bu, dx, dbu), (y, bi, dy, dbi)) = unknowns()
    values = (ratings.values > 0).astype("f4") if kind == LOGISTIC else ratings.values
    for u, i, value in zip(ratings.users, ratings.items, values, strict=True):
        guess = bu[u] + bi[i] + x[u] @ y[i]
        step = 0.1 * (value - (1 / (1 + np.exp(-guess)) if kind == LOGISTIC else guess))
        x[u], y[i] = (x[u] + step * y[i]) / (1 + 0.1 * dx[u]), (y[i] + step * x[u]) / (1 + 0.1 * dy[i])
        if kind == NON_NEGATIVE:
            x[u], y[i] = x[u].clip(0), y[i].clip(0)
        else:
            bu[u], bi[i] = (bu[u] + step) / (1 + 0.1 * dbu[u]), (bi[i] + step) / (1 + 0.1 * dbi[i])
    descend(ratings.users, ratings.items, values, users, items, np.float32(0.1), kind)
    for got, expected in zip((*users[:2], *items[:2]), (x, bu, y, bi), strict=True):
        assert got == pytest.approx(expected, abs=1e-4)


def test_svdpp_by_users_equals_updating_every_implicit_vector_at_every_rating():
    ratings, (users, items), ((x, bu, dx, dbu), (y, bi, dy, dbi)) = unknowns()
    implicit = items.factors[::-1].copy()
    w, starts = implicit.astype(float), np.append(0, ratings.counts()[0].cumsum())
    for u, i, value in zip(ratings.users, ratings.items, ratings.values, strict=True):
        own = ratings.items[starts[u] : starts[u + 1]]
        vector = x[u] + w[own].sum(0) / len(own) ** 0.5
        step = 0.1 * (value - bu[u] - bi[i] - vector @ y[i])
        w[own] = (w[own] + step * y[i] / len(own) ** 0.5) / (1 + 0.1 * 0.2)
        x[u], y[i] = (x[u] + step * y[i]) / (1 + 0.1 * dx[u]), (y[i] + step * vector) / (1 + 0.1 * dy[i])
        bu[u], bi[i] = (bu[u] + step) / (1 + 0.1 * dbu[u]), (bi[i] + step) / (1 + 0.1 * dbi[i])
    rest = users, items, implicit, np.float32(0.1), np.float32(0.2)
    descend_with_history(np.arange(40), starts, ratings.items, ratings.values, *rest)
    for got, expected in zip((users.factors, items.factors, implicit), (x, y, w), strict=True):
        assert got == pytest.approx(expected, abs=1e-4)


def test_nmf_has_no_negative_factor_even_on_a_scale_below_zero():
    arrays = fitted("nmf", (TRUE - 10) * KNOWN)._model.parts["nmf"]
    assert (
        arrays["users"].min() >= 0 and arrays["items"].min() >= 0 and arrays["units"][0] == pytest.approx(-9)
    )


@every_model
def test_it_beats_the_mean_and_lists_by_its_predicted_rating(name, options):
    model = fitted(name, **options)
    guesses = table(model)
    assert np.mean((guesses - TRUE)[~KNOWN] ** 2) < np.mean((R[KNOWN].mean() - TRUE)[~KNOWN] ** 2)
    listed = model.recommend(3, n=5)
    assert [each.score for each in listed] == pytest.approx(
        np.sort(guesses[3, ~KNOWN[3]])[::-1][:5], abs=1e-4
    )
    assert [each.score for each in listed] == pytest.approx(model.predict(3, names(listed)), abs=1e-4)
    model.add_events({"user": "late", "item": "new", "rating": 3})
    strangers = model.predict(["late", "late", "nobody", 3, 3], ["new", 1, 1, "new", "nothing"])
    assert ((strangers > 1.5) & (strangers < 4.5)).all()
    assert len(model.recommend("late")) == len(model.recommend("nobody")) == 10


@pytest.mark.parametrize(("name", "options"), VARIANTS[:-1], ids=str)
@pytest.mark.parametrize(("factor", "shift"), [(25, -25), (0.001, -0.003)])
def test_the_scale_changes_nothing_but_the_units(name, options, factor, shift):
    jittered = TRUE + np.random.default_rng(1).random(R.shape) * 0.1
    plain, moved = (csr_array((r[KNOWN], KNOWN.nonzero())) for r in (jittered, jittered * factor + shift))
    expected = table(fitted(name, plain, **options))
    assert (table(fitted(name, moved, **options)) - shift) / factor == pytest.approx(expected, abs=0.02)


@every_model
@pytest.mark.parametrize(
    ("cells", "rating"), [(np.ones((1, 1), bool), 4.0), (KNOWN, 0.0)], ids=["one", "constant"]
)
def test_a_single_or_a_constant_rating_is_predicted_for_all(name, options, cells, rating):
    model = fitted(name, csr_array((np.full(cells.sum(), rating), cells.nonzero())), **options)
    assert model.predict([0, 0, "nobody", 5], [0, "nothing", 0, 7]).tolist() == [rating] * 4
    assert {each.score for each in model.recommend(0, repeats=True)} == {rating}


def test_one_wild_rating_does_not_make_the_descent_diverge():
    wild = R.copy()
    wild[0, 0] = 1e9
    assert all(np.isfinite(table(fitted(name, wild))).all() for name in ("mf", "svdpp", "nmf"))


def test_a_rating_model_says_what_it_lacks():
    model = Recommender(model="mf")
    model.add_matrix(csr_array(R), "counts")
    with pytest.raises(FreshrecError, match="train mf first"):
        model.predict(0, 0)
    with pytest.raises(FreshrecError, match="needs events with a rating"):
        model.train()
    with pytest.raises(FreshrecError, match="cannot read the matrix: rating nan"):
        model.add_matrix(csr_array([[np.nan]]))


@pytest.mark.parametrize("refusal", ["impression", "dislike", None])
def test_logistic_mf_learns_from_refusals_or_else_from_drawn_items(refusal):
    liked = np.arange(40)[:, None] % 2 == np.arange(25) % 2
    events = [
        {"user": u, "item": i, "type": "view" if liked[u, i] else refusal}
        for u, i in np.argwhere(KNOWN & (liked | bool(refusal))).tolist()
    ]
    model = Recommender(model="logistic-mf", models={"logistic-mf": {"factors": 2}})
    model.add_events(events)
    model.train()
    chances = table(model)
    assert chances.min() > 0 and chances.max() < 1
    assert chances[liked & ~KNOWN].mean() > (0.8 if refusal else 0.3) > 0.2 > chances[~liked & ~KNOWN].mean()


def test_any_model_can_join_the_hybrid_or_leave_it():
    def proposers(**sources):
        model = Recommender(sources=sources | {"two-tower": 0, "linear": 0})
        model.add_matrix(csr_array(R))
        model._engine.use("", train(model._engine.state, None).model)
        return {source for each in model._list("candidates", user=0, n=25) for source in each.sources}

    assert proposers(mf=5, walk=5, related=0) ^ proposers() == {"mf", "walk", "related"}
    with pytest.raises(FreshrecError, match="no model 'typo'"):
        Recommender(sources={"typo": 5})
    with pytest.raises(FreshrecError, match="16 sources at most"):
        Recommender(sources=dict.fromkeys(["mf", "nmf", "svd", "svdpp"], 5))
