import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.archive import Damaged, write_archive
from recsys.audit import Audit
from recsys.config import EngineConfig
from recsys.errors import NewerFormat
from recsys.records.entries import Activation
from recsys.records.parsing import BatchBuilder
from recsys.state.export import user_profile
from recsys.state.snapshot import Snapshot
from recsys.state.state import State
from tests.support import ARRIVAL, T0, WORKED_CASE, batch, events_of, random_events, state_of

EVENT = st.fixed_dictionaries(
    {
        "user": st.sampled_from("abcd"),
        "item": st.sampled_from("stuvwxyz"),
        "type": st.sampled_from(
            ["view", "view", "purchase", "refund", "dislike", "impression", "rate", "odd"]
        ),
        "time": st.integers(T0, T0 + 6),
    },
    optional={"rating": st.integers(1, 5)},
)
EVENTS = st.lists(EVENT, max_size=60, unique_by=lambda e: (e["user"], e["item"], e["type"], e["time"]))


def by_name(state):
    """All that must not depend on how the events came."""
    graphs = {
        (label, name): (
            graph.diagonal[i],
            graph.row_sums[i],
            {state.users.name(u) for u in graph.users_of[i]},
        )
        for label, graph in (("all", state.graph), ("purchases", state.purchases))
        for i, name in enumerate(state.items.names)
    }
    users = {name: user_profile(state, name) for name in state.users.names()}
    counts = {(name, each["item"]): each["confidence"] for name in users for each in users[name]["items"]}
    times = {name: [event["time"] for event in profile["events"]] for name, profile in users.items()}
    trends = {
        name: state.trends.overall["fast"][0, i].astype("f4") for i, name in enumerate(state.items.names)
    }
    return graphs, counts, times, trends


def count_of(records, **options):
    events = [{"user": "a", "item": "x", "time": T0 + k} | each for k, each in enumerate(records)]
    state = state_of(events, **options)
    count = sum(each["count"] for each in user_profile(state, "a")["items"])
    assert state.graph.diagonal[0] == (count > 0)
    return count


def test_the_worked_case():
    state = state_of(events_of(WORKED_CASE))
    order = state.items.known(list("01234"))
    assert state.graph.diagonal[order].tolist() == [3, 5, 5, 4, 5]
    assert state.graph.row_sums[order].tolist() == [8, 10, 10, 8, 10]


@settings(max_examples=300)
@given(EVENTS, st.sampled_from([2, 3, 5000]), st.data())
def test_any_batching_order_and_repetition_gives_scipys_counts(events, cap, data):
    retries = data.draw(st.lists(st.sampled_from(events), max_size=20)) if events else []
    sent = data.draw(st.permutations(events + retries))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(sent)), max_size=30)))
    messy = state_of(
        *(sent[a:b] for a, b in zip([0, *cuts], [*cuts, len(sent)], strict=True)), max_items_per_user=cap
    )
    assert len(messy.log.events) == len(events)
    assert Audit(messy).run()["equal"]
    assert by_name(messy) == by_name(
        state_of(sorted(events, key=lambda e: e["time"]), max_items_per_user=cap)
    )


@pytest.mark.parametrize("check", ["diagonal", "row sums", "confidences", "co-occurrence counts"])
def test_the_audit_finds_a_wrong_count(check):
    state = state_of(events_of(WORKED_CASE))
    wrong = {
        "diagonal": state.graph.diagonal,
        "row sums": state.graph.row_sums,
        "confidences": state.confidences._types["weight"],
        "co-occurrence counts": state.graph.items_of[0],
    }
    wrong[check][0] += 1
    report = Audit(state).run()
    assert not report["equal"]
    assert [name for name, result in report["checks"].items() if result["different"]] == [check]


