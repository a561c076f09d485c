"""The ranker, its rows, and the gate."""

import numpy as np
import pytest

from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.errors import FreshrecError
from recsys.models.queries import user_queries
from recsys.pipeline.ranker import Ranker, best_opinions, inputs
from recsys.records.lists import ListQuery
from recsys.registry import MODELS, RANKER, Spec
from recsys.training import fits, ranker, run
from recsys.training.apart import Apart
from recsys.training.replay import Replay
from recsys.training.rows import RowCollector
from tests.support import ARRIVAL, T0, batch, names, patterned_events, state_of, stored_and_read

EVENTS = patterned_events(3000)


@pytest.fixture(scope="module")
def outcome():
    return run.train(state_of(EVENTS), None)


def rows_of(events, start, stop):
    replay, collector = Replay(state_of(events)), RowCollector()
    collector.add(Engine(replay.state), replay.questions(start, stop, 1000))
    return collector


def test_the_ranker_learns_what_the_blend_cannot_and_survives_storing(outcome):
    gate = outcome.report["gate"]
    assert outcome.promoted and gate["ndcg@10"]["new"] > gate["ndcg@10"]["serving"]
    engine = Engine(state_of(EVENTS, [{"user": "me", "item": "p14", "time": EVENTS[-1]["time"]}]))
    engine.use("m", stored_and_read(outcome.model))
    entries = engine.answer(ListQuery(kind="recommendations", user="me"), ARRIVAL).items
    assert names(entries)[0] == "p15" and entries[0].score > 0.8


def test_numpy_scores_as_keras_does(monkeypatch):
    networks, fit = [], ranker._fit
    monkeypatch.setattr(ranker, "_fit", lambda *given: networks.append(fit(*given)) or networks[0])
    collector = rows_of(EVENTS, 2500, 2900)
    arrays = ranker.train_ranker(*collector.names, collector.rows, None)
    engine = Engine(state := state_of(EVENTS))
    queries = user_queries(state, np.arange(9), engine.available(0))
    found, _ = engine.pipeline.retrieve(state, queries)
    features = engine.pipeline.features(state, queries, found)
    raw = np.array([*features.opinions.values(), *features.context.values()])
    best = best_opinions(raw[: len(features.opinions)], found.items, found.own)
    values = np.hstack([inputs(raw[:, b].copy(), best[:, b], arrays["scaling"]) for b in range(9)])
    logits = np.array(networks[0](values.T), float)[:, 0].reshape(9, -1)
    odds = np.exp(logits - logits.max(1, keepdims=True)) * (found.items >= 0)
    assert Ranker(arrays).score(features, found) == pytest.approx(odds / odds.sum(1, keepdims=True), abs=1e-4)


def test_a_ranker_goes_on_from_one_that_reads_the_same_features():
    collector = rows_of(EVENTS, 2500, 2900)

    def weights(previous):
        return ranker.train_ranker(*collector.names, collector.rows.copy(), previous)["weights0"].ravel()

    cold = ranker.train_ranker(*collector.names, collector.rows.copy(), None)
    other = cold | {"weights0": np.random.default_rng(0).normal(0, 0.1, cold["weights0"].shape).astype("f4")}
    assert np.corrcoef(weights(other), other["weights0"].ravel())[0, 1] > 0.5
    of_format_2 = {name: array for name, array in other.items() if name != "slope"}
    for unlike in (other | {"context": other["context"][1:]}, of_format_2):
        assert (weights(unlike) == cold["weights0"].ravel()).all()


def test_a_ranker_stored_with_no_slope_has_relu_units():
    engine, rng = Engine(state := state_of(EVENTS)), np.random.default_rng(0)
    queries = user_queries(state, np.arange(1), engine.available(0))
    found, _ = engine.pipeline.retrieve(state, queries)
    features = engine.pipeline.features(state, queries, found)
    arrays = {"opinions": np.array(["popular"]), "context": np.array(["choices"])}
    arrays["scaling"] = np.array([[1, 5, 1], [1, 5, 1]], "f4")
    for k, shape in enumerate([(3, 6), (6, 4), (4, 1)]):
        arrays[f"weights{k}"], arrays[f"biases{k}"] = (
            rng.standard_normal(s, "f4") for s in (shape, shape[1])
        )
    raw = np.array([features.opinions["popular"], features.context["choices"]])
    best = best_opinions(raw[:1], found.items, found.own)
    values = inputs(raw[:, 0], best[:, 0], arrays["scaling"]).T
    for k in range(2):
        values = np.maximum(values @ arrays[f"weights{k}"] + arrays[f"biases{k}"], 0)
    odds = np.exp(values @ arrays["weights2"]).T
    assert odds.std() > 0 and Ranker(arrays).score(features, found) == pytest.approx(
        odds / odds.sum(), rel=1e-3
    )


