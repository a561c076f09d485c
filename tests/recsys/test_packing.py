"""Each packed structure does what the plain Python one would."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.audit import Audit
from recsys.models.packed import packed
from recsys.models.products import mix_rows
from recsys.models.queries import user_queries
from recsys.models.related import Related, RelatedConfig
from recsys.state.arrays import Ragged
from recsys.state.events import EVENT, EVENT_ID, OPTIONAL, STATED_TIME
from recsys.state.log import EventLog
from recsys.state.snapshot import Snapshot
from recsys.state.texts import Texts
from recsys.state.users import Users
from tests.support import T0, batch, random_events, state_of

NAMES = st.text("aé😀\0", min_size=1, max_size=5)


@given(st.lists(st.tuples(st.lists(NAMES, max_size=40), NAMES), max_size=8))
def test_users_are_numbered_as_by_a_dict(steps):
    users, numbers, names = Users(Texts(), np.zeros(1, np.int64)), {}, []
    for added, erased in steps:
        for name in added:
            if name not in numbers:
                numbers[name] = len(names)
                names.append(name)
        assert users.add(added).tolist() == [numbers[name] for name in added]
        assert users.find(erased) == numbers.get(erased, -1)
        if erased in numbers:
            users.forget(numbers[erased])
            names[numbers.pop(erased)] = ""
    assert users.names() == names
    assert users.numbers([*numbers, "", "\ud800"]).tolist() == [*numbers.values(), -1, -1]


@pytest.mark.parametrize("serials", [[0], [5], [0, 1, 2], [3, 4, 9], [0, 4, 5, 6, 8, 9, 10]])
def test_serials_go_on_from_those_restored(serials):
    texts = Texts()
    texts.extend([b"%d" % k for k in serials[:-1]])
    users = Users(texts, np.array(serials))
    users.add(["new", "newer"])
    assert users.serials(np.arange(-1, len(users))).tolist() == [-1, *serials, serials[-1] + 1]


@pytest.mark.parametrize("seed", range(4))
def test_the_log_keeps_what_a_dict_would_as_its_columns_begin_and_its_tables_grow(seed):
    rng, log, kept, firsts = np.random.default_rng(seed), EventLog(), {}, {}
    begins = dict(zip(("type", *OPTIONAL), rng.integers(1, 20, 5), strict=True))
    for step in range(24):
        rows = np.zeros(rng.integers(1, 40 * step + 2), EVENT)
        for name, most in {"user": 40, "item": 30, "time": 3, "type": 2, "arrived": 2}.items():
            rows[name] = rng.integers(most, size=len(rows))
        rows["stamp"], rows["rating"], rows["note"], rows["basis"] = rows["time"], np.nan, -1, STATED_TIME
        for name, value in {"type": 256, "stamp": 1, "rating": 2.5, "note": 7, "basis": EVENT_ID}.items():
            rows[name][(step >= begins[name]) & (rng.random(len(rows)) < 0.3)] = value
        new = []
        for k, row in enumerate(rows):
            if (key := row[["user", "item", "type", "stamp", "basis"]].item()) not in kept:
                firsts.setdefault(key[:2], len(kept))
                kept[key] = row
                new.append(k)
        assert log.add(rows).tolist() == new
        assert not any(len(log.events.columns[name]) for name in OPTIONAL if step < begins[name])
    expected = np.array(list(kept.values()), EVENT)
    for name in EVENT.names:
        np.testing.assert_array_equal(log.events[name], expected[name])
        np.testing.assert_array_equal(log.events[::-3][name], expected[::-3][name])
    assert log.pairs().tolist() == list(firsts.values())
    assert log.pair_of(np.arange(len(kept))).tolist() == [firsts[key[:2]] for key in kept]
    assert log.find_pairs(*np.array([*firsts, (40, 0)], np.int32).T.copy()).tolist() == [*firsts.values(), -1]


def test_more_types_than_a_byte_holds_are_counted_and_stored():
    events = [{"user": k % 5, "item": k % 7, "type": f"kind{k}", "time": T0} for k in range(300)]
    state = state_of(events[:200], events, weights={"kind299": 2})
    Snapshot.of(state).write(file := io.BytesIO())
    for each in (state, Snapshot.read(file, "test").restore(state.config)):
        assert (each.log.held, len(each.confidences.unknown_types())) == (300, 299)
        assert each.graph.diagonal.sum() == 1 and Audit(each).run()["equal"]


@given(st.lists(st.tuples(st.lists(st.integers(0, 5), max_size=30), st.booleans()), max_size=12))
def test_ragged_rows_are_lists_whenever_they_are_tightened(steps):
    ragged, lists, count = Ragged(), [[] for _ in range(6)], 0
    for rows, tightens in steps:
        ragged.reserve(max(rows, default=0) + 1)
        ragged.append(np.array(rows, np.int32), np.arange(count, count + len(rows), dtype=np.int32))
        for row in rows:
            lists[row].append(count)
            count += 1
        if tightens:
            ragged.tighten(1.2)
            assert ragged._used <= 1.2 * count
    ragged.reserve(6)
    assert [ragged[row].tolist() for row in range(6)] == lists
    starts, values = ragged.latest(np.array([3, -1, 0]), 2)
    assert [part.tolist() for part in np.split(values, starts[1:-1])] == [lists[3][-2:], [], lists[0][-2:]]


@pytest.mark.parametrize(("item_count", "error"), [(100, 1e-6), (2**18 - 1, 1 / 16_000), (2**21, 1 / 1_000)])
def test_packed_scores_are_as_close_as_is_said(item_count, error):
    items = np.array([[item_count - 1, 0, 7, 8, -1]], np.int32)
    scores = np.array([[40, -31.7, 0.777, 1e-9, 5]], np.float32)
    query = np.arange(2), np.zeros(1, np.int32), np.ones(1)
    _, found, values = mix_rows(*query, *packed(items, scores, item_count), item_count)
    assert found.tolist() == items[0, :4].tolist() and values[3] > 0
    assert values[:3] == pytest.approx(scores[0, :3], abs=40 * error)


def test_cached_rows_stay_right_when_the_catalogue_doubles():
    state, scorer = state_of(random_events(0)), Related(RelatedConfig())

    def best(scorer):
        queries = user_queries(state, np.arange(5), np.ones(len(state.items), np.bool_), 0.1)
        return scorer.candidates(state, queries, 5)

    before = best(scorer)
    state.apply([batch([{"item": f"new{k}"} for k in range(2 * len(state.items))], "items")])
    np.testing.assert_array_equal(best(scorer), best(Related(RelatedConfig())))
    assert best(scorer).scores == pytest.approx(before.scores, rel=1e-5) and before.scores.any()


def test_plain_events_are_stored_in_17_bytes():
    state = state_of([{"user": k % 9, "item": k, "time": T0 + k} for k in range(1_000)])
    assert sum(column.nbytes for column in state.log.events.columns.values()) == 17_000
