"""The filter stage's property, on published and exact answers alike, and the arithmetic of experiments."""

import asyncio
import random
import tempfile
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.config import EngineConfig
from recsys.records.entries import Batch, Expiry
from recsys.records.lists import list_query
from recsys.records.values import HOUR, now
from recsys.state.export import user_profile
from recsys.state.retention import advance
from recsys.state.snapshot import Snapshot
from recsys.state.state import State
from serving.lookup.lists import Lists
from serving.lookup.reader import Reader
from serving.stores.sqlite import SqliteStore
from tests.streams.test_publisher import Rig
from tests.support import ARRIVAL, batch, names

RULES = {
    "pins": [{"item": "a", "position": 1}, {"item": "b", "position": 3}],
    "explore": [2],
    "boosts": [{"where": "price>1", "factor": 9}],
}
PLACEMENTS = {
    "busy": RULES,
    "lenient": RULES
    | {"hide_hours": {"purchase": "forever"}, "per_category": 2, "sources": ["next", "bought"]},
    "test": {"variants": {"one": {}, "two": {}}},
}
CONFIG = msgspec.convert({"placements": PLACEMENTS}, EngineConfig)
ids, people = st.sampled_from("abcdefghij"), st.sampled_from("uvw")
events = st.fixed_dictionaries(
    {
        "user": people,
        "item": ids,
        "type": st.sampled_from(["view", "view", "purchase", "dislike", "impression"]),
    }
)
changes = st.fixed_dictionaries(
    {"item": ids},
    optional={
        "available": st.booleans(),
        "expires": st.sampled_from([1, 4e9]),
        "group": st.sampled_from("xy"),
        "price": st.integers(0, 3),
        "categories": st.sampled_from("pq"),
    },
)
calls = st.fixed_dictionaries(
    {"user": people, "n": st.integers(1, 10), "exclude": st.lists(ids, max_size=2)},
    optional={
        "where": st.just("price<2"),
        "category": st.just("p"),
        "placement": st.sampled_from(["busy", "lenient"]),
    },
)
SHAPES = [
    ("recommendations", {}),
    ("recommendations", {"repeats": True}),
    ("recommendations", {"item": ["c", "d"]}),
    ("recommendations", {"item": ["c"], "by": "bought"}),
    ("recommendations", {"item": ["c", "d"], "user": None}),
    ("candidates", {}),
    ("similar", {"item": ["c"]}),
    ("trending", {}),
]


class NoWorker:
    def is_answered(self, _mailbox):
        return False


@settings(max_examples=60)
@given(st.lists(events, min_size=1, max_size=30), st.lists(changes, max_size=15), calls)
def test_no_list_has_an_unavailable_expired_excluded_disliked_or_duplicate_item(history, catalog, call):
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(SqliteStore(Path(folder)), config=CONFIG)
        rig.apply(history)
        rig.apply(catalog, "items", arrival=now())
        rig.settle()
        items = {name: {} for name in rig.state.items.names}
        for change in catalog:
            items[change["item"]] |= change
        for kind, shape in SHAPES:
            parameters = {name: value for name, value in (call | shape).items() if value is not None}
            disliked = {
                each["item"]
                for each in history
                if (each["user"], each["type"]) == (parameters.get("user"), "dislike")
            }
            allowed = {
                name
                for name, item in items.items()
                if item.get("available", True)
                and item.get("expires") != 1
                and name not in {*disliked, *call["exclude"], *shape.get("item", ())}
                and ("where" not in call or item.get("price", 9) < 2)
                and ("category" not in call or item.get("categories") == "p")
            }
            for is_exact in (True, False):
                shown, cursor = [], {}
                for _ in range(11):
                    query = list_query(kind, parameters | cursor)
                    lookup = Lists(Reader(rig.store), NoWorker()).published
                    answer = (
                        rig.engine.answer(query, now())
                        if is_exact
                        else asyncio.run(lookup(query, rig.engine.placements.resolve(query)))
                    )
                    shown += names(answer.items)
                    if not (cursor := answer.cursor and {"cursor": answer.cursor}):
                        break
                groups = [items[name].get("group", name) for name in shown]
                assert set(shown) <= allowed and len(set(groups)) == len(shown)
                if (
                    is_exact
                    and kind == "trending"
                    and "placement" not in call
                    and call.keys() & {"where", "category"}
                ):
                    assert set(groups) == {items[name].get("group", name) for name in allowed}
        given_items = [*items, "unheard of"]
        ranked = rig.engine.answer(list_query("rank", {"user": call["user"], "item": given_items}), now())
        assert sorted(names(ranked.items)) == sorted(given_items)


def simulate(seed, lift, users=600):
    """Users differ greatly in how often they come and how readily they click."""
    rng, served, clicks = random.Random(seed), [], []
    for user in range(users):
        arm, lists, keenness = (
            f"test.{rng.choice(['one', 'two'])}",
            int(rng.paretovariate(2) * 6),
            rng.betavariate(0.5, 3),
        )
        served.append((str(user), arm, lists))
        for number in range(lists):
            if rng.random() < keenness * (lift if arm == "test.two" else 1):
                clicks.append(
                    {
                        "user": user,
                        "item": "x",
                        "type": rng.choice(["click"] * 4 + ["purchase"]),
                        "request": f"{number}.{arm}",
                    }
                )
    (state := State(CONFIG)).apply([Batch(ARRIVAL, served=served), batch(clicks)])
    return state


def test_an_experiment_finds_the_better_variant_and_seldom_a_winner_between_equals():
    verdicts = [simulate(seed, 2.0, 2000).experiments.report()["test"]["verdicts"] for seed in range(10)]
    assert all({"measure": "click_through", "better": "two", "than": "one"} in each for each in verdicts)
    assert sum(bool(simulate(seed, 1.0).experiments.report()["test"]["verdicts"]) for seed in range(100)) <= 8


def test_an_experiments_counts_follow_snapshots_merges_erasure_and_expiry():
    state = simulate(0, 1.0, 50)
    report = state.experiments.report()
    assert Snapshot.of(state).restore(CONFIG).experiments.report() == report

    def total(name):
        return sum(each[name] for each in state.experiments.report()["test"]["variants"].values())

    lists, gone = total("lists"), sum(user_profile(state, "0")["served"].values())
    state.apply(
        [
            batch([{"merge": 1, "into": 2}, {"erase": 0}], "catalog"),
            Batch(ARRIVAL + 1, served=[("0", "test.one", 1)]),
        ]
    )
    assert total("lists") == lists - gone and user_profile(state, "0") is None
    state = advance(state, [Expiry(ARRIVAL, ARRIVAL + HOUR, 99)])
    assert total("users") == 0


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"where": ["price"]}, "not like price<30"),
        ({"variants": {"a b": {}}}, "letters, digits"),
        ({"pin": []}, "unknown field"),
    ],
)
def test_a_bad_placement_is_refused(rules, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        msgspec.convert({"placements": {"home": rules}}, EngineConfig)
