import doctest
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from freshrec import FreshrecError, Recommender, recommender
from tests.support import T0, WORKED_CASE, events_of, names, patterned_events, random_events, scores


@pytest.fixture
def model():
    model = Recommender()
    model.add_events(random_events(5, 3000, 300, 700))
    return model


def test_the_docstring_runs():
    assert doctest.testmod(recommender) == (0, 3)


def test_the_client_and_the_lookup_service_import_nothing_heavy():
    code = "import sys, serving.http.app; from freshrec import Client; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "numba", "tensorflow"} & set(loaded.split())


def test_the_worked_case():
    model = Recommender()
    model.add_events(events_of(WORKED_CASE))
    assert scores(model.similar(2, by="probability")) == {"4": 0.4, "0": 0.2, "1": 0.2, "3": 0.2}
    assert scores(model.similar(2, by="count")) == {"4": 4, "0": 2, "1": 2, "3": 2}


def test_an_empty_model_has_nothing_to_say_or_to_learn():
    model = Recommender()
    assert model.recommend("a") == model.similar("x") == model.trending() == []
    with pytest.raises(FreshrecError, match="no interactions"):
        model.train()


def test_an_unknown_user_gets_what_is_trending(model):
    assert model.recommend("nobody") == model.trending()
    assert {entry.source for entry in model.recommend("nobody")} == {"trending"}
    assert model.similar("nothing") == []


def test_own_items_come_only_with_repeats_and_disliked_ones_never(model):
    first, second = names(model.recommend("u1", 2))
    model.add_events([{"user": "u1", "item": first}, {"user": "u1", "item": second, "type": "dislike"}])
    assert not {first, second} & set(names(model.recommend("u1", 1000)))
    assert {first, second} & set(names(model.recommend("u1", 1000, repeats=True))) == {first}


def test_a_long_list_and_a_narrow_filter_are_filled(model):
    assert len(set(names(model.recommend("u1", 600)))) == 600
    rare = names(model.trending(1000))[-3:]
    model.add_items([{"item": item, "categories": ["rare"]} for item in rare])
    model.add_events({"user": "new", "item": "0"})
    assert set(names(model.recommend("new", category="rare"))) == set(rare)
    model.add_items([{"item": rare[0], "available": False}, {"item": rare[1], "expires": "2020-01-01"}])
    assert names(model.recommend("new", category="rare")) == rare[2:]
    assert model.recommend("new", category="rare", exclude=rare[2]) == []


def test_a_baskets_latest_item_counts_most():
    model = Recommender()
    model.add_events(events_of([["tea", "milk"], ["bike", "lock"]] * 3))
    assert names(model.recommend(items=["tea", "bike"])) == ["lock", "milk"]
    assert names(model.recommend(items=["bike", "tea"])) == ["milk", "lock"]


def test_a_log_from_years_ago_still_ranks_after_todays_first_event():
    model = Recommender()
    model.add_events(events_of([["b"], ["a"], ["a"]], time="2011-01-01"))
    model.add_events({"user": "x", "item": "today"})
    assert names(model.trending()) == ["today", "a", "b"]


def test_a_new_item_is_recommended_from_its_attributes_before_and_after_training():
    model = Recommender()
    model.add_items([{"item": f"p{k}", "brand": f"brand {k // 10}"} for k in range(60)])
    model.add_events(patterned_events(1500))
    model.add_events([{"user": "fan", "item": f"p{k}", "time": T0} for k in (20, 21, 22)])
    for name in ("early", "late"):
        model.add_items({"item": name, "brand": "brand 2", "categories": name})
        assert name in names(model.recommend("fan", 70))
        assert set(names(model.similar(name, "content", 5))) <= {"early", *(f"p{k}" for k in range(20, 30))}
        assert model.train()["model"]
    assert len(model.similar("p20", "factors")) == 10


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_data_frame_is_read_like_dicts(frame):
    times = np.array([T0, T0 + 1, T0 + 1]).astype("datetime64[s]").astype("datetime64[us]")
    model = Recommender()
    model.add_events(
        frame({"user": [1.0, 1.0, 1.0], "item": [7, 8, 8], "time": times, "rating": [4.0, None, None]})
    )
    assert model.similar(7, by="count") == model.similar("7", by="count")
    assert scores(model.trending()) == pytest.approx({"7": 3, "8": 1}, rel=1e-3)


def test_mistakes_are_named():
    model = Recommender()
    with pytest.warns(
        UserWarning, match="1 of 2 events were rejected; the first, at index 1: item is missing"
    ):
        model.add_events([{"user": 1, "item": 1}, {"user": 1}])
    with pytest.warns(UserWarning, match="unknown event type 'poke'"):
        model.add_events({"user": 1, "item": 1, "type": "poke"})
    with pytest.raises(FreshrecError, match="read_events"):
        model.add_events("log.csv")
    with pytest.raises(FreshrecError, match="by must be one of"):
        model.similar(1, by="magic")
    with pytest.raises(FreshrecError, match="unknown field `neighbors`"):
        Recommender(models={"related": {"neighbors": 5}})
