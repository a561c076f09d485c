"""Snapshots, models and the schedule."""

import time

import numpy as np
import pytest

from recsys.config import EngineConfig
from recsys.records.entries import Activation, Expiry, encode_entries
from recsys.records.values import HOUR, iso
from recsys.state.retention import advance
from recsys.state.snapshot import Snapshot
from recsys.state.state import State
from recsys.training.model import Model
from streams.folder import Folder
from streams.journals.journal import Gap
from streams.journals.sqlite import SqliteJournal
from streams.replica import Replica
from streams.schedule import RetentionConfig, TrainingConfig, is_due, must_forget
from streams.shelf import Shelf
from streams.training_run import current_state
from streams.upkeep import due_expiry
from tests.support import ARRIVAL, batch, random_events, state_of

CONFIG = EngineConfig()


@pytest.fixture
def shelf(tmp_path):
    return Shelf(Folder(str(tmp_path), "j"))


def test_the_journal_is_trimmed_only_below_the_older_of_two_snapshots(shelf, tmp_path):
    snapshots = {size: Snapshot.of(state_of(random_events(0, size))) for size in (10, 20, 30)}
    assert [shelf.save_snapshot(each, size) for size, each in snapshots.items()] == [0, 10, 20]
    older, newer = sorted((tmp_path / "j" / "snapshots").iterdir())
    newer.write_bytes(newer.read_bytes()[:-50])
    state, position = shelf.restore(CONFIG)
    assert (len(state.log.events), position) == (20, 20)
    assert shelf.save_snapshot(snapshots[30], 40) == 20 and older.exists()


def test_training_reads_on_when_a_worker_trims_the_journal_under_it(shelf, tmp_path):
    events = random_events(0, 30)

    class TrimmedMeanwhile(SqliteJournal):
        def read(self, after, timeout):
            if after == 0:
                shelf.save_snapshot(Snapshot.of(state_of(events[:20])), 2)
                self.trim(2)
            return super().read(after, timeout)

    journal = TrimmedMeanwhile(tmp_path)
    for start in (0, 10, 20):
        journal.append(encode_entries([batch(events[start : start + 10])]))
    assert current_state(journal, shelf, CONFIG).log.held == 30
    journal.trim(3)  # which no snapshot covers
    with pytest.raises(Gap, match="position 2"):
        current_state(journal, shelf, CONFIG)


def test_an_unloadable_model_leaves_the_last_good_one_serving(shelf, tmp_path):
    journal, replica = SqliteJournal(tmp_path), Replica(shelf, CONFIG)

    def activate(seed, predecessor):
        factors = np.random.default_rng(seed).random((30, 4), "f4")
        name = shelf.save_model(
            Model({"als": {"items": factors, "regularization": np.array(1)}}), predecessor
        )
        journal.append(encode_entries([batch(random_events(seed)), Activation(name, predecessor, {})]))
        replica.apply(journal.read(replica.position, 1))
        return name

    good = activate(0, None)
    bad = activate(1, good)
    (tmp_path / "j" / "models" / f"{bad}.zip").write_bytes(b"rubbish")
    replica.load_model()
    assert replica.status().model == good
    assert f"model {bad} is damaged" in replica.status().model_error

    cure = activate(2, bad)
    replica.load_model()
    assert (replica.status().model, replica.status().model_error) == (cure, None)


@pytest.mark.parametrize(
    ("events", "before", "last", "hours", "due"),
    [
        (999, 999, None, 0, False),
        (1000, 1000, None, 0, True),
        (9000, 3000, None, 0, False),
        (2100, 2100, 2000, 0.5, False),
        (2400, 2400, 2000, 0.5, True),
        (2001, 2001, 2000, 1, True),
        (2000, 2000, 2000, 9, False),
    ],
)
def test_the_schedule(events, before, last, hours, due):
    report = last and {"events": last, "time": iso(0)}
    assert is_due(TrainingConfig(), events, before, report, int(hours * HOUR)) == due


def test_a_snapshot_damaged_on_disk_does_not_justify_trimming(shelf, tmp_path):
    snapshot = Snapshot.of(state_of(random_events(0, 100)))
    assert [shelf.save_snapshot(snapshot, position) for position in (10, 20)] == [0, 10]
    newest = max((tmp_path / "j" / "snapshots").iterdir())
    newest.write_bytes(newest.read_bytes().replace(b"purchase", b"purchaze"))
    assert shelf.save_snapshot(snapshot, 30) == 10
    assert [int(path.stem) for path in sorted(newest.parent.iterdir())] == [10, 30]


def test_a_worker_serves_through_an_expiry_and_ends_with_the_journals_state(shelf):
    events, old = random_events(0, 300), ARRIVAL - 100 * HOUR
    entries = [batch(events[:100], arrival=old), batch(events[100:200]), Expiry(ARRIVAL, old + HOUR, 99)]
    entries += [batch(events[200:]), batch([{"erase": "u1"}], "catalog")]
    replica = Replica(shelf, CONFIG)
    replica.apply([(1, encode_entries(entries[:1]))])
    replica.apply([(2, encode_entries(entries[1:4]))])
    replica.apply([(3, encode_entries(entries[4:]))])
    assert replica.settled == 1 and replica.state.users.find("u1") < 0
    while not replica.finish_expiry():
        time.sleep(0.01)
    left = [event for event in events[100:] if event["user"] != "u1"]
    assert (replica.settled, replica.status().events, replica.status().expired) == (3, len(left), 100)
    assert advance(State(CONFIG), entries).log.held == len(left)


def test_default_retention_drops_nothing_from_an_import_of_old_events():
    state = state_of([{"user": k % 7, "item": k, "time": 1_000_000_000 + k} for k in range(500)])
    assert due_expiry(Snapshot.of(state), RetentionConfig(), ARRIVAL + 700 * 24 * HOUR) is None
    assert due_expiry(Snapshot.of(state), RetentionConfig(), ARRIVAL + 731 * 24 * HOUR)


@pytest.mark.parametrize(
    ("erasures", "hours", "stored", "due"),
    [(1, 99, True, False), (2, 23, True, False), (2, 24, True, True), (2, 24, False, False)],
)
def test_a_model_may_know_an_erased_user_for_a_day(erasures, hours, stored, due):
    report = {"stored": stored, "lineage": {"erasures": 1, "since": iso(0)}}
    assert must_forget(TrainingConfig(), erasures, [report], hours * HOUR) == due
