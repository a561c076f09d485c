import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.state.state import State
from serving import layout
from serving.progress import PROGRESS_KEYS, Progress
from serving.stores.database import Database
from serving.stores.sqlite import SqliteStore
from streams.publishing import quality
from streams.publishing.backlog import Backlog
from streams.publishing.publisher import Publisher
from tests.support import batch, random_events


class Rig:
    def __init__(self, store, journal="a1", config=None):
        self.store, self.journal, self.position = store, journal, 0
        self.state = State(config or EngineConfig())
        self.engine = Engine(self.state)
        self.publisher = Publisher(self.engine, store, journal, 0)
        self.publisher.shares.assign(frozenset(range(layout.SHARES)))

    def apply(self, events, kind="events", **options):
        self.position += 1
        self.publisher.note(self.state.apply([batch(events, kind, **options)]), self.position)

    def settle(self):
        while True:
            self.publisher.take_shares(lambda: 0)
            self.publisher.step()
            self.publisher.shares.checkpoint(self.publisher.completed(), layout.encode(layout.WorkerStatus()))
            if Progress.read(self.store.get(PROGRESS_KEYS), self.journal).completed == self.position:
                return

    def counts(self, item):
        (value,) = self.store.get([layout.item_key(item)])
        entries = layout.ENTRY.iter_unpack(layout.decode_neighbours(value, "count").entries)
        return {self.state.items.names[number]: score for number, score, *_ in entries}


@pytest.fixture
def rig(tmp_path):
    return Rig(SqliteStore(tmp_path))


def pair(user):
    return [{"user": user, "item": "x"}, {"user": user, "item": "y"}]


def test_once_completed_every_published_count_is_exact(rig):
    events = random_events(4, 900)
    for start in range(0, 900, 30):
        rig.apply(events[start : start + 30])
        rig.publisher.take_shares(lambda: 0)
        rig.publisher.step()
    rig.settle()
    users = {
        item: {each["user"] for each in events if each["item"] == item} for item in rig.state.items.names
    }
    for item in users:
        shared = {other: len(users[item] & users[other]) for other in users if other != item}
        assert rig.counts(item) == {other: count for other, count in shared.items() if count}


def test_a_store_that_was_rolled_back_is_brought_up_to_date(rig, tmp_path):
    with Database(tmp_path / "store.db", "SELECT 1").reading() as connection:
        rig.apply(pair("a"))
        rig.settle()
        connection.execute("CREATE TABLE backup AS SELECT * FROM published")
        rig.apply(pair("b"))
        rig.settle()
        connection.executescript("DELETE FROM published; INSERT INTO published SELECT * FROM backup")
    assert rig.counts("x") == {"y": 1}
    rig.settle()
    assert rig.counts("x") == {"y": 2}


def test_a_store_that_was_rolled_back_does_not_bring_back_an_erased_user(rig, tmp_path):
    with Database(tmp_path / "store.db", "SELECT 1").reading() as connection:
        rig.apply(pair("gone") + pair("guest") + pair("stays"))
        rig.settle()
        connection.execute("CREATE TABLE backup AS SELECT * FROM published")
        rig.apply([{"erase": "gone"}, {"merge": "guest", "into": "stays"}], "catalog")
        rig.settle()
        connection.executescript("DELETE FROM published; INSERT INTO published SELECT * FROM backup")
    assert rig.store.get([layout.user_key("gone")]) != [None]
    rig.settle()
    gone, guest = rig.store.get([layout.user_key("gone"), layout.user_key("guest")])
    assert (gone, layout.pointed_to(guest), rig.counts("x")) == (None, "stays", {"y": 1})


@pytest.mark.parametrize(("most", "followed"), [(100, 40), (12, 10)])
def test_live_quality_follows_an_even_sample_of_many_users(rig, monkeypatch, most, followed):
    monkeypatch.setattr(quality, "_MOST_FOLLOWED", most)
    rig.settle()
    rig.apply(pair("first"))
    for user in range(39):
        rig.apply([{"user": user, "item": "x"}])
    rig.settle()
    pulse = rig.publisher.pulse
    pulse.hits = pulse.judged = 0
    rig.apply([{"user": "first", "item": "z"}, *({"user": user, "item": "y"} for user in range(39))])
    assert (pulse.judged, pulse.hits) == (followed, followed - 1)


def test_a_bot_is_not_ranked_ahead_of_others(rig):
    rig.settle()
    rig.apply([{"user": "bot", "item": k} for k in range(12_000)] + pair("a"))
    assert rig.publisher._users.take_hurried(9).tolist() == [rig.state.users.find("a")]
    assert len(rig.publisher._heavy_users) == 1


def test_a_new_journal_clears_what_the_old_one_published(rig):
    rig.apply(pair("a"))
    rig.settle()
    Rig(rig.store, "b2").settle()
    assert rig.store.get([layout.user_key("a"), layout.item_key("x")]) == [None, None]


def test_a_worker_that_is_behind_leaves_newer_lists_alone(rig):
    rig.apply(pair("a"))
    rig.settle()
    behind = Rig(rig.store).publisher
    behind.take_shares(lambda: rig.position)
    assert not behind.shares.held.any()


@given(
    st.lists(st.tuples(st.sampled_from(["add", "hurry", "take"]), st.lists(st.integers(0, 9), max_size=4)))
)
def test_a_backlog_never_claims_more_than_it_has_handed_out(steps):
    backlog, waiting = Backlog(0), {}
    backlog.reserve(10)
    for position, (action, numbers) in enumerate(steps):
        if action == "add":
            backlog.add(np.array(numbers, int), position)
            waiting = dict.fromkeys(numbers, position) | waiting
        else:
            backlog.hurry(np.array(numbers, int))
            for number in backlog.take_hurried(3) if action == "hurry" else backlog.take(len(numbers)):
                del waiting[number]
        assert len(backlog) == len(waiting)
        assert backlog.oldest() <= min(waiting.values()) if waiting else backlog.oldest() is None
