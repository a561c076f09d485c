"""Erasure, merging and expiry leave what the remaining events alone would have built."""

import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.audit import Audit
from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.records.entries import Expiry
from recsys.records.lists import ListQuery
from recsys.records.parsing import BatchBuilder
from recsys.records.values import HOUR, SECOND
from recsys.state.export import export_pages, user_profile
from recsys.state.retention import advance
from recsys.state.snapshot import Snapshot
from recsys.state.state import State
from recsys.training.run import train
from tests.support import ARRIVAL, T0, batch, random_events, scores, state_of

users = st.sampled_from("abcde")
events = st.fixed_dictionaries(
    {"user": users, "item": st.sampled_from("vwxyz"), "time": st.integers(0, 3_000_000).map(T0.__add__)},
    optional={
        "type": st.sampled_from(["purchase", "refund", "dislike", "impression"]),
        "rating": st.integers(1, 5),
    },
)
steps = st.one_of(
    events, events, events, st.builds(dict, erase=users), st.builds(dict, merge=users, into=users)
)


def change(state, *records, arrival=ARRIVAL):
    return state.apply([batch(records, "catalog", arrival)])


def saved(state):
    Snapshot.of(state).write(file := io.BytesIO())
    return file


def restored(state):
    return Snapshot.read(saved(state), "test").restore(state.config)


def view(state):
    """All that answers are made of, by id."""
    items = state.items.known(
        [
            name
            for name in "vwxyz"
            if state.items.find(name) >= 0 and len(state.histories.of_item[state.items.find(name)])
        ]
    )
    profiles = {name: user_profile(state, name) for name in filter(None, state.users.names())}
    return {
        "users": {
            name: sorted((each["item"], round(each["count"], 9)) for each in p["items"])
            for name, p in profiles.items()
        },
        "events": {name: sorted(map(json.dumps, p["events"])) for name, p in profiles.items()},
        "sums": state.graph.row_sums[items].tolist() + state.purchases.diagonal[items].tolist(),
        "timelines": [
            sorted(state.users.name(user) for user in state.log.events["user"][state.histories.of_item[item]])
            for item in items
        ],
        "ratings": state.confidences.item_ratings[items].tolist(),
        "trends": pytest.approx(
            [state.trends.overall[speed][0, item] for speed in ("fast", "usual", "never") for item in items],
            abs=1e-3,
        ),
    }


@given(st.lists(steps, max_size=40), st.sampled_from([2, 100]), st.booleans())
def test_any_erasures_and_merges_leave_the_counts_of_the_remaining_events(records, cap, at_once):
    left, accounts, erased = [], {}, set()
    for record in records:
        if "erase" in record:
            account = accounts.get(record["erase"], record["erase"])
            erased |= {account} | {alias for alias, root in accounts.items() if root == account}
            accounts = {alias: root for alias, root in accounts.items() if root != account}
        elif "merge" in record:
            guest, account = record["merge"], accounts.get(record["into"], record["into"])
            if guest not in accounts and guest != account and not erased & {guest, record["into"]}:
                accounts = {alias: account if root == guest else root for alias, root in accounts.items()} | {
                    guest: account
                }
        else:
            left.append(record)
    # Two events that differ only in their rating are a retry, and which stands depends on the order.
    if len({(e["item"], e["time"]) for e in left}) < len(left):
        return
    left = [e | {"user": accounts.get(e["user"], e["user"])} for e in left if e["user"] not in erased]
    state, batches = (
        state_of(max_items_per_user=cap),
        [batch([r], "events" if "item" in r else "catalog") for r in records],
    )
    for entries in [batches] if at_once else [[each] for each in batches]:
        state.apply(entries)
    expected = view(state_of(left, max_items_per_user=cap))
    for each in (state, restored(state)):
        assert Audit(each).run()["equal"] and each.log.held == len(left)
        assert view(each) | {"trends": view(each)["trends"].expected} == expected


def test_an_erased_user_does_not_return_through_a_backlog_or_an_old_export():
    old = [{"user": name, "item": "x", "time": T0} for name in ("ann-7", "guest-7")]
    state = state_of(old)
    change(
        state, {"merge": "guest-7", "into": "ann-7"}, {"user": "ann-7", "city": "Lund"}, {"erase": "guest-7"}
    )
    state, later = restored(state), ARRIVAL + HOUR
    imports = [
        batch(
            [*old, {"user": "ann-7", "item": "y"}, {"user": "ann-7", "item": "z", "time": "2099-01-01"}],
            arrival=later,
        )
    ]
    imports += [
        batch([{"user": "ann-7", "city": "Lund"}, {"merge": "guest-7", "into": "ann-7"}], "catalog", later)
    ]
    for each in imports:
        each.imported = True
    backlog = BatchBuilder("events", later, "topic/0")
    backlog.add_message(b'{"user": "ann-7", "item": "x", "id": "order-1"}', ARRIVAL - SECOND, 0)
    backlog.add_message(b'{"user": "ann\\u002d7"}', ARRIVAL - SECOND, 1)
    state.apply([*imports, backlog.batch])
    assert (state.log.held, state.rejects.total, user_profile(state, "ann-7")) == (0, 1, None)
    assert not any(trace in saved(state).getvalue() for trace in (b"ann", b"guest-7", b"Lund", b"order-1"))
    state.apply([batch([{"user": "ann-7", "item": "new"}], arrival=later)])
    assert [event["item"] for event in user_profile(state, "ann-7")["events"]] == ["new"]


