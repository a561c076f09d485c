from dataclasses import replace

import numpy as np
import pytest

from recsys.config import EngineConfig
from recsys.errors import FreshrecError
from recsys.evaluation import systems
from recsys.evaluation.comparison import Comparison
from recsys.evaluation.log import Log
from recsys.evaluation.metrics import accuracy, coverage, ratio_intervals
from recsys.evaluation.protocols import Rules, leave_one_out, replay
from recsys.evaluation.run import Answers, run
from recsys.evaluation.summary import best_sellers, slices, summarise
from recsys.evaluation.systems import Served
from tests.support import T0, batch, events_of, random_events

SMALL = EngineConfig(models={"als": {"factors": 8}}, ranker_questions=500)


def log_of(events, items=(), config=SMALL):
    return Log.of(batch(events), [batch(items, "items")], config)


def pairs(split, rows=slice(None)):
    log = split.log
    return [(log.users[row["user"]], log.items[row["item"]]) for row in log.rows[rows]]


def at(second, user, item, **fields):
    return {"user": user, "item": item, "time": T0 + second, **fields}


def tastes(seed, users=400, length=8):
    """Each user keeps to one of twelve shelves of fifteen items, in one visit."""
    rng = np.random.default_rng(seed)
    chances = 1 / np.arange(3, 18)
    return [
        at(3600 * user + 60 * step, f"u{user}", f"{shelf}-{item}")
        for user, shelf in enumerate(rng.integers(12, size=users))
        for step, item in enumerate(rng.choice(15, length, replace=False, p=chances / chances.sum()))
    ]


def lists_of(split, model):
    state = split.log.start()
    config = EngineConfig(model=model, models=SMALL.models, ranker_questions=SMALL.ranker_questions)
    answers = run(split, state, [Served(model, state, config)])[model]
    assert not any("error" in training for training in answers.trainings)
    return [[split.log.items[item] for item in row if item >= 0] for row in answers.items]


@pytest.fixture
def always_promoted(monkeypatch):
    """A leak in a trained model must not hide behind the gate."""
    train = systems.train
    monkeypatch.setattr(systems, "train", lambda *given: train(*given)._replace(promoted=True))


def test_metrics_by_hand():
    lists = np.tile(np.arange(20), (5, 1))
    found = accuracy(lists == np.array([0, 2, 9, 10, 99])[:, None], np.ones(5, int))
    assert found["ndcg@10"] == pytest.approx([1, 0.5, 0.289065, 0, 0], abs=1e-6)
    assert found["hr@10"].tolist() == [1, 1, 1, 0, 0]
    assert found["recall@20"].tolist() == [1, 1, 1, 1, 0]
    several = accuracy(np.isin(lists[:1], [0, 2, 15]), np.array([4]))
    assert several["ndcg@10"] == pytest.approx(1.5 / (1 + 0.63093 + 0.5 + 0.43068), abs=1e-5)
    assert several["recall@20"] == 0.75
    share, (low, high) = coverage(np.array([[0, 1, -1], [1, 2, 50]]), 10, np.array([7, 8]), seed=0)
    assert low <= share == 0.3 <= high


def test_intervals_treat_the_user_as_the_unit():
    scores, ones = np.repeat([0.0, 1.0], 50)[:, None], np.ones((100, 1))
    apart = ratio_intervals(scores, ones, np.arange(100), seed=0)[0]
    assert apart == pytest.approx([0.5 - 1.96 * 0.05, 0.5 + 1.96 * 0.05], abs=0.02)
    # Asking each user nine times over tells no more.
    again = ratio_intervals(scores.repeat(9, 0), ones.repeat(9, 0), np.arange(100).repeat(9), seed=0)[0]
    assert again == pytest.approx(apart)


