"""What an earlier release stored opens whole."""

import json
import tarfile
from datetime import datetime
from pathlib import Path

import pytest

from freshrec import Client
from ops.product import Product
from recsys.records.entries import JOURNAL_FORMAT
from recsys.state.snapshot import SNAPSHOT_FORMAT
from recsys.training.model import MODEL_FORMAT
from tests.system.conftest import MANUAL, freshrec

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


def test_the_formats_of_today_have_a_directory():
    name = f"journal{JOURNAL_FORMAT}-snapshot{SNAPSHOT_FORMAT}-model{MODEL_FORMAT}.tar.xz"
    assert name in [path.name for path in ARCHIVES]


@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: path.name)
def test_it_opens_whole(path, tmp_path):
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    for start in ("first", "after its own snapshot"):
        with Product("--data", tmp_path, env=MANUAL) as product:
            client, status = Client(product.url), product.settle(len(expected["events"]))
            assert (status["model"], status["model_error"]) == (expected["model"], None)
            assert (status["rejected"], status["erasures"]) == (1, expected["erased"])
            assert client.verify()["equal"] and client.models()["runs"][0]["model"] == expected["model"]
            assert client.explain("v0-1", client.recommend("v0-1")[0].item).ranked_by == "ranker"
            assert freshrec("export", tmp_path / start, "--url", product.url).returncode == 0
            if expected["erased"]:
                assert client.recommend("guest")[:] == client.recommend("v0-1")[:]
        held = {
            part: list(map(json.loads, (tmp_path / start / f"{part}.jsonl").read_text().splitlines()))
            for part in ("events", "items", "users")
        }
        for event in held["events"]:
            event["time"] = datetime.fromisoformat(event["time"]).timestamp()
        assert held["events"] == [{"type": "view"} | event for event in expected["events"]]
        assert (held["items"], held["users"]) == (expected["items"], expected["users"])
