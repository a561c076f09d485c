"""The two towers: their losses by hand, what they learn, and what workers make of their arrays."""

import subprocess
import sys
from math import exp, log
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from recsys.errors import FreshrecError
from recsys.models.queries import item_queries, user_queries
from recsys.models.towers import Towers, TowersConfig
from recsys.models.towers_inputs import history_bags
from recsys.models.towers_vocabulary import Vocabulary
from recsys.training.model import Model
from recsys.training.towers import train_towers
from recsys.training.towers_examples import MASKED, Examples
from tests.support import T0, batch, events_of, random_events, state_of

SMALL = TowersConfig(layers=(32, 16), embedding=16, batch=128)
GENRES, ITEMS, USERS = 4, 80, 200
USER_ROWS, ITEM_ROWS = np.array([[1, 0], [0, 1]], "f4"), np.array([[1, 0], [0.6, 0.8]], "f4")


def described(item, genre):
    return {"item": item, "title": f"the word{genre} book", "shelf": f"g{genre}", "pages": 100 * genre}


def planted(other=None, **fields):
    """User u and item i belong to the genres u % 4 and i % 4. `other` is what users do outside their own."""
    rng, events = np.random.default_rng(0), []
    for _ in range(4_000):
        user, item = int(rng.integers(USERS)), int(rng.integers(ITEMS))
        if other and (user - item) % GENRES and rng.random() < 0.5:
            events.append({"user": user, "item": item, **other})
        else:
            events.append({"user": user, "item": item - item % GENRES + user % GENRES, **fields})
    state = state_of()
    state.apply([batch([described(item, item % GENRES) for item in range(ITEMS)], "items")])
    state.apply([batch([{"user": user, "club": f"c{user % GENRES}"} for user in range(USERS)], "users")])
    state.apply([batch([event | {"time": T0 + 60 * k} for k, event in enumerate(events)])])
    return state


def queries_of(state, *users):
    numbers = np.array([state.users.find(str(user)) for user in users])
    return user_queries(state, numbers, np.ones(len(state.items), bool))


def listed(scorer, state, user, n=3):
    return [state.items.names[item] for item in scorer.candidates(state, queries_of(state, user), n).items[0]]


def own_and_other_scores(scorer, state):
    table = scorer.score(state, queries_of(state, *range(USERS)), np.tile(np.arange(ITEMS), (USERS, 1)))
    own = (np.arange(USERS)[:, None] - np.arange(ITEMS)) % GENRES == 0
    return table[own].mean(), table[~own].mean()


@pytest.fixture(scope="module")
def arrays():
    return train_towers(planted(), SMALL, None)


def test_softmax_loss_by_hand():
    from recsys.training.towers_losses import softmax_loss

    # The cosines are [[1, 0.6], [0, 0.8]]. The second item is in half of all batches.
    columns, offsets = np.array([0, 1]), np.array([[0, log(2)], [0, log(2)]], "f4")
    first, second = log(1 + 2 * exp(1.2 - 2)), log(1 + exp(0 - 1.6) / 2)
    assert float(softmax_loss(USER_ROWS, ITEM_ROWS, columns, offsets, 0.5)) == pytest.approx(
        (first + second) / 2
    )
    offsets[0, 1] = MASKED
    assert float(softmax_loss(USER_ROWS, ITEM_ROWS, columns, offsets, 0.5)) == pytest.approx(second / 2)


def test_the_softmax_gradient_is_that_of_its_loss():
    from recsys.training.towers_losses import softmax_loss, tf

    rng = np.random.default_rng(0)
    users, items, offsets = (
        tf.constant(rng.normal(size=shape), "float32") for shape in ((6, 4), (3, 4), (6, 3))
    )
    columns = np.array([0, 2, 2, 1, 0, 2], np.int32)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([users, items])
        ours = 2 * softmax_loss(users, items, columns, offsets, 0.5)
        logits = tf.matmul(users, items, transpose_b=True) / 0.5 + offsets
        plain = 2 * tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(columns, logits))
    for side in (users, items):
        np.testing.assert_allclose(tape.gradient(ours, side), tape.gradient(plain, side), atol=1e-5)