@pytest.fixture
def shop():
    """Forty rows, with the last eight as the test."""
    past = [at(k, f"u{k % 4}", f"i{k // 2}") for k in range(31)]
    return log_of(
        [
            *past,
            past[-1],  # a retry, which is still a row
            at(100, "u0", "i0"),  # a repeat
            at(101, "u0", "i1", type="impression"),
            at(102, "u0", "i1"),
            at(102, "u0", "i1"),
            at(103, "new", "i2"),
            at(104, "new", "fresh"),
            at(9000, "u1", "fresh"),
            at(9001, "u1", "i3", type="dislike"),
        ]
    )


def test_replay_asks_first_choices_after_four_fifths_of_the_rows(shop):
    split = replay(shop, Rules(keep_order=True))
    assert split.trainings == (32, 34, 36, 38)
    assert split.questions.tolist() == split.known.tolist() == [34, 36, 37, 38]
    assert replay(shop, Rules(keep_order=True, repeats=True)).questions.tolist() == [32, 34, 36, 37, 38]
    assert replay(shop, Rules(keep_order=True, questions=2)).questions.tolist() == [34, 37]
    assert {label: member.nonzero()[0].tolist() for label, member in slices(split).items()} == {
        "new users": [1],
        "known users": [0, 2, 3],
        "first of a visit": [1, 3],
        "later in a visit": [0, 2],
        "items with no events": [2],
    }


def test_a_summary_by_hand(shop):
    split = replay(shop, Rules(keep_order=True))
    assert best_sellers(split).tolist() == list(range(10))
    mine, other = np.full((2, 4, 20), -1)
    mine[0, 0], mine[1, :3], mine[3, 15] = 1, [14, 15, 2], split.targets[3]
    other[0, 0] = 1
    retrieved = {"a": np.array([1, 1, 0, 0], bool), "b": np.array([0, 1, 0, 1], bool)}
    results = {"mine": Answers(mine, retrieved, 40, [0.002]), "other": Answers(other, seconds=[0.001])}
    figures = summarise(split, results, ["other"])["mine"]
    assert [figures[key] for key in ("ndcg@10", "hr@10", "recall@20")] == [1.5 / 4, 0.5, 0.75]
    assert (figures["coverage"], figures["best_seller_share"]) == (4 / 17, 0.5)
    assert figures["versus"]["other"]["ndcg@10"] == 0.5 / 4
    assert figures["slices"]["new users"]["ndcg@10"] == 0.5
    assert figures["slices"]["items with no events"]["hr@10"] == 0
    assert figures["sources"]["a"] == {"retrieved": 0.5, "alone": 0.25}
    assert (figures["candidate_recall"], figures["candidates_per_list"]) == (0.75, 10)


def test_equal_times_are_shuffled_by_the_seed_and_no_times_keep_their_order():
    events = events_of([range(20), range(20)])
    given = [(event["user"], event["item"]) for event in events]
    log = log_of([event | {"time": T0 - (event["user"] == "u1")} for event in events])
    first, same, other = (pairs(replay(log, Rules(seed))) for seed in (1, 1, 2))
    assert first == same != other
    assert sorted(first[:20]) == sorted(given[20:])
    assert pairs(replay(log, Rules(keep_order=True))) == given[20:] + given[:20]
    assert pairs(replay(log_of(events), Rules())) == given
    assert pairs(replay(log_of([*events, at(0, "timed", "x")]), Rules())) == [("timed", "x"), *given]


def test_leave_one_out_holds_out_each_last_item_and_interleaves_the_rest():
    events = events_of([range(9), [5, 4, 3, 2], [7]])
    events.append({"user": "u1", "item": "2", "type": "purchase"})  # would give the held-out view away
    split = leave_one_out(log_of(events), Rules())
    assert pairs(split, split.questions) == [("u0", "8"), ("u1", "2"), ("u2", "7")]
    assert split.trainings == (11,) and set(split.known) == {11}
    known = pairs(split, slice(11))
    assert [item for user, item in known if user == "u1"] == ["5", "4", "3"]
    assert sorted(known[-2:]) == [("u0", "7"), ("u1", "3")]