def test_a_row_holds_only_what_was_known_before_its_event():
    other_future = [event | {"item": EVENTS[k % 50]["item"]} for k, event in enumerate(EVENTS[2100:])]
    rows, others = rows_of(EVENTS, 2000, 2100), rows_of(EVENTS[:2100] + other_future, 2000, 2100)
    assert len(rows.rows) > 50
    np.testing.assert_array_equal([row.raw for row in rows.rows], [row.raw for row in others.rows])


def test_no_fit_behind_the_rows_or_the_gate_has_seen_their_events(outcome, monkeypatch):
    fit, add, answers, asked = fits.fit, RowCollector.add, run.answers, []

    def spy_fit(state, names, config, start):
        if "two-tower" in names:  # it is warm, but not from the future
            assert start["two-tower"]["events"] <= len(state.log.events)
        return fit(state, names, config, start)

    def spied(engine, questions):
        fitted = int(engine._scorers["two-tower"]._arrays["events"])
        for question in questions:
            asked.append((fitted, len(engine.state.log.events)))
            yield question

    monkeypatch.setattr(fits, "fit", spy_fit)
    monkeypatch.setattr(RowCollector, "add", lambda self, engine, qs: add(self, engine, spied(engine, qs)))
    monkeypatch.setattr(run, "answers", lambda engine, qs: answers(engine, spied(engine, qs)))
    run.train(state_of(patterned_events(3050)), outcome.model)
    assert len({fitted for fitted, _ in asked}) == 4
    assert all(fitted <= place for fitted, place in asked)


def test_rows_from_a_second_process_give_the_same_model(outcome, monkeypatch):
    calls, call = [], Apart.collect_rows
    monkeypatch.setattr(run, "_APART_QUESTIONS", 1)
    monkeypatch.setattr(run, "usable_cores", lambda: 2)
    monkeypatch.setattr(Apart, "collect_rows", lambda *given: calls.append(1) or call(*given))
    assert run.train(state_of(EVENTS), None).model.encode()[0] == outcome.model.encode()[0]
    assert calls == [1]


def test_a_second_process_that_dies_fails_the_run_with_its_code():
    with Apart(Replay(state_of(EVENTS))) as apart, pytest.raises(FreshrecError, match="ended with code -9"):
        apart._process.kill()
        apart.collect_rows(EngineConfig(), {}, 2_000, 2_100)


def test_repeat_purchases_are_questions_and_a_purchase_outweighs_a_view():
    kinds = ["view", "view", "purchase", "impression"]
    replay = Replay(
        state_of([{"user": 1, "item": 1, "type": kind, "time": T0 + k} for k, kind in enumerate(kinds)])
    )
    view, purchase = replay.questions(0, 4, 10)
    assert (view.is_repeat, purchase.is_repeat) == (False, True) and purchase.weight > view.weight


@pytest.mark.parametrize("against_a_model", [False, True])
def test_a_worse_model_is_not_promoted(outcome, monkeypatch, against_a_model):
    upside_down = outcome.model.parts[RANKER] | {"weights2": -outcome.model.parts[RANKER]["weights2"]}
    monkeypatch.setattr(run, "train_ranker", lambda *_: upside_down)
    assert not run.train(state_of(EVENTS), outcome.model if against_a_model else None).promoted


def test_a_diverged_fit_is_an_error(monkeypatch):
    diverge = Spec(MODELS["als"].build, MODELS["als"].defaults, lambda *_: {"items": np.full((1, 1), np.nan)})
    monkeypatch.setitem(MODELS, "als", diverge)
    with pytest.raises(FreshrecError, match="als diverged"):
        run.train(state_of(EVENTS), None)


@pytest.mark.parametrize("count", [1, 10])
def test_a_few_events_harm_nothing(count):
    state = state_of(EVENTS[:count])
    engine, outcome = Engine(state), run.train(state, None)
    assert RANKER not in outcome.model.parts
    engine.use("m", outcome.model)
    state.apply([batch([*EVENTS, {"user": "me", "item": "p14"}])])
    assert names(engine.answer(ListQuery(kind="recommendations", user="me"), ARRIVAL).items)[0] == "p15"


def test_one_model_can_be_the_whole_of_what_is_served():
    state = state_of(EVENTS, [{"user": "me", "item": "p14"}])
    entries = Engine(state, EngineConfig(model="next")).answer(
        ListQuery(kind="recommendations", user="me", n=6), 0
    )
    assert names(entries.items)[:4] == ["p15", "p16", "p17", "p18"]
    assert [entry.source for entry in entries.items] == ["next"] * 4 + ["trending"] * 2