def test_sigmoid_and_squared_losses_by_hand():
    from recsys.training.towers_losses import sigmoid_loss, squared_loss

    # The pairs' cosines are 1 and 0.8, so a scale of 5 and a bias of −3 give 2 and 1.
    loss = sigmoid_loss(USER_ROWS, ITEM_ROWS, np.array([1, 0], "f4"), 5.0, -3.0)
    assert float(loss) == pytest.approx((log(1 + exp(-2)) + log(1 + exp(1))) / 2)
    loss = squared_loss(USER_ROWS, ITEM_ROWS, np.array([5, 2], "f4"), 5.0, -3.0)
    assert float(loss) == pytest.approx((3**2 + 1**2) / 2)


def test_a_batch_has_one_column_an_item_and_masks_the_users_own():
    examples = Examples(state_of(events_of([[0, 1], [1]])), "softmax")
    found = next(examples.batches(np.array([[0, 1, 2]]), np.random.default_rng(0)))
    rare, common = -log(1 - (2 / 3) ** 3), -log(1 - (1 / 3) ** 3)
    assert found.columns.tolist() == [0, 1, 1]
    assert found.targets == pytest.approx(np.array([[rare, common], [MASKED, common], [rare, common]]))


def test_an_example_has_the_history_that_a_query_had_just_before_it():
    events = [*random_events(0, 400, 2, 200), {"user": "u0", "item": "last", "time": T0 + 10**6}]
    examples = Examples(state_of(events), "softmax")
    found = next(examples.batches(np.array([[len(examples.items) - 1]]), np.random.default_rng(0)))
    queries = queries_of(state_of(events[:-1]), "u0")
    expected = history_bags(queries.starts, queries.items, queries.likings, queries.times)
    assert found.items[found.histories.rows].tolist() == expected.rows.tolist()
    assert found.histories.weights == pytest.approx(expected.weights)


def test_workers_get_the_same_vectors_as_keras(arrays):
    from recsys.training.towers_network import Network

    state, scorer, network = (
        planted(),
        Towers(SMALL, arrays),
        Network(SMALL, np.ones(1), np.random.default_rng(1)),
    )
    network.load(arrays)
    queries = queries_of(state, *range(20))
    assert arrays["user.kernel1"].any() and arrays["item.kernel1"].any()
    users = network.user(scorer.user_inputs(state, queries)).numpy()
    assert scorer.query_vectors(state, queries) == pytest.approx(users, abs=1e-5)
    assert scorer.item_vectors(state) == pytest.approx(network.item(arrays["inputs"]).numpy(), abs=1e-5)


def test_softmax_learns_the_genres_and_an_event_moves_a_new_user(arrays):
    state, scorer = planted(), Towers(SMALL, arrays)
    assert all(int(listed(scorer, state, user)[0]) % GENRES == user % GENRES for user in range(20))
    for genre in (1, 2):
        state.apply([batch([{"user": f"new{genre}", "item": genre + GENRES * k} for k in range(2)])])
        assert {int(item) % GENRES for item in listed(scorer, state, f"new{genre}")} == {genre}


def test_a_user_with_no_events_is_served_from_their_attributes(arrays):
    state = planted()
    state.apply([batch([{"user": "new", "club": "c3"}], "users")])
    assert {int(item) % GENRES for item in listed(Towers(SMALL, arrays), state, "new")} == {3}


@pytest.mark.parametrize("other", [{"type": "dislike"}, {"type": "impression"}, None])
def test_sigmoid_learns_probabilities(other):
    state, config = planted(other), replace(SMALL, loss="sigmoid")
    own, others = own_and_other_scores(Towers(config, train_towers(state, config, None)), state)
    assert 0 < others < 0.2 and 0.7 < own < 1


def test_squared_error_learns_ratings():
    state, config = planted({"rating": 10}, rating=50), replace(SMALL, loss="squared")
    scores = own_and_other_scores(Towers(config, train_towers(state, config, None)), state)
    assert scores == pytest.approx((50, 10), abs=4)
    with pytest.raises(FreshrecError, match="needs events with a rating"):
        train_towers(planted(), config, None)