def test_an_erasure_takes_only_the_rejects_that_name_the_user():
    state = state_of([{"user": 1}, {"user": "1", "item": ""}, {"user": 11}, {"user": "u-1"}])
    change(state, {"erase": 1})
    assert [json.loads(reject.record)["user"] for reject in state.rejects] == [11, "u-1"]


def test_late_guest_events_reach_the_account_and_merge_cycles_end():
    state = state_of([{"user": name, "item": name} for name in "abc"])
    change(state, {"user": "a", "city": "Lund", "age": 1}, {"user": "c", "age": 2})
    change(state, *({"merge": guest, "into": into} for guest, into in ("ab", "bc", "ca", "ad")))
    state.apply([batch([{"user": "a", "item": "late"}])])
    profile = user_profile(state, "a")
    assert (profile["user"], sorted(profile["aliases"]), len(profile["events"])) == ("c", ["a", "b"], 4)
    assert profile["attributes"] == {"city": "Lund", "age": 2} and user_profile(state, "d") is None


def test_cached_rows_forget_an_erased_user_at_once():
    state = state_of(
        [{"user": k, "item": item} for k in range(99) for item in "xy"], [{"user": "me", "item": "x"}]
    )
    state.apply([batch([{"user": "ann", "item": item} for item in ("x", "secret")])])
    engine, me = Engine(state), state.users.known(["me"])
    assert state.items.find("secret") in engine.rank(me, engine.available(0), 0.1).items
    change(state, {"erase": "ann"})
    assert state.items.find("secret") not in engine.rank(me, engine.available(0), 0.1).items


def test_numbers_do_not_drift_between_a_model_and_a_rebuilt_state():
    ratings = [event | {"rating": int(event["user"][1:]) % 5} for event in random_events(0)]
    state = state_of(ratings, model="mf")
    model = train(state, None).model

    def listed(state, user):
        (engine := Engine(state)).use("m", model)
        return scores(engine.answer(ListQuery(kind="recommendations", user=user), ARRIVAL).items)

    first, last = state.users.names()[0], state.users.names()[-1]
    before = listed(state, last)
    change(state, {"erase": first})
    state = restored(state)
    state.apply(
        [batch([{"user": name, "item": "0"} for name in (first, "newcomer")], arrival=ARRIVAL + HOUR)]
    )
    assert listed(state, last) == before
    assert listed(state, first) == listed(state, "newcomer") != before


def test_expiry_goes_by_arrival_caps_each_user_and_keeps_a_dislike():
    old, day = ARRIVAL - 240 * HOUR, 24 * HOUR
    entries = [
        batch(
            [
                {"user": "left", "item": "x"},
                {"user": "ann", "item": "x"},
                {"user": "ann", "item": "y", "type": "dislike"},
            ],
            arrival=old,
        ),
        batch([{"user": "left", "city": "Lund"}], "users", old),
        batch(
            [
                {"user": "ann", "item": "z", "time": 1e9},
                *({"user": "bot", "item": k, "time": T0 - k} for k in range(9)),
            ]
        ),
        Expiry(ARRIVAL, ARRIVAL - day, 3),
    ]
    state = advance(State(EngineConfig()), entries)
    held = {
        name: sorted(event["item"] for event in user_profile(state, name)["events"])
        for name in state.users.names()
    }
    assert held == {"ann": ["y", "z"], "bot": ["0", "1", "2"]}
    assert state.expired == 8 and Audit(state).run()["equal"]


def test_a_soak_of_ever_new_users_levels_off():
    state, sizes = State(EngineConfig()), []
    for day in range(40):
        time = ARRIVAL + day * 24 * HOUR
        visits = [{"user": f"{day}-{k}", "item": k % 50, "id": f"{day:02}-{k}"} for k in range(300)]
        guests = [{"user": f"{day}-{k}", "city": "Lund"} for k in range(300)]
        state = advance(
            state,
            [batch(visits, arrival=time), batch(guests, "users", time), Expiry(time, time - 100 * HOUR, 99)],
        )
        sizes.append(
            (
                len(state.users),
                len(state.log.events),
                state.log.pair_count,
                len(state.notes.texts.arrays()[0]),
            )
        )
    assert set(sizes[5:]) == {sizes[-1]} and sizes[-1][0] == 1500


def test_an_export_restores_every_event_and_adds_none_where_it_came_from():
    records = [{"user": "a", "item": "x"}] * 40 + [
        {"user": "a", "item": "y", "time": "2099-01-01", "rating": 0.1}
    ]
    state = state_of(records, records[:3], [{"user": "b", "item": "x", "id": "1", "request": "r"}])
    exported = [
        json.loads(line) for part, page in export_pages(Snapshot.of(state)) for line in page.splitlines()
    ]
    assert state_of(exported).log.held == 45
    for same in (state, restored(state)):
        same.apply([batch(exported)])
        assert same.log.held == 45


def test_attributes_cannot_grow_without_bound():
    state = state_of()
    change(state, *({"item": "x", f"field{k}": "z" * 60_000} for k in range(6)))
    assert (len(state.catalog.items[0]), state.rejects.total) == (4, 2)
    assert "256 KiB" in state.rejects.latest(1)[0].reason
