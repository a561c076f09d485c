"""Retraining that can be left alone."""

import threading

import psutil
import pytest

from freshrec import Client, ServiceError
from ops.product import Product
from tests.support import names, patterned_events
from tests.system.conftest import MANUAL, eventually, freshrec


def test_a_crashed_run_harms_nothing_and_models_roll_back(tmp_path):
    with Product("--data", tmp_path, env=MANUAL) as product:
        client, parent = Client(product.url), psutil.Process(product.process.pid)
        with pytest.raises(ServiceError, match="no interactions"):
            client.train()
        client.wait(client.send([*patterned_events(2000), {"user": "me", "item": "p14"}]))
        model = client.train()["model"]
        assert product.settle()["model"] == client.recommend("me").model == model

        def kill_the_run():
            (run,) = eventually(
                lambda: [p for p in parent.children(recursive=True) if "training" in p.cmdline()]
            )
            run.kill()

        threading.Thread(target=kill_the_run).start()
        with pytest.raises(ServiceError, match="training failed"):
            client.train()
        assert (names(client.recommend("me"))[0], product.status()["model"]) == ("p15", model)
        assert not any(
            "tensorflow" in each.path for p in [parent, *parent.children()] for each in p.memory_maps()
        )

        eventually(lambda: len(client.models()["runs"]) == 3)
        listing = freshrec("models", "--url", product.url).stdout.splitlines()
        assert [line.split()[-1] for line in listing if line.startswith(model)] == ["serving"]
        assert freshrec("models", "--rollback", "--url", product.url).returncode == 0
        assert product.settle()["model"] is client.recommend("me").model is None
        with pytest.raises(ServiceError, match="not stored"):
            client.rollback("../elsewhere")
        assert client.rollback(model) == {"model": model, "previous": None, "serving": True}


def test_a_rating_model_can_be_all_that_is_served(tmp_path):
    ratings = [
        {"user": u, "item": i, "rating": 10 * (1 + i)} for u in range(20) for i in range(5) if u or i < 3
    ]
    with Product("--data", tmp_path, env=MANUAL | {"FRESHREC_ENGINE__MODEL": "mf"}) as product:
        client = Client(product.url)
        client.send(ratings)
        client.train()
        product.settle()
        listed = client.recommend(0)
        assert [(entry.item, entry.source) for entry in listed] == [("4", "mf"), ("3", "mf")]
        assert [entry.score for entry in listed] == pytest.approx([50, 40], abs=5)