@pytest.mark.parametrize("protocol", [replay, leave_one_out])
def test_a_log_too_small_is_refused(protocol):
    with pytest.raises(FreshrecError, match="too small"):
        protocol(log_of(random_events(0, count=9)), Rules())


def test_a_log_with_nothing_to_ask_is_refused():
    with pytest.raises(FreshrecError, match="--repeats"):
        replay(log_of([at(k, "u", str(k % 12)) for k in range(50)]), Rules())


@pytest.mark.parametrize("model", ["related", "als", "default"])
def test_changing_the_events_from_a_question_on_leaves_its_answer_the_same(model, always_promoted):
    events = tastes(0, users=270)
    cut = len(events) * 83 // 100
    changed = [*events[:cut], events[cut] | {"item": "unheard of"}]
    changed += [event | {"user": f"x{k % 9}", "item": f"y{k}"} for k, event in enumerate(events[cut + 1 :])]
    answers = []
    for each in (events, changed):
        split = replay(log_of(each), Rules())
        count = int(np.searchsorted(split.questions, cut)) + 1
        asked = {name: getattr(split, name)[:count] for name in ("questions", "known", "times")}
        answers.append(lists_of(replace(split, **asked), model))
    assert answers[0] == answers[1]
    assert len(answers[0]) > 50 and len(answers[0][-1]) == 20


def test_on_shuffled_item_labels_the_score_falls_to_that_of_popularity(always_promoted):
    events = tastes(1)
    labels = np.random.default_rng(0).permutation([event["item"] for event in events]).tolist()
    shuffled = [event | {"item": item} for event, item in zip(events, labels, strict=True)]
    gains = []
    for each in (events, shuffled):
        split = replace(replay(log_of(each), Rules()), trainings=(len(each) * 4 // 5,))
        gains.append(Comparison(SMALL, ["default"]).run(split)["default"]["versus"]["popular"])
    assert gains[0]["intervals"]["ndcg@10"][0] > 0.2
    assert gains[1]["intervals"]["ndcg@10"][0] < 0 and abs(gains[1]["ndcg@10"]) < 0.04


def test_a_sweep_trains_once_for_all_its_sizes(monkeypatch, always_promoted):
    calls, train = [], systems.train
    monkeypatch.setattr(systems, "train", lambda *given: calls.append(given) or train(*given))
    split = leave_one_out(log_of(tastes(2, users=100)), Rules())
    figures = Comparison(SMALL, ["default"], [20, SMALL.candidates]).run(split)["default"]
    few, usual = figures["sweep"]
    assert len(calls) == 1
    assert few["candidates_per_list"] < usual["candidates_per_list"]
    assert usual["ndcg@10"] == figures["ndcg@10"]
    assert figures["recall@20"] <= figures["candidate_recall"]


def test_a_failed_training_is_reported_and_the_run_goes_on(monkeypatch):
    def diverge(*_):
        raise FreshrecError("als diverged")

    monkeypatch.setattr(systems, "train", diverge)
    figures = Comparison(SMALL, ["default"]).run(replay(log_of(tastes(3, users=100)), Rules()))["default"]
    assert [training["error"] for training in figures["trainings"]] == ["als diverged"] * 4
    assert figures["ndcg@10"] > 0


def test_own_items_are_listed_only_with_repeats_and_expired_ones_never():
    log = log_of(random_events(0), [{"item": "0", "expires": T0}])
    for repeats in (False, True):
        split = replay(log, Rules(repeats=repeats))
        lists, rows = lists_of(split, "related"), pairs(split)
        own = [
            (rows[k][0], item) in rows[:k]
            for k, items in zip(split.questions, lists, strict=True)
            for item in items
        ]
        assert any(own) == repeats
        assert not any("0" in items for items in lists)
