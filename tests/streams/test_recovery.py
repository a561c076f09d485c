"""Snapshots, models and the schedule."""

import numpy as np
import pytest

from recsys.config import EngineConfig
from recsys.records.entries import Activation, encode_entries
from recsys.records.values import HOUR, iso
from recsys.state.snapshot import Snapshot
from recsys.training.model import Model
from streams.folder import Folder
from streams.journals.sqlite import SqliteJournal
from streams.replica import Replica
from streams.schedule import TrainingConfig, is_due
from streams.shelf import Shelf
from tests.support import batch, random_events, state_of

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