@pytest.mark.parametrize(
    ("records", "count"),
    [
        ([{}, {"type": "cart"}, {"type": "transaction"}], 9),
        ([{"type": "impression"}, {"type": "odd"}], 0),
        ([{"type": "purchase"}, {"type": "refund"}], 0),
        ([{}, {"type": "refund"}], 1),
        ([{"type": "purchase"}, {"type": "purchase"}, {"type": "refund"}], 5),
        ([{"type": "dislike"}, {"type": "purchase"}], 0),
        ([{"rating": 5}], 3),
        ([{"rating": 5}, {"rating": 1}], 0.3),
        (
            [
                {"type": "purchase", "id": "o1"},
                {"type": "purchase", "id": "o1"},
                {"type": "purchase", "id": "o2"},
            ],
            10,
        ),
        ([{"time": None}, {"time": None}], 2),
    ],
)
def test_the_weighted_count(records, count):
    assert count_of(records) == pytest.approx(count)


def test_the_rating_scale_is_a_setting():
    assert count_of([{"rating": 5}], rating_scale=(0, 10)) == pytest.approx(3 * 0.55)


def test_an_event_dated_2099_is_clamped_and_still_known_as_a_retry():
    state, event = State(EngineConfig()), {"user": "a", "item": "x", "time": "2099-01-01"}
    state.apply([batch([event]), batch([event], arrival=ARRIVAL + 5)])
    assert (len(state.log.events), state.clock) == (1, ARRIVAL)


def test_a_bot_enters_pair_counts_with_its_most_recent_items_only():
    events = [{"user": "bot", "item": k, "time": T0 + k} for k in range(12_000)]
    state = state_of(events[:7000], events[7000:])
    assert sorted(state.graph.items_of[0]) == list(range(7000, 12_000))
    assert state.graph.row_sums.sum() == 5000 * 4999


def test_kafka_messages_journaled_twice_count_once():
    def fetch(origin, offsets):
        builder = BatchBuilder("events", ARRIVAL, origin)
        for offset in offsets:
            builder.add_message(b'[{"user": "a", "item": "x"}, {"user": "b", "item": "x"}, 5]', 1, offset)
        return builder.batch

    state = State(EngineConfig())
    state.apply([fetch("t/0", range(3)), fetch("t/0", range(1, 5)), fetch("t/0", range(2))])
    assert (len(state.log.events), state.rejects.total) == (10, 5)
    state.apply([fetch("recreated/0", range(2))])
    assert len(state.log.events) == 14


def test_of_two_trainers_only_the_first_activates_its_model():
    state = State(EngineConfig())
    state.apply([Activation("a", None, {}), Activation("b", None, {}), Activation("c", "a", {})])
    assert state.model == "c"


def saved(state):
    file = io.BytesIO()
    Snapshot.of(state).write(file)
    return file.getvalue()


def restored(content, **options):
    return Snapshot.read(io.BytesIO(content), "test").restore(EngineConfig(**options))


def test_a_snapshot_holds_everything():
    events = [*random_events(1), {"user": "u1", "item": "1", "id": "ö", "request": "r", "rating": 2.1}]
    state = state_of(events, [{"user": "broken"}])
    state.apply([batch([{"item": "1", "available": False}, {"user": "u1", "country": "DE"}], "catalog")])
    copy = restored(saved(state))
    assert by_name(copy) == by_name(state)
    assert user_profile(copy, "u1") == user_profile(state, "u1")
    assert (copy.rejects.total, list(copy.rejects)) == (1, list(state.rejects))
    assert copy.catalog.gone_at[copy.items.find("1")] == ARRIVAL
    copy.apply([batch(events)])
    assert len(copy.log.events) == len(events)


def test_a_weight_given_later_applies_to_what_is_stored():
    state = state_of([{"user": "a", "item": "x", "type": "poke"}])
    assert state.confidences.unknown_types() == {"poke": 1}
    copy = restored(saved(state), weights={"poke": 2})
    assert user_profile(copy, "a")["items"] == [{"item": "x", "count": 2, "confidence": 3}]


def test_a_damaged_snapshot_is_noticed():
    content, noticed = saved(state_of(random_events(2))), 0
    for place in np.linspace(0, len(content) - 2, 200).astype(int):
        try:
            copy = restored(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        except Damaged:
            noticed += 1
        else:  # zip has fields that nothing reads
            assert saved(copy) == content
    assert noticed > 160


def test_a_snapshot_from_a_later_release_is_refused():
    write_archive(file := io.BytesIO(), 99, {}, {})
    with pytest.raises(NewerFormat):
        restored(file.getvalue())