@pytest.mark.parametrize("loaded_first", [True, False])
def test_new_and_changed_items_get_vectors_from_their_attributes(arrays, loaded_first):
    state, scorer = planted(), Towers(SMALL, arrays)
    if loaded_first:
        scorer.item_vectors(state)
    state.apply([batch([described("new", 2), described(0, 2), {"item": "blank", "colour": "red"}], "items")])
    new, blank = state.items.known(["new", "blank"])
    assert "new" in listed(scorer, state, 2, 25) and "new" not in listed(scorer, state, 1, 10)
    assert not scorer.item_vectors(state)[blank].any()
    assert scorer.moved().tolist() == [0]
    similar = scorer.candidates(state, item_queries(state, np.array([new]), np.ones(ITEMS + 2, bool)), 21)
    assert set(similar.items[0]) == {0, *range(2, ITEMS, GENRES)}
    assert similar.scores == pytest.approx(1, abs=1e-5)


def test_training_is_repeatable(arrays):
    assert Model({"a": train_towers(planted(), SMALL, None)}).encode() == Model({"a": arrays}).encode()


def test_a_warm_start_keeps_what_it_knew_and_learns_new_items(arrays):
    state = planted()
    state.apply([batch([described(f"n{k}", 9) for k in range(2)], "items")])
    state.apply([batch([{"user": user, "item": f"n{user % 8 // 4}"} for user in range(1, USERS, GENRES)])])
    warm = train_towers(state, SMALL, arrays)
    before, after = (Vocabulary.decode(each["item_vocabulary"]).rows for each in (arrays, warm))
    assert before.items() < after.items() and "shelf=g9" in after
    scorer = Towers(SMALL, warm)
    assert "n1" in listed(scorer, state, 1, 10) and int(listed(scorer, state, 2)[0]) % GENRES == 2
    examples, rng = Examples(state, "softmax"), np.random.default_rng(0)
    assert examples.plan(SMALL, int(arrays["events"]), rng).size < examples.plan(SMALL, 0, rng).size / 4


def test_a_scorer_that_moves_to_another_state_follows_that_states_catalogue(arrays):
    first, second, scorer = planted(), planted(), Towers(SMALL, arrays)
    first.apply([batch([described(0, 1), described(1, 2)], "items")])
    second.apply([batch([described(1, 3), described("new", 0)], "items")])
    scorer.item_vectors(first)
    np.testing.assert_allclose(
        scorer.item_vectors(second), Towers(SMALL, arrays).item_vectors(second), atol=1e-5
    )


def test_a_tiny_log_trains_and_a_warm_start_of_another_shape_is_ignored(arrays):
    state = state_of([{"user": "a", "item": "x", "time": T0 + k} for k in range(10)])
    tiny = train_towers(state, TowersConfig(), arrays)
    assert all(np.isfinite(array).all() for array in tiny.values())
    assert (Towers(TowersConfig(), tiny).candidates(state, queries_of(state, "a"), 5).items == -1).all()


def test_order_is_learned_without_attributes_and_searched_through_an_index():
    starts = np.random.default_rng(0).integers(300, size=3_000)
    state = state_of(events_of([(start + np.arange(4)) % 300 for start in starts]))
    config = replace(SMALL, approximate_from=300, passes=3)
    arrays = train_towers(state, config, None)
    scorer = Towers(config, arrays)
    assert "index" in arrays
    assert np.mean([str((starts[u] + 4) % 300) in listed(scorer, state, f"u{u}") for u in range(100)]) > 0.8


def test_workers_import_neither_tensorflow_nor_faiss(arrays, tmp_path):
    np.savez(tmp_path / "towers.npz", **arrays)
    script = f"""
import sys, numpy, recsys.training.towers
from tests.recsys.test_towers import SMALL, Towers, listed, planted
assert listed(Towers(SMALL, dict(numpy.load({str(tmp_path / "towers.npz")!r}))), planted(), 0)
assert not {{"tensorflow", "keras", "faiss"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
